import pLimit from 'p-limit';
import { groupOf, type ObjectMeta, readyCondition, readyOf } from '../resources/meta.ts';
import { selects } from '../resources/selectors.ts';
import type { Space } from '../resources/space.ts';
import { type Fleet, hint, planTask } from './fleet.ts';
import { listSources } from './sources.ts';

/**
 * Takes `Ready` from the sources that have just come to select a space. The planner would soon do
 * the same, but `kubectl label` followed by `kubectl wait` can be quicker than that.
 */
export async function noteArrival(
  fleet: Fleet,
  space: Space,
  before: ObjectMeta | undefined,
): Promise<void> {
  const facts = { reason: 'Progressing', message: `waiting for ${space.metadata.name}` };
  const arrivals = (await listSources(fleet, groupOf(space))).filter(
    ({ resource: { spec, status } }) => {
      const selector = spec.controlPlaneSelector;
      const isNew = selects(selector, space.metadata) && !(before && selects(selector, before));
      return isNew && readyOf(status)?.status === 'True';
    },
  );
  await pLimit(8).map(arrivals, async (source) => {
    const { status } = source.resource;
    if (!status) return;
    const { observedGeneration, selected, provisioned } = status;
    const conditions = [
      readyCondition(false, { ...facts, observedGeneration }, undefined, Date.now()),
    ];
    const next = { observedGeneration, selected: selected + 1, provisioned, conditions };
    await fleet.store.resources.setStatus(source, next, { due: planTask(space) });
  });
  if (arrivals.length > 0) await hint(fleet, planTask(space));
}
