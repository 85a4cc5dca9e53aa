import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, it } from 'vitest';
import { referencePage } from '../scripts/reference.ts';
import { root } from './support/shared.ts';

/** A folder may import from those before it. */
const ORDER = [
  ...[
    'resources',
    'kube',
    'charts',
    'helm',
    'reconcile',
    'store',
    'clouds',
    'federation',
    'fleet',
    'api',
    'client',
    'console',
    'agent',
    'cli',
  ].map((name) => `lib/${name}`),
  'functions',
  'infra',
  'bin',
];
const read = (path) => readFileSync(join(root, path), 'utf8');
const layerOf = (path) => ORDER.find((folder) => path.startsWith(`${folder}/`));

function faultsIn(path, source) {
  const from = layerOf(path);
  if (!from) return [`${path} is in no layer`];
  // What stands in a template literal is text for some other program.
  return [
    ...source.replace(/`\nimport [^`]*`/g, '').matchAll(/(?:from |import\()'([^']+)'/g),
  ].flatMap(([, specifier]) => {
    const to = specifier.startsWith('.')
      ? layerOf(normalize(join(dirname(path), specifier)))
      : undefined;
    const broken =
      ORDER.indexOf(to) > ORDER.indexOf(from) ||
      (to === 'lib/cli' && from !== 'lib/cli' && from !== 'bin') ||
      (/^lib\/(resources|kube|charts|helm|reconcile|client|console|agent|cli)$/.test(from) &&
        /^(@aws-|@smithy|aws-)/.test(specifier)) ||
      (from === 'lib/agent' && ORDER.indexOf(to) > ORDER.indexOf('lib/reconcile') && to !== from) ||
      (path.startsWith('lib/console/app/') &&
        (specifier.startsWith('node:') || ![undefined, 'lib/resources', from].includes(to))) ||
      (from === 'lib/resources' && specifier.startsWith('node:'));
    return broken ? [`${path} imports ${specifier}`] : [];
  });
}

it('keeps imports pointing one way', () => {
  const files = globSync('{lib,functions,infra,bin}/**/*.{ts,tsx}', { cwd: root });
  expect(files.length).toBeGreaterThan(100);
  expect(files.flatMap((path) => faultsIn(path, read(path)))).toEqual([]);
});

it.each([
  ['lib/kube/a.ts', '../store/table.ts'],
  ['lib/reconcile/a.ts', '@aws-sdk/client-s3'],
  ['lib/fleet/a.ts', '../../infra/local/run.ts'],
  ['infra/local/a.ts', '../../lib/cli/program.ts'],
  ['lib/resources/a.ts', 'node:fs'],
])('would notice %s importing %s', (path, specifier) => {
  expect(faultsIn(path, `import { a } from '${specifier}';`)).toHaveLength(1);
});

it('has a reference page that matches the schemas (npm run docs)', () => {
  expect(read('docs/kinds.md')).toBe(referencePage());
});

it('has docs whose links lead somewhere', () => {
  const links = globSync('{README.md,docs/*.md}', { cwd: root }).flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) =>
      join(dirname(page), target),
    ),
  );
  expect(links).not.toEqual([]);
  expect(links.filter((link) => !existsSync(join(root, link)))).toEqual([]);
});
