import type { Cluster } from '../kube/cluster.ts';
import { hasMoved, survey } from '../kube/drift.ts';
import { type Entry, isWatched } from '../kube/inventory.ts';
import { decide } from './decide.ts';
import type { Source, SpaceState } from './state.ts';

/**
 * The UIDs of the sources that deserve a pass on this space. It only reads, so it needs no lease,
 * and all sources share one list per kind.
 */
export async function findSuspects(state: SpaceState, cluster: Cluster): Promise<string[]> {
  const { space, sources } = await state.read();
  const recorded = await state.progress(sources);
  const suspects: Source[] = [];
  const settled = new Map<Source, Entry[]>();

  for (const source of sources) {
    const progress = recorded.get(source.uid);
    const { kind } = decide({ source, space, progress, recheck: true, now: Date.now() });
    if (kind === 'recheck' && progress?.state === 'Succeeded') {
      if (source.goal === 'Apply') settled.set(source, await state.inventory(source));
    } else if (kind === 'recheck' || kind === 'start' || kind === 'release') {
      // A job can be owed with nothing marked due, as after its feature was switched back on.
      suspects.push(source);
    }
  }

  const live = await survey(cluster, [...settled.values()].flat());
  for (const [source, inventory] of settled) {
    const doubtful = (entry: Entry): boolean =>
      isWatched(entry)
        ? hasMoved(entry.applied, live.get(entry), source.name)
        : entry.kept?.lasting === false;
    if (inventory.some(doubtful)) suspects.push(source);
  }
  return suspects.map(({ uid }) => uid);
}
