import { ensureNamespace, type Wanted, want } from '../kube/wanted.ts';
import type { Goal, Source, SpaceFacts } from '../reconcile/state.ts';
import {
  type Distribution,
  distributionKind,
  fatesOf,
  listManifests,
  specIn,
} from '../resources/distribution.ts';
import { type Environment, environmentKind } from '../resources/environment.ts';
import { type Manifest, objectKey } from '../resources/manifest.ts';
import { groupOf, readyOf, uidOf } from '../resources/meta.ts';
import type { Removals } from '../resources/removals.ts';
import { selects } from '../resources/selectors.ts';
import { isTornDown, type Space } from '../resources/space.ts';
import type { Stored } from '../store/resources.ts';
import type { Revision } from '../store/revisions.ts';
import type { Fleet } from './fleet.ts';

export interface StoredSource extends Stored<Distribution> {
  /** The environment that it targets, if that exists. */
  environment: Environment | undefined;
}

export async function resolveSource(
  { store }: Fleet,
  stored: Stored<Distribution>,
): Promise<StoredSource> {
  const { environment: name } = stored.resource.spec;
  const found = name
    ? await store.resources.get(environmentKind, groupOf(stored.resource), name)
    : undefined;
  return { ...stored, environment: found?.resource };
}

export async function listSources({ store }: Fleet, group: string): Promise<StoredSource[]> {
  const sources = await store.resources.list(distributionKind, { namespace: group });
  const needed = sources.some(({ resource }) => resource.spec.environment);
  const environments = needed
    ? await store.resources.list(environmentKind, { namespace: group })
    : [];
  const byName = new Map<string | undefined, Environment>(
    environments.map(({ resource }) => [resource.metadata.name, resource]),
  );
  return sources.map((stored) => ({
    ...stored,
    environment: byName.get(stored.resource.spec.environment),
  }));
}

export function isEnabled({ features }: Pick<Fleet, 'features'>): boolean {
  return features.has('distributions');
}

function goalOf(
  fleet: Pick<Fleet, 'features'>,
  { resource: { metadata, spec }, environment }: StoredSource,
  space: Space,
): Goal {
  if (!isEnabled(fleet) || space.status.phase === 'Deregistered') return 'None';
  if (metadata.deletionTimestamp && spec.deletionPolicy === 'Orphan') return 'None';
  if (isTornDown(space, metadata.name)) return 'Delete';
  const selected = spec.controlPlaneSelector
    ? selects(spec.controlPlaneSelector, space.metadata)
    : environment?.spec.space === space.metadata.name;
  if (!selected) return 'None';
  return metadata.deletionTimestamp ? 'Delete' : 'Apply';
}

/** What a source asks of one space. */
export function sourceOn(
  fleet: Pick<Fleet, 'features'>,
  origin: StoredSource,
  space: Space,
): Source {
  const { resource, editedAt } = origin;
  return {
    uid: uidOf(resource),
    name: resource.metadata.name,
    revision: resource.metadata.generation ?? 1,
    goal: goalOf(fleet, origin, space),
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

function prepare(
  { content, salt }: Revision,
  owner: string,
  namespace: string | undefined,
): Wanted[] {
  const listed = listManifests(specIn(content).sources).map(({ value, once }) =>
    want(value as Manifest, { owner, once, salt, namespace }),
  );
  if (!namespace) return listed;
  // A manifest for the namespace itself takes the implied one's place, at the front.
  return [
    ...new Map(
      [ensureNamespace(namespace), ...listed].map((wanted) => [objectKey(wanted.ref), wanted]),
    ).values(),
  ];
}

const rendered = new WeakMap<Revision, { namespace: string | undefined; wanted: Wanted[] }>();

/** The objects of a source's current revision, prepared once for all spaces. */
export async function render({ store }: Fleet, source: StoredSource): Promise<Wanted[]> {
  const revision = await store.resources.revision(source);
  const namespace = source.environment?.spec.namespace;
  const known = rendered.get(revision);
  if (known && known.namespace === namespace) return known.wanted;
  const wanted = prepare(revision, source.resource.metadata.name, namespace);
  rendered.set(revision, { namespace, wanted });
  return wanted;
}

export async function removalsOf(
  { store }: Fleet,
  source: StoredSource,
  goal: Goal,
): Promise<Removals> {
  const { content, removals } = await store.resources.revision(source);
  return goal === 'Delete' ? [...removals, ...fatesOf(specIn(content))] : removals;
}
