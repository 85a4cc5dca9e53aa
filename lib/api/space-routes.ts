import * as z from 'zod';
import { claimOrRival, ownerOfIdentity } from '../fleet/identity.ts';
import { grantFor } from '../fleet/registration.ts';
import { sameJson } from '../resources/json.ts';
import { apiVersionOf } from '../resources/manifest.ts';
import { DEFAULT_GROUP, labels, plainName } from '../resources/meta.ts';
import { Refusal } from '../resources/refusal.ts';
import { clusterRef, type Space, spaceKind } from '../resources/space.ts';
import { checked, readBody } from './body.ts';
import { type ApiReply, type Call, flag, type Route } from './call.ts';
import { resumeAfter, takePage } from './paging.ts';
import { present } from './rows.ts';
import { notFound } from './validate.ts';
import { createFrom, deleteObject } from './verbs.ts';

const promotion = clusterRef.extend({
  name: plainName.optional(),
  group: plainName.optional(),
  labels: labels.optional(),
  retryOnRecovery: z.boolean().optional(),
});
type Promotion = z.infer<typeof promotion>;

const address = z.object({ group: plainName.optional(), name: plainName.optional() });

function addressIn({ request, params }: Call): z.infer<typeof address> {
  return checked(address, { group: request.query.get('group') ?? undefined, name: params.name });
}

/** Cloud names may have capitals and underscores, and be longer than a space's. */
function nameAfter(clusterName: string): string {
  return clusterName.toLowerCase().replaceAll('_', '-').slice(0, 63).replace(/-+$/, '');
}

/** The space that an earlier, or simultaneous, request for the same thing has made. */
async function alreadyPromoted(
  { fleet }: Call,
  wish: Promotion,
  cloudID: string,
): Promise<Space | undefined> {
  const { accountID, region, clusterName, group, name } = wish;
  const named = await fleet.store.resources.get(
    spaceKind,
    group ?? DEFAULT_GROUP,
    name ?? nameAfter(clusterName),
  );
  const space = (await ownerOfIdentity(fleet.store, cloudID)) ?? named?.resource;
  if (!space || !sameJson(space.spec.cluster, { accountID, region, clusterName })) return undefined;
  if ((name ?? space.metadata.name) !== space.metadata.name) return undefined;
  if ((group ?? space.metadata.namespace) !== space.metadata.namespace) return undefined;
  return (await claimOrRival(fleet.store, space, cloudID)) ? undefined : space;
}

async function promote(call: Call): Promise<ApiReply> {
  const wish = checked(promotion, readBody(call.request));
  const { name, group = DEFAULT_GROUP, labels: given, retryOnRecovery, ...cluster } = wish;
  const { cloudID } = await grantFor(call.fleet, cluster);
  const object = {
    apiVersion: apiVersionOf(spaceKind),
    kind: spaceKind.kind,
    metadata: { name: name ?? nameAfter(cluster.clusterName), labels: given },
    spec: { cluster, retryOnRecovery },
  };
  try {
    const { resource } = await createFrom(
      spaceKind,
      { ...call, params: { namespace: group } },
      object,
    );
    return { status: 201, body: resource };
  } catch (error) {
    const existing =
      error instanceof Refusal &&
      error.code === 409 &&
      (await alreadyPromoted(call, wish, cloudID));
    if (existing) return { body: present(spaceKind, existing) };
    throw error;
  }
}

async function listSpaces(call: Call): Promise<ApiReply> {
  const { query } = call.request;
  const scope = {
    namespace: addressIn(call).group,
    after: resumeAfter(query),
    includeRetired: flag(query, 'deregistered'),
  };
  const spaces = call.fleet.store.resources.scan(spaceKind, scope);
  const { items, next } = await takePage(spaces, query, ({ resource }) =>
    present(spaceKind, resource),
  );
  return { body: { items, metadata: { continue: next } } };
}

async function getSpace(call: Call): Promise<ApiReply> {
  const { group = DEFAULT_GROUP, name = '' } = addressIn(call);
  const stored = await call.fleet.store.resources.get(spaceKind, group, name, {
    includeRetired: true,
  });
  if (!stored) throw notFound(spaceKind, name);
  return { body: present(spaceKind, stored.resource) };
}

function deregister(call: Call): Promise<ApiReply> {
  const { group = DEFAULT_GROUP, name } = addressIn(call);
  return deleteObject(spaceKind, { ...call, params: { namespace: group, name } });
}

export const spaceRoutes: Route[] = [
  { method: 'GET', path: '/spaces', handle: listSpaces },
  { method: 'POST', path: '/spaces', handle: promote },
  { method: 'GET', path: '/spaces/{name}', handle: getSpace },
  { method: 'DELETE', path: '/spaces/{name}', handle: deregister },
];
