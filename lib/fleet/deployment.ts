import { isCurrent } from '../reconcile/decide.ts';
import type { Progress, Source } from '../reconcile/state.ts';
import { uidOf } from '../resources/meta.ts';
import type { Space } from '../resources/space.ts';
import type { Binding } from '../store/bindings.ts';
import type { Fleet, Switches } from './fleet.ts';
import { type StoredSource, sourceOn } from './sources.ts';

/** A source on a space that it asks something of. Status, jobs and bindings are views of these. */
export interface Deployment {
  origin: StoredSource;
  source: Source;
  space: Space;
  binding: Binding | undefined;
  /** Only if it is about what the source asks now. Without it, the job is queued. */
  progress: Progress | undefined;
}

export function deploymentOf(
  fleet: Switches,
  origin: StoredSource,
  space: Space,
  binding: Binding | undefined,
): Deployment | undefined {
  const source = sourceOn(fleet, origin, space);
  // Where a source never recorded anything, it has nothing to delete.
  if (source.goal === 'None' || (source.goal === 'Delete' && !binding)) return undefined;
  const progress = isCurrent(binding?.progress, source, space.status)
    ? binding.progress
    : undefined;
  return { origin, source, space, binding, progress };
}

export async function readDeployments(
  fleet: Fleet,
  origin: StoredSource,
  spaces: Space[],
): Promise<Deployment[]> {
  const bindings = await fleet.store.bindings.ofSource(uidOf(origin.resource));
  return spaces.flatMap(
    (space) => deploymentOf(fleet, origin, space, bindings.get(uidOf(space))) ?? [],
  );
}
