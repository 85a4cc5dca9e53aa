import { defineConfig } from 'vitest/config';

const common = {
  // Generous, because tests wait on conditions and a slow machine only makes them wait longer.
  testTimeout: 180_000,
  hookTimeout: 180_000,
  maxWorkers: 2,
  maxConcurrency: 6,
  env: { AWS_EC2_METADATA_DISABLED: 'true', CDK_DISABLE_CLI_TELEMETRY: 'true' },
};

export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts'],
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
