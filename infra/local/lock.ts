import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;

function liveHolder(path: string): number | undefined {
  try {
    const pid = Number(readFileSync(path, 'utf8'));
    // Signal 0 only asks whether the process exists.
    return pid > 0 && process.kill(pid, 0) ? pid : undefined;
  } catch {
    return undefined;
  }
}

/** Keeps two processes out of one folder. A lock whose holder has died is taken over. */
export async function holdLock(path: string, ifHeld: 'wait' | 'fail'): Promise<Disposable> {
  mkdirSync(dirname(path), { recursive: true });
  for (;;) {
    try {
      writeFileSync(path, String(process.pid), { flag: 'wx' });
      return { [Symbol.dispose]: () => rmSync(path, { force: true }) };
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
    }
    const holder = liveHolder(path);
    if (!holder) rmSync(path, { force: true });
    else if (ifHeld === 'wait') await sleep(250);
    else
      throw new Error(
        `process ${holder} is already using ${dirname(path)}; stop it, or choose another --dir`,
      );
  }
}
