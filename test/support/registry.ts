import { execFileSync } from 'node:child_process';
import { existsSync, globSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { TOOLS } from '../../infra/layout.ts';

/** The OCI registry that Debian packages. It is unpacked into `.tools/`, which needs no root. */
export function ensureRegistry() {
  const program = join(TOOLS, 'docker-registry');
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, 'docker-registry'));
  const found = [program, ...onPath].find(existsSync);
  if (found) return found;

  console.error('Downloading docker-registry with apt-get');
  const cwd = join(TOOLS, 'apt');
  mkdirSync(join(cwd, 'lists', 'partial'), { recursive: true });
  const run = (name, ...args) => execFileSync(name, args, { cwd, stdio: 'pipe' });
  const apt = (...args) =>
    run('apt-get', `-oDir::State::Lists=${cwd}/lists`, `-oDir::Cache=${cwd}`, ...args);
  try {
    apt('update');
    apt('download', 'docker-registry');
    run('dpkg-deb', '--extract', globSync('*.deb', { cwd })[0], 'unpacked');
    renameSync(join(cwd, 'unpacked/usr/bin/docker-registry'), program);
  } catch (cause) {
    throw new Error(
      "The tests need CNCF Distribution's registry on PATH, as docker-registry, or else apt-get.",
      { cause },
    );
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
  return program;
}
