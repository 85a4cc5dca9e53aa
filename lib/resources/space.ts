import * as z from 'zod';
import { awsRegion } from './cloud-account.ts';
import { sameJson } from './json.ts';
import { ageColumn, type Kind, nameColumn } from './kind.ts';
import { condition, groupOf, plainName, type Resource, readyOf } from './meta.ts';

export const clusterRef = z.strictObject({
  accountID: plainName.describe('The name of the CloudAccount.'),
  region: awsRegion.describe("The cluster's region."),
  clusterName: z
    .string()
    .regex(/^[0-9A-Za-z][\w-]{0,99}$/, 'must be the name of an EKS cluster')
    .describe("The cluster's name in the cloud."),
});
export type ClusterRef = z.infer<typeof clusterRef>;

const spec = z.strictObject({
  cluster: clusterRef.describe('The cluster, which needs an access grant. Cannot be changed.'),
  retryOnRecovery: z
    .boolean()
    .default(false)
    .describe('Run failed jobs again, unasked, when the space becomes Active.'),
});

const status = z.strictObject({
  phase: z
    .enum(['Pending', 'Active', 'Degraded', 'Inactive', 'Deregistered'])
    .describe('What the probes have found.'),
  provider: z.string().describe('The kind of cluster: `eks`.'),
  cloudID: z.string().describe("The cluster's identity in its cloud."),
  clusterUID: z.string().optional().describe("The UID of the cluster's `kube-system` namespace."),
  version: z.string().optional().describe("The cluster's Kubernetes version."),
  consecutiveFailures: z.int().optional().describe('Failed probes in a row, counted up to 3.'),
  lastProbeTime: z.string().optional().describe('Up to ten minutes old while nothing changes.'),
  conditions: z.array(condition).optional().describe('`Ready` is true while the space is Active.'),
});

export type SpaceStatus = z.infer<typeof status> & {
  internal: {
    /** New with each registration, so that claims left by an earlier one are known to be stale. */
    registration: string;
    /** When the newest recorded probe was scheduled. A repeated message counts only once. */
    probedFor?: number;
    activeSince?: number;
  };
};
export type Phase = SpaceStatus['phase'];

export interface Space extends Resource {
  spec: z.infer<typeof spec>;
  status: SpaceStatus;
}

/** How messages and leases name a space. */
export function spaceKey(space: Resource): string {
  return `${groupOf(space)}/${space.metadata.name}`;
}

export function splitSpaceKey(key: string): { group: string; name: string } {
  const [group = '', name = ''] = key.split('/');
  return { group, name };
}

export function accessPath({ accountID, region, clusterName }: ClusterRef): string {
  const [account, place, cluster] = [accountID, region, clusterName].map(encodeURIComponent);
  return `/cloud-accounts/${account}/clusters/${place}/${cluster}/access`;
}

export const spaceKind: Kind<Space> = {
  group: 'spaceport.dev',
  version: 'v1alpha1',
  kind: 'Space',
  plural: 'spaces',
  namespaced: true,
  description: 'A registered cluster. Deleting it deregisters the cluster and leaves it untouched.',
  name: plainName,
  fields: {
    spec: spec.describe('Which cluster this is.'),
    status: status.describe('Whether Spaceport can reach it.'),
  },
  selectable: ['status.phase'],
  columns: [
    nameColumn,
    { name: 'Status', value: (space) => space.status.phase },
    { name: 'Provider', value: (space) => space.status.provider },
    { name: 'Region', value: (space) => space.spec.cluster.region },
    { name: 'Version', value: (space) => space.status.version },
    { name: 'Account', wide: true, value: (space) => space.spec.cluster.accountID },
    { name: 'Cluster', wide: true, value: (space) => space.spec.cluster.clusterName },
    { name: 'Message', wide: true, value: (space) => readyOf(space.status)?.message },
    ageColumn,
  ],
  review(space, previous) {
    const moved = previous && !sameJson(previous.spec.cluster, space.spec.cluster);
    const message = 'cannot be changed; register the other cluster as a new space';
    return { faults: moved ? [{ field: 'spec.cluster', message }] : [] };
  },
};
