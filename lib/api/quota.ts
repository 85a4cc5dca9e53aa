import type { Fleet } from '../fleet/fleet.ts';
import type { Kind } from '../resources/kind.ts';

const TRUST_COUNT_MS = 60_000;

const counts = new WeakMap<Fleet, Map<string, { count: number; at: number }>>();

/**
 * Whether one more object fits. Counting reads them all, so a recent count is reused while it is
 * clear of the limit. Concurrent creates can overshoot a little, which the limits leave room for.
 */
export async function hasRoom(
  fleet: Fleet,
  kind: Kind,
  namespace: string | undefined,
  limit: number,
): Promise<boolean> {
  const known = counts.get(fleet) ?? new Map<string, { count: number; at: number }>();
  counts.set(fleet, known);
  const key = `${kind.kind}/${namespace}`;
  let tally = known.get(key);
  if (!tally || Date.now() - tally.at > TRUST_COUNT_MS || tally.count >= limit) {
    tally = {
      count: (await fleet.store.resources.list(kind, { namespace })).length,
      at: Date.now(),
    };
    known.set(key, tally);
  }
  return tally.count++ < limit;
}
