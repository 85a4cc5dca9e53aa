import { dirname, join } from 'node:path';
import { buildSync } from 'esbuild';
import { modulePath } from './layout.ts';
import { type FunctionName, functionNames } from './topology.ts';

export function bundlePath(outdir: string, name: FunctionName): string {
  return join(outdir, name, 'index.mjs');
}

/**
 * Builds each function into a folder of its own. The AWS SDK is bundled too, so that what runs is
 * the version that was tested and not whichever one Lambda has.
 */
export function bundleFunctions(outdir: string): void {
  buildSync({
    absWorkingDir: dirname(import.meta.dirname),
    entryPoints: [
      ...functionNames.map((name) => ({
        in: modulePath(`functions/${name}`),
        out: `${name}/index`,
      })),
      // The API hands this one out.
      { in: modulePath('bin/agent'), out: 'api/agent' },
    ],
    outdir,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    platform: 'node',
    target: 'node24',
    format: 'esm',
    mainFields: ['module', 'main'],
    // Left readable, so that a stack trace means something without a source map.
    minifySyntax: true,
    banner: {
      js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
    },
    logLevel: 'error',
  });
}
