import { LRUCache } from 'lru-cache';
import type { Cloud, Endpoint } from '../clouds/cloud.ts';
import { Cluster } from '../kube/cluster.ts';
import { Connection, type ConnectionOptions } from '../kube/connection.ts';
import { Unreachable } from '../kube/errors.ts';
import { type CloudAccount, cloudAccountKind } from '../resources/cloud-account.ts';
import { uidOf } from '../resources/meta.ts';
import { accessPath, type Space } from '../resources/space.ts';
import type { Store } from '../store/store.ts';

const RENEW_BEFORE_MS = 5 * 60_000;

/** Opens connections to spaces. Endpoints and tokens live in its memory and nowhere else. */
export class Connector {
  readonly #store: Store;
  readonly #cloud: Cloud;
  // Describing every cluster for every probe would run into the cloud's rate limits.
  readonly #endpoints = new LRUCache<string, Endpoint>({
    max: 10_000,
    ttl: 10 * 60_000,
    perf: Date,
  });

  constructor(store: Store, cloud: Cloud) {
    this.#store = store;
    this.#cloud = cloud;
  }

  async connect(space: Space, beforeWrite?: ConnectionOptions['beforeWrite']): Promise<Cluster> {
    const { cluster } = space.spec;
    const account = await this.#grantedAccount(space);
    const known = this.#endpoints.get(this.#cacheKey(space));
    const endpoint = known ?? (await this.#cloud.endpoint(account, cluster));
    if (!known) this.#endpoints.set(this.#cacheKey(space), endpoint);

    let current = this.#cloud.mint(account, cluster, false);
    await current;
    const token = async (refused?: string): Promise<string> => {
      const seen = current;
      const { token: held, expiresAt } = await seen;
      // Requests in flight together share one renewal.
      if (current === seen && (held === refused || expiresAt - Date.now() < RENEW_BEFORE_MS)) {
        current = this.#grantedAccount(space).then((now) =>
          this.#cloud.mint(now, cluster, held === refused),
        );
      }
      return (await current).token;
    };
    return new Cluster(new Connection({ ...endpoint, token, beforeWrite }));
  }

  /** After a failure: the cluster may have a new address or a new certificate authority. */
  forget(space: Space): void {
    this.#endpoints.delete(this.#cacheKey(space));
  }

  #cacheKey({ status }: Space): string {
    // A recovery changes this, so other processes also drop what they knew before the outage.
    return `${status.internal.registration} ${status.internal.activeSince}`;
  }

  /** Read afresh for every token, so that removing the grant stops minting at once. */
  async #grantedAccount({ spec: { cluster } }: Space): Promise<CloudAccount> {
    const account = (
      await this.#store.resources.get(cloudAccountKind, undefined, cluster.accountID)
    )?.resource;
    if (account && (await this.#store.grants.get(uidOf(account), cluster))) return account;
    throw new Unreachable(
      'NoGrant',
      `access to the cluster is not granted; grant it with PUT ${accessPath(cluster)}`,
    );
  }
}
