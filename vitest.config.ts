import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { LongestFirst } from './test/support/sequencer.ts';

const common = {
  // Generous, because tests wait on conditions and a slow machine only makes them wait longer.
  testTimeout: 180_000,
  hookTimeout: 180_000,
  // One more than there are cores, since much of a file's time goes on waiting for ticks.
  maxWorkers: 3,
  // A worker keeps its compiled code, and its installations, from one file to the next.
  isolate: false,
  maxConcurrency: 6,
  env: {
    AWS_EC2_METADATA_DISABLED: 'true',
    CDK_DISABLE_CLI_TELEMETRY: 'true',
    NODE_COMPILE_CACHE: join(tmpdir(), 'node-compile-cache'),
  },
};

export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        extends: false,
        test: { ...common, name: 'all', include: ['test/**/*.test.ts'], exclude: ['test/last/**'] },
      },
      // It judges what the others have recorded.
      {
        extends: false,
        test: {
          ...common,
          name: 'last',
          include: ['test/last/*.test.ts'],
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
