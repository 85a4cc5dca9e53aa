import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { type FunctionName, functionNames } from './topology.ts';

const root = join(import.meta.dirname, '..');

export function bundlePath(outdir: string, name: FunctionName): string {
  return join(outdir, name, 'index.mjs');
}

/**
 * Builds each function into a folder of its own. The AWS SDK is bundled too, so that what runs is
 * the version that was tested and not whichever one Lambda has.
 */
export function bundleFunctions(outdir: string): void {
  buildSync({
    absWorkingDir: root,
    entryPoints: functionNames.map((name) => ({
      in: `functions/${name}.ts`,
      out: `${name}/index`,
    })),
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
