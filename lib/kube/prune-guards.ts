import { forbidsPruning, PRUNE_ANNOTATION } from '../resources/distribution.ts';
import { valueAt } from '../resources/json.ts';
import { displayName, kindKey, type ObjectRef } from '../resources/manifest.ts';
import type { ObjectMeta } from '../resources/meta.ts';
import { type Address, addressOf, type Cluster } from './cluster.ts';
import type { Entry, Kept } from './inventory.ts';
import type { Owner } from './owner.ts';
import { CRD, NAMESPACE } from './stages.ts';

/** An object that some source wants on this cluster. */
export interface Claim {
  source: string;
  ref: ObjectRef;
}

/** An object that another source has on this cluster without wanting it there any more. */
export interface Leftover extends Claim {
  /** False while that source has yet to decide whether to delete it. */
  stays: boolean;
}

export interface Candidate {
  cluster: Cluster;
  owner: Owner;
  entry: Entry;
  address: Address;
  live: ObjectMeta;
  claims: Claim[];
  /** Only for a Namespace, and only those inside it. */
  leftovers: Leftover[];
  /** The rest of this source's inventory. */
  inventory: Entry[];
}

/** Returns why the object must stay, if it must. */
type Guard = (candidate: Candidate) => Kept | undefined | Promise<Kept | undefined>;

const always = (why: string): Kept => ({ why, lasting: true });
const forNow = (why: string): Kept => ({ why, lasting: false });

const SYSTEM_NAMESPACES = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];

const createdOnce: Guard = ({ entry }) =>
  entry.once ? always('it was created with ApplyOnce') : undefined;

const annotated: Guard = ({ entry, live }) =>
  entry.keep || forbidsPruning(live)
    ? always(`it is annotated ${PRUNE_ANNOTATION}: "false"`)
    : undefined;

const keptByOwner: Guard = ({ owner: { keepAnnotation }, live }) => {
  const [name, value] = keepAnnotation ?? [];
  return name && live.annotations?.[name] === value
    ? always(`it is annotated ${name}: ${value}`)
    : undefined;
};

const wantedElsewhere: Guard = ({ entry, address, claims }) => {
  const claim = claims.find(
    ({ ref }) =>
      ref.name === entry.name &&
      kindKey(ref) === kindKey(entry) &&
      addressOf(address.resource, ref).namespace === address.namespace,
  );
  return claim && forNow(`"${claim.source}" wants it`);
};

const namespaceInUse: Guard = ({ entry, claims, leftovers, inventory }) => {
  if (kindKey(entry) !== NAMESPACE) return undefined;
  if (SYSTEM_NAMESPACES.includes(entry.name)) return always('it belongs to Kubernetes');
  const claim = claims.find(({ ref }) => ref.namespace === entry.name);
  if (claim) return forNow(`it holds ${displayName(claim.ref)}, which "${claim.source}" wants`);
  const left = leftovers.find(({ stays }) => stays);
  if (left) return forNow(`it holds ${displayName(left.ref)}, which "${left.source}" left there`);
  // An object that could not be looked at may be one that has to stay.
  const held = inventory.find(
    ({ namespace, kept, failure }) =>
      namespace === entry.name && (kept || (failure && failure.reason !== 'Terminating')),
  );
  return held && forNow(`it holds ${displayName(held)}, which was not deleted`);
};

const crdInUse: Guard = async ({ cluster, entry, address, claims }) => {
  if (kindKey(entry) !== CRD) return undefined;
  const spec = (await cluster.read(address))?.spec;
  if (!spec) return undefined;
  const [group, kind, plural] = [['group'], ['names', 'kind'], ['names', 'plural']].map((path) =>
    String(valueAt(spec, ...path)),
  ) as [string, string, string];
  const claim = claims.find(({ ref }) => ref.group === group && ref.kind === kind);
  if (claim) return forNow(`it defines ${displayName(claim.ref)}, which "${claim.source}" wants`);

  const versions = valueAt(spec, 'versions') as { name: string; served: boolean }[];
  const version = versions.find(({ served }) => served)?.name;
  if (!version) return forNow('it serves no version, so its instances cannot be counted');
  for await (const instance of cluster.listMetadata({
    group,
    version,
    plural,
    namespaced: false,
  })) {
    if (instance.deletionTimestamp) continue;
    const ref = { group, version, kind, namespace: instance.namespace ?? '', name: instance.name };
    return forNow(`it still has instances, such as ${displayName(ref)}`);
  }
  return undefined;
};

export async function reasonToKeep(candidate: Candidate): Promise<Kept | undefined> {
  for (const guard of [
    createdOnce,
    annotated,
    keptByOwner,
    wantedElsewhere,
    namespaceInUse,
    crdInUse,
  ]) {
    const kept = await guard(candidate);
    if (kept) return kept;
  }
  return undefined;
}
