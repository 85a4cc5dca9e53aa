import { configMapKind, secretKind } from '../../resources/config.ts';
import type { StoredKind } from '../../resources/kind.ts';
import type { Resource } from '../../resources/meta.ts';
import {
  clusterDeploymentKind,
  multiClusterServiceKind,
  type ServiceOwner,
} from '../../resources/service-owner.ts';
import { type ServiceTemplate, serviceTemplateKind } from '../../resources/service-template.ts';
import { templateChainKind } from '../../resources/template-chain.ts';
import type { Stored } from '../../store/resources.ts';
import type { StoredCatalog } from './bundles.ts';
import { referenceKey } from './pin.ts';

export type Lister = <T extends Resource>(
  kind: StoredKind<T>,
  namespace?: string,
) => Promise<Stored<T>[]>;

export interface Shelf {
  catalog: StoredCatalog;
  /** The group's, and every MultiClusterService. */
  owners: Stored<ServiceOwner>[];
  templates: Stored<ServiceTemplate>[];
  /** Its chains and ConfigMaps. */
  others: Stored<Resource>[];
}

/** A group's lists of services, and all that they can refer to. */
export async function readCatalog(group: string, list: Lister): Promise<Shelf> {
  const [templates, chains, secrets, configMaps, deployments, fleetServices] = await Promise.all([
    list(serviceTemplateKind, group),
    list(templateChainKind, group),
    list<Resource>(secretKind, group),
    list<Resource>(configMapKind, group),
    list(clusterDeploymentKind, group),
    list(multiClusterServiceKind),
  ]);
  const storedValues = new Map(
    [...secrets, ...configMaps].map((stored) => [
      referenceKey({ kind: stored.resource.kind, name: stored.resource.metadata.name }),
      stored,
    ]),
  );
  const catalog = {
    group,
    templates: new Map(templates.map(({ resource }) => [resource.metadata.name, resource])),
    chains: chains.map(({ resource }) => resource),
    values: new Map([...storedValues].map(([key, { resource }]) => [key, resource])),
    storedValues,
  };
  return {
    catalog,
    owners: [...deployments, ...fleetServices],
    templates,
    others: [...chains, ...configMaps],
  };
}
