import pLimit from 'p-limit';
import type { Environment } from '../resources/environment.ts';
import { groupOf, type Resource, readyCondition, readyOf } from '../resources/meta.ts';
import type { Space } from '../resources/space.ts';
import { type Fleet, hint, planTask } from './fleet.ts';
import { listSources, type StoredSource, sourceOn } from './sources.ts';

/**
 * Takes `Ready` from the sources that a change to `cause` has just given a new space. The planner
 * would soon do the same, but `kubectl label` followed by `kubectl wait` can be quicker than that.
 */
async function unready(
  fleet: Fleet,
  cause: Resource,
  spaceName: string,
  affects: (source: StoredSource) => boolean,
): Promise<void> {
  const facts = { reason: 'Progressing', message: `waiting for ${spaceName}` };
  const sources = (await listSources(fleet, groupOf(cause))).filter(
    (source) => readyOf(source.resource.status)?.status === 'True' && affects(source),
  );
  await pLimit(8).map(sources, async (source) => {
    const { observedGeneration = 0, selected = 0, provisioned = 0 } = source.resource.status ?? {};
    const counts = source.environment
      ? { selected: 1, provisioned: 0 }
      : { selected: selected + 1, provisioned };
    const conditions = [
      readyCondition(false, { ...facts, observedGeneration }, undefined, Date.now()),
    ];
    await fleet.store.resources.setStatus(
      source,
      { observedGeneration, ...counts, conditions },
      { due: planTask(cause) },
    );
  });
  if (sources.length > 0) await hint(fleet, planTask(cause));
}

export function noteSpaceWritten(
  fleet: Fleet,
  space: Space,
  before: Space | undefined,
): Promise<void> {
  const applies = (source: StoredSource, to: Space | undefined): boolean =>
    to !== undefined && sourceOn(fleet, source, to).goal === 'Apply';
  return unready(
    fleet,
    space,
    space.metadata.name,
    (source) => applies(source, space) && !applies(source, before),
  );
}

export async function noteEnvironmentWritten(
  fleet: Fleet,
  environment: Environment,
  before: Environment | undefined,
): Promise<void> {
  if (environment.spec.space === before?.spec.space) return;
  await unready(
    fleet,
    environment,
    environment.spec.space,
    ({ resource }) => resource.spec.environment === environment.metadata.name,
  );
}
