import { hash } from 'node:crypto';
import { needsRendering } from '../../helm/values.ts';
import { type Bundle, type BundleContent, bundleKind, bundleName } from '../../resources/bundle.ts';
import { canonicalJson, without } from '../../resources/json.ts';
import { groupOf, type Resource, uidOf, withContent } from '../../resources/meta.ts';
import type { Removals } from '../../resources/removals.ts';
import { COMMIT_ANNOTATION, rolloutFields } from '../../resources/rollout/spec.ts';
import { type ServiceOwner, selectorOf, servicesOf } from '../../resources/service-owner.ts';
import { serviceKey, settingsOf } from '../../resources/service-spec.ts';
import { isTemplate } from '../../resources/templates.ts';
import type { Stored } from '../../store/resources.ts';
import { ownerRefOf, putBundle } from '../bundles.ts';
import type { Fleet } from '../fleet.ts';
import { type Catalog, isTemplated, pinServices, referenceKey, routeOf } from './pin.ts';

export interface StoredCatalog extends Catalog {
  storedValues: ReadonlyMap<string, Stored<Resource>>;
}

function referencesOf(owner: ServiceOwner): string[] {
  return [
    ...new Set(servicesOf(owner).flatMap(({ valuesFrom = [] }) => valuesFrom.map(referenceKey))),
  ];
}

/** Changes whenever the bundle would, and takes no sealed revision to work out. */
export function inputsOf(owner: ServiceOwner, catalog: Catalog): string {
  const versionOf = (resource: Resource | undefined): unknown =>
    resource && [uidOf(resource), resource.metadata.generation, isTemplated(resource)];
  const parts = [
    versionOf(owner),
    servicesOf(owner).map((service) => routeOf(service, catalog)),
    referencesOf(owner).map((key) => versionOf(catalog.values.get(key))),
  ];
  return hash('sha256', canonicalJson(parts), 'base64url');
}

/** `owner` is whole. */
function contentFor(owner: ServiceOwner, removals: Removals, catalog: Catalog): BundleContent {
  const { metadata, spec } = owner;
  const { name, namespace } = metadata;
  const { serviceSpec = {}, rollout, healthChecks, dependsOn, suspend } = spec;
  const settings = settingsOf(serviceSpec);
  const services = pinServices(serviceSpec, catalog);
  const uninstalls =
    settings.syncMode !== 'DryRun' &&
    (services.some(({ orphan }) => !orphan) ||
      (serviceSpec.deletionPolicy !== 'Orphan' && removals.length > 0));
  return {
    spec: {
      rollout,
      healthChecks,
      dependsOn,
      suspend,
      controlPlaneSelector: selectorOf(owner),
      withdraws: !spec.keepServicesOnSelectorMismatch,
      deletionPolicy: uninstalls ? 'Delete' : 'Orphan',
      services: {
        priority: settings.priority,
        syncMode: settings.syncMode,
        keys: services.map(serviceKey),
      },
    },
    internal: {
      inputs: inputsOf(owner, catalog),
      templated: services.some(
        (service) =>
          isTemplate(service.name + service.namespace) || service.values.some(needsRendering),
      ),
    },
    list: {
      ...settings,
      services,
      deployment: namespace
        ? {
            metadata: { name, namespace },
            spec: without(spec, 'serviceSpec', ...Object.keys(rolloutFields)),
          }
        : undefined,
    },
    removals,
  };
}

export async function readContent(
  { store }: Fleet,
  owner: Stored<ServiceOwner>,
  catalog: StoredCatalog,
): Promise<BundleContent> {
  const { content, removals } = await store.resources.revision(owner);
  const values = new Map<string, Resource>();
  for (const key of referencesOf(owner.resource)) {
    const stored = catalog.storedValues.get(key);
    if (stored) values.set(key, await store.resources.whole(stored));
  }
  return contentFor(withContent(owner.resource, content), removals, { ...catalog, values });
}

/** Pins what the owner's services refer to now. Only the group's own turn writes its bundles' specs. */
export async function writeBundle(
  fleet: Fleet,
  owner: Stored<ServiceOwner>,
  previous: Stored<Bundle> | undefined,
  catalog: StoredCatalog,
): Promise<Stored<Bundle> | undefined> {
  const content = await readContent(fleet, owner, catalog);
  const { services } = content.spec;
  // A dry run uninstalls nothing, so the brake has still to count what it leaves out.
  if (services?.syncMode === 'DryRun')
    services.keys = [
      ...new Set([...(previous?.resource.spec.services?.keys ?? []), ...services.keys]),
    ];
  // A change of values is the work of whoever made that.
  const latest = referencesOf(owner.resource)
    .flatMap((key) => catalog.storedValues.get(key) ?? [])
    .reduce<Stored<Resource>>((a, b) => (b.editedAt > a.editedAt ? b : a), owner);
  const byline = {
    author: latest.item.author,
    commit: latest.resource.metadata.annotations?.[COMMIT_ANNOTATION],
  };
  return putBundle(fleet, catalog.group, ownerRefOf(owner.resource), previous, content, byline);
}

/** By group. */
export async function bundlesOf(
  { store }: Fleet,
  owner: ServiceOwner,
  groups: string[],
): Promise<Map<string, Stored<Bundle>>> {
  const name = bundleName({ kind: owner.kind, name: owner.metadata.name });
  const found = await Promise.all(
    groups.map((group) => store.resources.get(bundleKind, group, name)),
  );
  return new Map(
    found.flatMap((stored) =>
      stored?.resource.spec.owner.uid === uidOf(owner) ? [[groupOf(stored.resource), stored]] : [],
    ),
  );
}
