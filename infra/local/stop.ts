import { once } from 'node:events';
import type { Cleanup } from './serve.ts';

/** Fires on Ctrl-C, on SIGTERM, and when the process that started this one has gone. */
export function untilStopped(cleanup: Cleanup): { signal: AbortSignal; stopped: Promise<unknown> } {
  const controller = new AbortController();
  // These stay in place, so that a second Ctrl-C does not cut the cleanup short.
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => controller.abort());
  const parent = process.ppid;
  const watch = setInterval(() => process.ppid !== parent && controller.abort(), 500);
  cleanup.defer(() => clearInterval(watch));
  return { signal: controller.signal, stopped: once(controller.signal, 'abort') };
}
