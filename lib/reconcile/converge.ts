import { setTimeout as sleep } from 'node:timers/promises';
import { type ApplyReport, applyAll } from '../kube/apply-all.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Entry } from '../kube/inventory.ts';
import { prune } from '../kube/prune.ts';
import type { Wanted } from '../kube/wanted.ts';
import type { Source } from './state.ts';
import type { Timing } from './timing.ts';
import type { Watcher } from './watcher.ts';

/**
 * One `kubectl apply` that moves an object between two distributions is two requests. Pruning holds
 * off this long after an edit, so that it sees the second.
 */
const SETTLE_MS = 2000;

export interface Convergence {
  cluster: Cluster;
  source: Source;
  wanted: Wanted[];
  /** Already recorded. Updated in place. */
  inventory: Entry[];
  watcher: Watcher;
  timing: Timing;
  hasTime(): boolean;
}

/** Brings the cluster in line with one source: applies, and if all of it applied, prunes. */
export async function converge(job: Convergence): Promise<ApplyReport> {
  const { cluster, source, wanted, inventory, watcher } = job;
  const owner = source.name;
  const proceed = async (): Promise<boolean> => job.hasTime() && (await watcher.stillAsks(source));

  const report = await applyAll(cluster, inventory, {
    owner,
    wanted,
    parallel: source.parallel,
    proceed,
  });
  const inFull = report.finished && inventory.every(({ dropped, failure }) => dropped || !failure);
  if (!inFull || !inventory.some(({ dropped }) => dropped)) return report;

  await sleep(Math.min(SETTLE_MS, Math.max(0, source.changedAt + SETTLE_MS - Date.now())));
  await watcher.reread();
  const finished = await prune(cluster, inventory, {
    owner,
    claims: () => watcher.claims(),
    leftovers: () => watcher.leftovers(),
    untilGone: source.goal === 'Delete',
    finalizerGraceMs: 2 * job.timing.tickMs,
    wanted,
    proceed,
  });
  return { ...report, finished };
}
