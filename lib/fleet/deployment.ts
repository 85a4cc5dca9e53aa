import { isCurrent } from '../reconcile/decide.ts';
import type { Progress, Source } from '../reconcile/state.ts';
import { uidOf } from '../resources/meta.ts';
import type { Permit } from '../resources/rollout/ledger.ts';
import type { Space } from '../resources/space.ts';
import type { Binding } from '../store/bindings.ts';
import type { Fleet, Switches } from './fleet.ts';
import { AWAITING_WAVE, isUnderWay, sourceOn } from './rollout/standing.ts';
import type { StoredSource } from './sources.ts';

/** A source on a space that it asks something of. Status, jobs and bindings are views of these. */
export interface Deployment {
  origin: StoredSource;
  source: Source;
  space: Space;
  binding: Binding | undefined;
  permit?: Permit;
  /** Only if it is about what the source asks now. Without it, the job is queued. */
  progress: Progress | undefined;
}

export function deploymentOf(
  fleet: Switches,
  origin: StoredSource,
  space: Space,
  binding: Binding | undefined,
  permit?: Permit,
): Deployment | undefined {
  const source = sourceOn(fleet, origin, space, { progress: binding?.progress, permit });
  // Where a source never recorded anything, it has nothing to delete.
  if (source.goal === 'None' || (source.goal === 'Delete' && !binding)) return undefined;
  const progress = isCurrent(binding?.progress, source, space.status)
    ? binding.progress
    : undefined;
  return { origin, source, space, binding, permit, progress };
}

export async function readDeployments(
  fleet: Fleet,
  origin: StoredSource,
  spaces: Space[],
): Promise<Deployment[]> {
  const bindings = await fleet.store.bindings.ofSource(uidOf(origin.resource));
  const permits = isUnderWay(origin)
    ? await fleet.store.permits.ofSource(uidOf(origin.resource))
    : undefined;
  return spaces.flatMap(
    (space) =>
      deploymentOf(fleet, origin, space, bindings.get(uidOf(space)), permits?.get(uidOf(space))) ??
      [],
  );
}

/** A job as users see it. One that has to wait for its wave or for a hold is queued, whatever it did last. */
export function outcomeOf({
  source,
  progress,
}: Deployment): Partial<Progress> & Pick<Progress, 'state'> {
  const done = progress?.state === 'Succeeded';
  const waits = source.behind ? done || !progress || source.hold : source.hold && !done;
  if (!waits) return progress ?? { state: 'Queued' };
  const { reason, message } = source.hold ?? AWAITING_WAVE;
  return { state: 'Queued', reason, message };
}
