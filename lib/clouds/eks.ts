import {
  type Cluster,
  DescribeClusterCommand,
  type EKSClient,
  paginateListClusters,
} from '@aws-sdk/client-eks';
import { AssumeRoleCommand, type STSClient } from '@aws-sdk/client-sts';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { Unreachable } from '../kube/errors.ts';
import { awsAccountOf, type CloudAccount } from '../resources/cloud-account.ts';
import { messageOf } from '../resources/refusal.ts';
import type { ClusterRef } from '../resources/space.ts';
import type { Cloud, Discovered, DiscoveredCluster, Endpoint } from './cloud.ts';
import { type AwsCredentials, mintToken, TOKEN_LIFETIME_MS } from './eks-token.ts';

/** The most that a role assumed from another role can have. */
const SESSION_SECONDS = 3600;
/** A token dies with the credentials that signed it, so those must outlive the last one they sign. */
const SESSION_USE_MS = SESSION_SECONDS * 1000 - TOKEN_LIFETIME_MS - 60_000;

const STATES: Record<string, DiscoveredCluster['state']> = {
  ACTIVE: 'running',
  CREATING: 'updating',
  PENDING: 'updating',
  UPDATING: 'updating',
};

export interface EksClients {
  sts: STSClient;
  eks(region: string, credentials: AwsCredentials): EKSClient;
}

function explain(step: string, error: unknown): Unreachable {
  if (error instanceof Unreachable) return error;
  const name = error instanceof Error ? error.name : '';
  const denied = /AccessDenied|UnrecognizedClient|InvalidClientTokenId|RegionDisabled/.test(name);
  const otherwise = denied ? 'CloudAccessDenied' : 'CloudUnavailable';
  const reason = name === 'ResourceNotFoundException' ? 'ClusterNotFound' : otherwise;
  return new Unreachable(reason, `cannot ${step}: ${messageOf(error)}`, { cause: error });
}

export class Eks implements Cloud {
  readonly #clients: EksClients;
  readonly #sessions = new LRUCache<string, AwsCredentials, CloudAccount>({
    max: 1000,
    ttl: SESSION_USE_MS,
    // The wall clock, because the monotonic one may stand still while Lambda is frozen.
    perf: Date,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context }) => this.#assumeRole(context),
  });

  constructor(clients: EksClients) {
    this.#clients = clients;
  }

  async discover(account: CloudAccount): Promise<Discovered> {
    await this.#session(account);
    const found: Discovered = { clusters: [], incomplete: [] };
    const noteGap = (error: unknown): [] => {
      const deletedMeanwhile = error instanceof Unreachable && error.reason === 'ClusterNotFound';
      if (!deletedMeanwhile) found.incomplete.push(messageOf(error));
      return [];
    };
    await pLimit(8).map(new Set(account.spec.aws.regions), async (region) => {
      const names = await this.#names(account, region).catch(noteGap);
      // EKS throttles a wide burst of describes.
      await pLimit(5).map(names, (name) =>
        this.#describe(account, region, name).then(({ status = 'UNKNOWN', version }) => {
          found.clusters.push({
            name,
            region,
            state: STATES[status] ?? 'stopped',
            providerState: status,
            version,
          });
        }, noteGap),
      );
    });
    found.clusters.sort((a, b) => a.region.localeCompare(b.region) || a.name.localeCompare(b.name));
    return found;
  }

  async identify(
    account: CloudAccount,
    { region, clusterName }: ClusterRef,
  ): Promise<string | undefined> {
    if (!(await this.#names(account, region)).includes(clusterName)) return undefined;
    const { partition, id } = awsAccountOf(account);
    return `arn:${partition}:eks:${region}:${id}:cluster/${clusterName}`;
  }

  async endpoint(account: CloudAccount, { region, clusterName }: ClusterRef): Promise<Endpoint> {
    const { endpoint, certificateAuthority, status } = await this.#describe(
      account,
      region,
      clusterName,
    );
    if (!endpoint || !certificateAuthority?.data) {
      throw new Unreachable(
        'ClusterNotReady',
        `EKS reports the cluster as ${status}, with no endpoint`,
      );
    }
    return { server: endpoint, ca: Buffer.from(certificateAuthority.data, 'base64').toString() };
  }

  async mint(
    account: CloudAccount,
    { region, clusterName }: ClusterRef,
    fresh: boolean,
  ): Promise<{ token: string; expiresAt: number }> {
    const credentials = await this.#session(account, fresh);
    const now = Date.now();
    return {
      token: await mintToken({ credentials, region, clusterName, now }),
      expiresAt: now + TOKEN_LIFETIME_MS,
    };
  }

  #session(account: CloudAccount, forceRefresh = false): Promise<AwsCredentials> {
    const key = `${account.spec.aws.roleArn} ${account.status.externalID}`;
    return this.#sessions.forceFetch(key, { context: account, forceRefresh });
  }

  async #assumeRole({ spec, status }: CloudAccount): Promise<AwsCredentials> {
    try {
      const { Credentials } = await this.#clients.sts.send(
        new AssumeRoleCommand({
          RoleArn: spec.aws.roleArn,
          RoleSessionName: 'spaceport',
          ExternalId: status.externalID,
          DurationSeconds: SESSION_SECONDS,
        }),
      );
      const {
        AccessKeyId: accessKeyId,
        SecretAccessKey: secretAccessKey,
        SessionToken,
      } = Credentials ?? {};
      if (!accessKeyId || !secretAccessKey) throw new Error('STS returned no credentials');
      return { accessKeyId, secretAccessKey, sessionToken: SessionToken };
    } catch (error) {
      throw explain(`assume ${spec.aws.roleArn}`, error);
    }
  }

  #names(account: CloudAccount, region: string): Promise<string[]> {
    return this.#call(account, region, `list the clusters in ${region}`, async (client) => {
      const pages = await Array.fromAsync(paginateListClusters({ client }, {}));
      return pages.flatMap(({ clusters = [] }) => clusters);
    });
  }

  #describe(account: CloudAccount, region: string, name: string): Promise<Cluster> {
    return this.#call(account, region, `describe ${name} in ${region}`, async (client) => {
      return (await client.send(new DescribeClusterCommand({ name }))).cluster ?? {};
    });
  }

  async #call<T>(
    account: CloudAccount,
    region: string,
    step: string,
    use: (client: EKSClient) => Promise<T>,
  ): Promise<T> {
    const client = this.#clients.eks(region, await this.#session(account));
    try {
      return await use(client);
    } catch (error) {
      throw explain(step, error);
    } finally {
      client.destroy();
    }
  }
}
