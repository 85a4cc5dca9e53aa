import type { DistributionSpec } from './distribution.ts';
import type { JsonObject } from './json.ts';
import type { StoredKind } from './kind.ts';
import type { Resource } from './meta.ts';
import type { Removals } from './removals.ts';
import type { HelmOptions, ServiceSettings } from './service-spec.ts';
import type { PinnedChart } from './service-template.ts';
import type { SourceStatus } from './source-status.ts';

// A distribution holds all that it rolls out. Services refer to templates, Secrets and ConfigMaps,
// which change without them. So for each group, what they refer to is pinned in a bundle, and the
// bundle is what is rolled out. It is stored like any resource, and never served.

export interface OwnerRef {
  apiVersion: string;
  kind: string;
  name: string;
  /** Empty for an owner that is in no group. */
  namespace?: string;
  uid: string;
  generation: number;
}

/** What planning needs to know of any source. */
export interface Terms
  extends Pick<DistributionSpec, 'environment' | 'controlPlaneSelector' | 'deletionPolicy'> {
  applyOrder?: DistributionSpec['applyOrder'];
  owner?: OwnerRef;
  /** Takes itself off a space that it no longer selects. */
  withdraws?: boolean;
  services?: Pick<ServiceSettings, 'priority' | 'syncMode'> & { keys: string[] };
}

/** A distribution or a bundle, as the registry lists it. */
export interface SourceResource extends Resource {
  spec: Terms;
  /** `templated` means that it renders differently for each space. */
  internal?: { templated?: boolean; inputs?: string };
  status?: SourceStatus;
}

export interface Fault {
  /** Whether time alone may cure it. */
  passing?: boolean;
  reason: string;
  message: string;
}

export interface ValuesLayer {
  /** For messages, as in `Secret "db", key "values.yaml"`. */
  from: string;
  text: string;
  template: boolean;
  secret: boolean;
}

export type Step = { template: string } & ({ chart: PinnedChart } | { fault: Fault });

export interface PinnedService {
  /** As listed, so either may be a template. */
  name: string;
  namespace: string;
  target: Step;
  /** For a release that is more than one step behind: by its template, the step to take next. */
  detours: [string, Step][];
  /** Later ones override earlier ones. */
  values: ValuesLayer[];
  /** Service keys. */
  dependsOn: string[];
  disable: boolean;
  orphan: boolean;
  options: HelmOptions;
}

export interface ServiceList extends ServiceSettings {
  /** Each after what it depends on. */
  services: PinnedService[];
  /** What templates see as `.ClusterDeployment`. */
  deployment?: JsonObject;
}

export interface Bundle extends SourceResource {
  spec: Terms & { owner: OwnerRef };
}

export type BundleContent = Pick<Bundle, 'spec' | 'internal'> & {
  list: ServiceList;
  /** The owner's, which has seen every edit. A bundle may have skipped some. */
  removals: Removals;
};

export function bundleIn(content: JsonObject): BundleContent {
  return content as BundleContent;
}

export function bundleName({ kind, name }: { kind: string; name: string }): string {
  return `${kind.toLowerCase()}.${name}`;
}

export const bundleKind: StoredKind<Bundle> = {
  kind: 'Bundle',
  outline: ({ spec, internal }) => ({ spec, internal }),
};
