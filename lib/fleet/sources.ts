import { type Wanted, want } from '../kube/wanted.ts';
import type { Goal, Source, SpaceFacts } from '../reconcile/state.ts';
import {
  type Distribution,
  type DistributionSpec,
  distributionKind,
  fatesOf,
  listManifests,
} from '../resources/distribution.ts';
import type { Manifest } from '../resources/manifest.ts';
import { readyOf, uidOf } from '../resources/meta.ts';
import type { Removals } from '../resources/removals.ts';
import { selects } from '../resources/selectors.ts';
import type { Space } from '../resources/space.ts';
import type { Stored } from '../store/resources.ts';
import type { Revision } from '../store/revisions.ts';
import type { Fleet } from './fleet.ts';

export type StoredSource = Stored<Distribution>;

export function listSources({ store }: Fleet, group?: string): Promise<StoredSource[]> {
  return store.resources.list(distributionKind, { namespace: group });
}

export function isEnabled({ features }: Pick<Fleet, 'features'>): boolean {
  return features.has('distributions');
}

function goalOf(
  fleet: Pick<Fleet, 'features'>,
  { metadata, spec }: Distribution,
  space: Space,
): Goal {
  const registered = space.status.phase !== 'Deregistered';
  if (!isEnabled(fleet) || !registered || !selects(spec.controlPlaneSelector, space.metadata))
    return 'None';
  if (!metadata.deletionTimestamp) return 'Apply';
  return spec.deletionPolicy === 'Delete' ? 'Delete' : 'None';
}

/** What a source asks of one space. */
export function sourceOn(
  fleet: Pick<Fleet, 'features'>,
  { resource, editedAt }: StoredSource,
  space: Space,
): Source {
  return {
    uid: uidOf(resource),
    name: resource.metadata.name,
    revision: resource.metadata.generation ?? 1,
    goal: goalOf(fleet, resource, space),
    parallel: resource.spec.applyOrder === 'Parallel',
    changedAt: editedAt,
  };
}

export function factsOf({ spec, status }: Space): SpaceFacts {
  return {
    phase: status.phase,
    reason: readyOf(status)?.reason ?? '',
    message: readyOf(status)?.message ?? '',
    clusterUID: status.clusterUID,
    activeSince: status.internal.activeSince,
    retryOnRecovery: spec.retryOnRecovery,
  };
}

const rendered = new WeakMap<Revision, Wanted[]>();

/** The objects of a source's current revision, prepared once for all spaces. */
export async function render({ store }: Fleet, source: StoredSource): Promise<Wanted[]> {
  const revision = await store.resources.revision(source);
  const wanted =
    rendered.get(revision) ??
    listManifests((revision.spec as DistributionSpec).sources).map(({ value, once }) =>
      want(value as Manifest, source.resource.metadata.name, once, revision.salt),
    );
  rendered.set(revision, wanted);
  return wanted;
}

export async function removalsOf(
  { store }: Fleet,
  source: StoredSource,
  goal: Goal,
): Promise<Removals> {
  const { spec, removals } = await store.resources.revision(source);
  return goal === 'Delete' ? [...removals, ...fatesOf(spec as DistributionSpec)] : removals;
}
