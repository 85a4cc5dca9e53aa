import { distributionOwner } from '../kube/owner.ts';
import { ensure, ensureNamespace, type Wanted, want } from '../kube/wanted.ts';
import type { Goal } from '../reconcile/state.ts';
import { bundleIn, objectsIn, prunable } from '../resources/bundle.ts';
import { fatesOf, listManifests, specIn } from '../resources/distribution.ts';
import { type Manifest, objectKey } from '../resources/manifest.ts';
import type { Removals } from '../resources/removals.ts';
import { serviceKey } from '../resources/service-spec.ts';
import { isTemplate } from '../resources/templates.ts';
import type { Revision } from '../store/revisions.ts';
import type { Fleet } from './fleet.ts';
import { labelOf, type StoredSource } from './sources.ts';

// What a source's current revision holds.

function prepare(
  { content, salt }: Revision,
  name: string,
  namespace: string | undefined,
): Wanted[] {
  const { sources, driftExclusions: exclusions } = specIn(content);
  const { labels, annotations } = distributionOwner(name);
  const listed = listManifests(sources).map(({ value, once, template }): Wanted => {
    const [manifest, origin] = [
      value as Manifest,
      { owner: { labels, annotations }, once, salt, namespace, exclusions },
    ];
    return { ...want(manifest, origin), template: template ? { manifest, origin } : undefined };
  });
  if (!namespace) return listed;
  // A manifest for the namespace itself takes the implied one's place, at the front.
  return [
    ...new Map(
      [ensureNamespace(namespace), ...listed].map((wanted) => [objectKey(wanted.ref), wanted]),
    ).values(),
  ];
}

function unbundle({ content, salt }: Revision, label: string): Wanted[] {
  const { labels, annotations } = distributionOwner(label);
  const origin = { owner: { labels, annotations }, once: false, salt };
  return objectsIn(content).objects.map(({ manifest, role, context }): Wanted => {
    if (role === 'Ensured') return ensure(manifest);
    if (typeof role === 'object') return { ...ensure(manifest), needed: role };
    return {
      ...want(manifest, origin),
      held: role && true,
      confined: true,
      template: context && { manifest, origin, context },
    };
  });
}

const prepared = new WeakMap<Revision, { namespace: string | undefined; wanted: Wanted[] }>();

/** Prepared once for all spaces. A list of services has none: Helm makes its objects. */
export async function objectsOf({ store }: Fleet, source: StoredSource): Promise<Wanted[]> {
  if (source.resource.spec.services) return [];
  const revision = await store.resources.revision(source);
  const namespace = source.environment?.spec.namespace;
  const known = prepared.get(revision);
  if (known && known.namespace === namespace) return known.wanted;
  const wanted = source.resource.spec.owner
    ? unbundle(revision, labelOf(source))
    : prepare(revision, labelOf(source), namespace);
  prepared.set(revision, { namespace, wanted });
  return wanted;
}

/** A teardown takes everything, whatever the deletion policy. A space that is at an `earlier` revision may have come back from a later one. */
export async function removalsOf(
  { store }: Fleet,
  source: StoredSource,
  goal: Goal | 'Teardown',
  earlier = false,
): Promise<Removals> {
  const { content, removals } = await store.resources.revision(source);
  const { owner, services, deletionPolicy } = source.resource.spec;
  // What is listed counts even while it is wanted: a templated name may have come to render differently.
  if (services) {
    const { list, removals: dropped } = bundleIn(content);
    const listed = list.services.filter(({ orphan }) => goal === 'Teardown' || !orphan);
    return [
      ...dropped,
      ...listed.map((service): Removals[number] => [serviceKey(service), 'Prune']),
    ];
  }
  const fates = (): Removals => (owner ? prunable(objectsIn(content)) : fatesOf(specIn(content)));
  if (goal !== 'Apply' || (earlier && deletionPolicy === 'Delete'))
    return [...removals, ...fates()];
  const renames = source.resource.internal?.templated && deletionPolicy === 'Delete';
  return renames ? [...removals, ...fates().filter(([key]) => isTemplate(key))] : removals;
}
