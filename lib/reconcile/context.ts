import { setTimeout as sleep } from 'node:timers/promises';
import { releaseOwner } from '../helm/objects.ts';
import type { Helm } from '../helm/program.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Owner } from '../kube/owner.ts';
import type { PrunePlan } from '../kube/prune.ts';
import { isUnclaimed, type MayAdopt } from '../kube/takeover.ts';
import type { Desires } from './desires.ts';
import type { Source, SpaceState } from './state.ts';
import type { Timing } from './timing.ts';
import type { Watcher } from './watcher.ts';

/**
 * One `kubectl apply` that moves something between two sources is two requests. Deleting holds off
 * this long after an edit, so that it sees the second.
 */
const SETTLE_MS = 2000;

/** What the jobs of one pass share. */
export interface PassContext {
  state: SpaceState;
  cluster: Cluster;
  helm: Helm;
  watcher: Watcher;
  desires: Desires;
  timing: Timing;
  hasTime(forMs?: number): boolean;
  /** Has another source look at this space again, at once. */
  requeue(source: Source): Promise<void>;
}

/** Asked before each write. `forMs` is for one that takes longer than a request. */
export async function mayProceed(
  { hasTime, watcher }: PassContext,
  source: Source,
  forMs?: number,
): Promise<boolean> {
  return hasTime(forMs) && (await watcher.stillAsks(source));
}

export async function letEditsSettle({ watcher }: PassContext, source: Source): Promise<void> {
  await sleep(Math.min(SETTLE_MS, Math.max(0, source.changedAt + SETTLE_MS - Date.now())));
  await watcher.reread();
}

export function prunePlan(context: PassContext, source: Source, owner: Owner): PrunePlan {
  const { watcher, desires, timing } = context;
  return {
    owner,
    // A secret is withdrawn even if another source wants its name, which then makes its own.
    claims: async () => (source.byNamespace ? [] : watcher.claims(desires)),
    leftovers: () => watcher.leftovers(source),
    untilGone: source.goal === 'Delete',
    finalizerGraceMs: 2 * timing.tickMs,
    wanted: [],
    proceed: () => mayProceed(context, source),
  };
}

/** For a job that has been told to adopt: anything that no other source has. */
export async function adoptionBy(
  { watcher, state }: PassContext,
  source: Source,
): Promise<MayAdopt> {
  const others = (await watcher.view()).sources.filter(
    ({ uid, services }) => services && uid !== source.uid,
  );
  const releases = (await Promise.all(others.map((other) => state.inventory(other))))
    .flat()
    .filter(({ applied }) => applied);
  return (live) =>
    isUnclaimed(live) && releases.every((release) => releaseOwner(release).disowns(live));
}
