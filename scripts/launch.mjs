// Runs a script on the project's own Node 24, installing npm dependencies first when they are
// missing or out of date. This file is plain JavaScript with no imports from npm because it has
// to run on a fresh clone, on whichever Node the machine has.
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = join(dirname(fileURLToPath(import.meta.url)), '..');
const node = join(root, 'node_modules', 'node', 'bin', 'node');
const readJson = (...path) => JSON.parse(readFileSync(join(root, ...path), 'utf8'));

function fail(message) {
  console.error(message);
  process.exit(1);
}

function dependenciesAreCurrent() {
  const { dependencies, devDependencies } = readJson('package.json');
  return Object.entries({ ...dependencies, ...devDependencies }).every(([name, version]) => {
    const manifest = ['node_modules', name, 'package.json'];
    return existsSync(join(root, ...manifest)) && readJson(...manifest).version === version;
  });
}

if (process.platform === 'win32') fail('These scripts need Linux or macOS. On Windows, use WSL 2.');

const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  fail(`Spaceport needs Node 20.19 or later to set itself up, and this is ${process.version}.`);
}

if (!dependenciesAreCurrent()) {
  console.error('Installing npm dependencies');
  // npm's output goes to standard error, so that the script's own output can be piped.
  const install = spawnSync('npm', ['ci', '--include=dev', '--loglevel=error'], {
    cwd: root,
    stdio: ['ignore', 2, 2],
  });
  if (install.status !== 0) fail('`npm ci` failed. Fix what it reports above, then try again.');
}

if (!spawnSync(node, ['--version'], { encoding: 'utf8' }).stdout?.startsWith('v24.')) {
  fail(
    'Node 24 is missing from node_modules, most likely because npm was told not to run install ' +
      'scripts. Run `npm rebuild node --ignore-scripts=false`, then try again.',
  );
}

const [script, ...args] = process.argv.slice(2);
const child = spawn(node, [join(root, script), ...args], {
  stdio: 'inherit',
  // npm runs scripts from the project's root, but paths among the arguments are the user's.
  cwd: script.startsWith('bin/') ? (process.env.INIT_CWD ?? process.cwd()) : root,
  env: {
    ...process.env,
    // Last, so that the downloaded kubectl serves only those who have none.
    PATH: [process.env.PATH, join(root, '.tools', 'kubernetes', 'bin')].join(delimiter),
  },
});
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill(signal));
// npm cannot pass a SIGKILL on, but its going shows in the parent's process ID.
const parent = process.ppid;
setInterval(() => process.ppid !== parent && child.kill('SIGTERM'), 500);
child.on('exit', (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
