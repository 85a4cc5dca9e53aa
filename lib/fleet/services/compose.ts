import pLimit from 'p-limit';
import { type Bundle, bundleKind, bundleName } from '../../resources/bundle.ts';
import { withClusterLabels } from '../../resources/cluster-labels.ts';
import { configMapKind, secretKind } from '../../resources/config.ts';
import { helmRepositoryKind } from '../../resources/helm-repository.ts';
import { sameJson } from '../../resources/json.ts';
import { groupOf, type Labels, type Resource, timestamp, uidOf } from '../../resources/meta.ts';
import { namespaceKind } from '../../resources/namespace.ts';
import {
  clusterDeploymentKind,
  clusterLabelsOf,
  multiClusterServiceKind,
  type ServiceOwner,
} from '../../resources/service-owner.ts';
import { serviceTemplateKind } from '../../resources/service-template.ts';
import { spaceKind } from '../../resources/space.ts';
import { templateChainKind } from '../../resources/template-chain.ts';
import type { Stored } from '../../store/resources.ts';
import { noteSpaceWritten } from '../arrival.ts';
import { applyTask, type Fleet, hint } from '../fleet.ts';
import { inputsOf, type StoredCatalog, writeBundle } from './bundles.ts';
import { brakeOn, groupsTouched, isWantedIn } from './owner-status.ts';
import { referenceKey } from './pin.ts';
import { reportTo } from './report.ts';

const nameOf = ({ resource }: Stored<Resource>): string => resource.metadata.name;

async function lendLabels(
  fleet: Fleet,
  group: string,
  name: string,
  labels: Labels,
): Promise<void> {
  const { resources } = fleet.store;
  for (;;) {
    const stored = await resources.get(spaceKind, group, name);
    if (!stored) return;
    const space = {
      ...stored.resource,
      metadata: withClusterLabels(stored.resource.metadata, labels),
    };
    if (sameJson(space.metadata, stored.resource.metadata)) return;
    if (!(await resources.edit(spaceKind, stored, space, { due: applyTask(space) }))) continue;
    await noteSpaceWritten(fleet, space, stored.resource);
    return hint(fleet, applyTask(space));
  }
}

/** Returns whether it wrote. A write that loses, loses to the planner removing the bundle. */
async function settle(
  fleet: Fleet,
  catalog: StoredCatalog,
  owner: Stored<ServiceOwner> | undefined,
  found: Stored<Bundle> | undefined,
): Promise<boolean> {
  const { group } = catalog;
  let bundle = found;
  const own =
    owner && (!bundle || bundle.resource.spec.owner.uid === uidOf(owner.resource))
      ? owner
      : undefined;
  if (own && brakeOn(own.resource) !== 'Released') return false;
  const wanted = own !== undefined && isWantedIn(own.resource, group);
  if (own && groupOf(own.resource))
    await lendLabels(fleet, group, nameOf(own), wanted ? clusterLabelsOf(own.resource) : {});

  // One that is on its way out is kept current too, so that a change of deletion policy reaches it.
  const stale =
    own &&
    (bundle || wanted) &&
    bundle?.resource.internal?.inputs !== inputsOf(own.resource, catalog);
  if (stale) bundle = await writeBundle(fleet, own, bundle, catalog);
  if (!bundle || wanted || bundle.resource.metadata.deletionTimestamp) return Boolean(stale);
  await fleet.store.resources.markDeleting(bundle, timestamp(Date.now()), {
    queue: 'plan',
    key: group,
  });
  return true;
}

/** Brings a group's bundles in line with their owners, and with all that those refer to. */
export async function composeGroup(fleet: Fleet, group: string): Promise<undefined> {
  const { resources, leases } = fleet.store;
  const scope = { namespace: group };
  const [namespace, repositories, templates, chains, secrets, configMaps, bundles] =
    await Promise.all([
      resources.get(namespaceKind, undefined, group),
      resources.list(helmRepositoryKind, scope),
      resources.list(serviceTemplateKind, scope),
      resources.list(templateChainKind, scope),
      resources.list(secretKind, scope),
      resources.list(configMapKind, scope),
      resources.list(bundleKind, scope),
    ]);
  const [deployments, fleetServices] = await Promise.all([
    resources.list(clusterDeploymentKind, scope),
    resources.list(multiClusterServiceKind),
  ]);

  const lookupInputs: Stored<Resource>[] = [
    ...(namespace ? [namespace] : []),
    ...repositories,
    ...templates,
    ...secrets,
  ];
  if (lookupInputs.some(({ due }) => due)) {
    const names = [
      ...repositories.map(nameOf),
      ...templates.map(({ resource }) => resource.spec.helm.chartSpec.sourceRef.name),
    ];
    await pLimit(8).map(new Set(names), (name) =>
      leases.request({ queue: 'resolve', key: `${group}/${name}` }, ['changed']),
    );
  }

  const storedValues = new Map(
    [...secrets, ...configMaps].map((stored) => [
      referenceKey({ kind: stored.resource.kind, name: nameOf(stored) }),
      stored,
    ]),
  );
  const catalog: StoredCatalog = {
    group,
    templates: new Map(templates.map((stored) => [nameOf(stored), stored.resource])),
    chains: chains.map(({ resource }) => resource),
    values: new Map([...storedValues].map(([key, { resource }]) => [key, resource])),
    storedValues,
  };
  const bundleOf = new Map(bundles.map((stored) => [nameOf(stored), stored]));
  const ownerOf = new Map(
    [...deployments, ...fleetServices].map((stored) => [
      bundleName({ kind: stored.resource.kind, name: nameOf(stored) }),
      stored,
    ]),
  );
  const concerned = [...ownerOf]
    .filter(([, { resource }]) => groupsTouched(resource).includes(group))
    .map(([name]) => name);

  // Every one is tried, so that one whose revision cannot be read holds up no other.
  const limit = pLimit(8);
  const results = await Promise.allSettled(
    [...new Set([...concerned, ...bundleOf.keys()])].map((name) =>
      limit(async () => {
        const owner = ownerOf.get(name);
        const wrote = await settle(fleet, catalog, owner, bundleOf.get(name));
        if (owner && (wrote || owner.due))
          await reportTo(fleet, { ...owner.resource.metadata, kind: owner.resource.kind });
        return wrote;
      }),
    ),
  );
  if (results.some((result) => result.status === 'rejected' || result.value))
    await hint(fleet, { queue: 'plan', key: group });
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  await limit.map(
    [...lookupInputs, ...chains, ...configMaps].filter(({ due }) => due),
    (stored) => resources.clearDue(stored),
  );
}
