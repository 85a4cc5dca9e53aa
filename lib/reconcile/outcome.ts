import type { Entry } from '../kube/inventory.ts';
import { clip } from '../resources/limits.ts';
import { displayName } from '../resources/manifest.ts';
import type { Progress } from './state.ts';
import { attemptDelayMs, MAX_ATTEMPTS, type Timing, waitDelayMs } from './timing.ts';

interface Why {
  reason: string;
  message: string;
}

/** The same job, with nothing left over from how its last attempt ended. */
function next(progress: Progress, now: number, changes: Partial<Progress>): Progress {
  const { revision, goal, clusterUID, attempts, state } = progress;
  return { revision, goal, clusterUID, attempts, state, waits: 0, updatedAt: now, ...changes };
}

export function afterUnreachable(
  progress: Progress,
  why: Why,
  timing: Timing,
  now: number,
): Progress {
  const attempts = progress.attempts + 1;
  const facts = { attempts, reason: why.reason, message: clip(why.message) };
  if (attempts >= MAX_ATTEMPTS) return next(progress, now, { ...facts, state: 'Failed' });
  const nextAttemptAt = now + attemptDelayMs(timing, attempts);
  return next(progress, now, { ...facts, state: 'Retrying', nextAttemptAt });
}

export function afterWaiting(progress: Progress, why: Why, timing: Timing, now: number): Progress {
  const waits = progress.waits + 1;
  const nextAttemptAt = now + waitDelayMs(timing, waits);
  const message = clip(why.message);
  return next(progress, now, {
    state: 'Waiting',
    reason: why.reason,
    message,
    waits,
    nextAttemptAt,
  });
}

export function afterRunningOutOfTime(progress: Progress, now: number): Progress {
  return next(progress, now, { state: 'Queued', waits: progress.waits, resume: true });
}

/** Names the first object in full and counts the others. */
function describe(entries: Entry[], explain: (entry: Entry) => string | undefined): string {
  const [first] = entries;
  if (!first) return '';
  const others = entries.length > 1 ? ` (and ${entries.length - 1} more)` : '';
  return clip(`${displayName(first)}: ${explain(first)}`, 900) + others;
}

/** Sums up an attempt that tried every object. */
export function afterAttempt(
  progress: Progress,
  inventory: Entry[],
  timing: Timing,
  now: number,
): Progress {
  const waits = inventory.filter(({ failure }) => failure?.class === 'Waiting');
  const rejections = inventory.filter(({ failure }) => failure?.class === 'Rejected');
  // A rejection is named first: it needs a person, and may be what the others are waiting for.
  const failed = [...rejections, ...waits];
  const reason = failed[0]?.failure?.reason;
  if (reason) {
    const why = { reason, message: describe(failed, ({ failure }) => failure?.message) };
    return waits.length > 0
      ? { ...afterWaiting(progress, why, timing, now), attempts: 0, triedAll: true }
      : next(progress, now, { state: 'Rejected', attempts: 0, triedAll: true, ...why });
  }
  const kept = describe(
    inventory.filter((entry) => entry.kept),
    (entry) => entry.kept?.why,
  );
  return next(progress, now, {
    state: 'Succeeded',
    attempts: 0,
    triedAll: true,
    reason: progress.goal === 'Delete' ? 'Deleted' : 'Applied',
    message: kept ? `left behind ${kept}` : undefined,
  });
}
