import * as z from 'zod';
import type { Cloud, Discovered } from '../clouds/cloud.ts';
import { Unreachable } from '../kube/errors.ts';
import { cloudAccountKind } from '../resources/cloud-account.ts';
import { plainName } from '../resources/meta.ts';
import { Refusal } from '../resources/refusal.ts';
import { type ClusterRef, clusterRef } from '../resources/space.ts';
import type { Store } from '../store/store.ts';

// The API may not assume cloud roles, so it puts its questions to a function that may.

export const question = z.discriminatedUnion('ask', [
  z.object({ ask: z.literal('discover'), accountID: plainName }),
  z.object({ ask: z.literal('identify'), cluster: clusterRef }),
]);
export type Question = z.infer<typeof question>;
export type Answer = { value: unknown } | { refused: string };

export async function answer(store: Store, cloud: Cloud, asked: Question): Promise<Answer> {
  const accountID = asked.ask === 'discover' ? asked.accountID : asked.cluster.accountID;
  const account = (await store.resources.get(cloudAccountKind, undefined, accountID))?.resource;
  if (!account) return { refused: `there is no cloud account "${accountID}"` };
  try {
    return {
      value: await (asked.ask === 'discover'
        ? cloud.discover(account)
        : cloud.identify(account, asked.cluster)),
    };
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    const advice =
      error.message.startsWith('cannot assume') && error.reason === 'CloudAccessDenied'
        ? `. Its trust policy must admit the principals and require the external ID that \`kubectl get cloudaccount ${accountID} -o yaml\` shows`
        : '';
    return { refused: error.message + advice };
  }
}

/** The asking side. */
export class Inspector {
  readonly #invoke: (asked: Question) => Promise<Answer>;

  constructor(invoke: (asked: Question) => Promise<Answer>) {
    this.#invoke = invoke;
  }

  discover(accountID: string): Promise<Discovered> {
    return this.#ask({ ask: 'discover', accountID });
  }

  identify(cluster: ClusterRef): Promise<string | undefined> {
    return this.#ask({ ask: 'identify', cluster });
  }

  async #ask<T>(asked: Question): Promise<T> {
    const reply = await this.#invoke(asked);
    if ('refused' in reply) throw new Refusal('BadGateway', reply.refused);
    return reply.value as T;
  }
}
