import type { CloudAccount } from '../resources/cloud-account.ts';
import type { ClusterRef } from '../resources/space.ts';

export interface DiscoveredCluster {
  name: string;
  region: string;
  state: 'running' | 'stopped' | 'updating';
  /** The cloud's own word for it. */
  providerState: string;
  version?: string;
}

export interface Discovered {
  clusters: DiscoveredCluster[];
  /** What could not be listed. Unless this is empty, there may be more clusters. */
  incomplete: string[];
}

export interface Endpoint {
  server: string;
  /** PEM. */
  ca: string;
}

/** What the fleet needs from a cloud. Each call throws `Unreachable` when the cloud says no. */
export interface Cloud {
  discover(account: CloudAccount): Promise<Discovered>;
  /** The cluster's identity in the cloud, if it exists. Fetches neither endpoint nor certificate. */
  identify(account: CloudAccount, cluster: ClusterRef): Promise<string | undefined>;
  endpoint(account: CloudAccount, cluster: ClusterRef): Promise<Endpoint>;
  /** `fresh` starts from new cloud credentials, for when a token was refused. */
  mint(
    account: CloudAccount,
    cluster: ClusterRef,
    fresh: boolean,
  ): Promise<{ token: string; expiresAt: number }>;
}
