import { Superseded } from '../../reconcile/state.ts';
import { FLEET_WIDE } from '../../store/due.ts';
import type { Fleet } from '../fleet.ts';
import { reviewFleetServices } from './brake.ts';
import { composeGroup } from './compose.ts';
import { type ChartReach, lookUpCharts } from './lookup.ts';

const RACES_IN_A_ROW = 3;

/**
 * Works out what services refer to. The key is the whole fleet, a group, or `group/repository`: each
 * has a lease of its own, so that a repository which hangs holds up nothing else.
 */
export function resolve(
  fleet: Fleet,
  reach: ChartReach,
  key: string,
  hasTime: () => boolean,
): Promise<void> {
  const [group = '', repository] = key.split('/');
  const work = (): Promise<number | undefined> => {
    if (key === FLEET_WIDE) return reviewFleetServices(fleet);
    return repository
      ? lookUpCharts(fleet, reach, group, repository, hasTime)
      : composeGroup(fleet, group);
  };
  return fleet.store.leases.run({ queue: 'resolve', key }, hasTime, async () => {
    for (let races = 0; ; races++) {
      try {
        return await work();
      } catch (error) {
        // Something was deleted between listing it and reading its revision.
        if (!(error instanceof Superseded) || races === RACES_IN_A_ROW) throw error;
      }
    }
  });
}
