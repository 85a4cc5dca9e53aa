import { ownerOfIdentity } from '../fleet/identity.ts';
import { accountNamed, grantAccess } from '../fleet/registration.ts';
import { cloudAccountKind } from '../resources/cloud-account.ts';
import { plainName, uidOf } from '../resources/meta.ts';
import { type ClusterRef, clusterRef, spaceKey } from '../resources/space.ts';
import type { Grant } from '../store/grants.ts';
import { checked } from './body.ts';
import type { ApiReply, Call, Route } from './call.ts';
import { getObject, listObjects } from './read.ts';

const ACCESS = '/cloud-accounts/{accountID}/clusters/{region}/{clusterName}/access';

function showGrant({ cluster, ...rest }: Grant): object {
  return { ...cluster, ...rest };
}

async function listClusters({ fleet, inspector, params }: Call): Promise<ApiReply> {
  const account = await accountNamed(fleet, checked(plainName, params.accountID));
  const [{ clusters, incomplete }, grants] = await Promise.all([
    inspector.discover(account.metadata.name),
    fleet.store.grants.list(uidOf(account)),
  ]);
  const items = await Promise.all(
    clusters.map(async (found) => {
      const grant = grants.find(
        ({ cluster }) => cluster.region === found.region && cluster.clusterName === found.name,
      );
      const space = grant && (await ownerOfIdentity(fleet.store, grant.cloudID));
      return { ...found, granted: grant !== undefined, space: space && spaceKey(space) };
    }),
  );
  return { body: { items, incomplete } };
}

function clusterOf({ params }: Call): ClusterRef {
  return checked(clusterRef, params);
}

async function putAccess(call: Call): Promise<ApiReply> {
  const { grant, created } = await grantAccess(
    call.fleet,
    call.inspector,
    clusterOf(call),
    call.caller,
  );
  return { status: created ? 201 : 200, body: showGrant(grant) };
}

async function deleteAccess(call: Call): Promise<ApiReply> {
  const cluster = clusterOf(call);
  await call.fleet.store.grants.remove(
    uidOf(await accountNamed(call.fleet, cluster.accountID)),
    cluster,
  );
  return { body: { ...cluster, granted: false } };
}

export const accountRoutes: Route[] = [
  { method: 'GET', path: '/cloud-accounts', handle: (call) => listObjects(cloudAccountKind, call) },
  {
    method: 'GET',
    path: '/cloud-accounts/{name}',
    handle: (call) => getObject(cloudAccountKind, call),
  },
  { method: 'GET', path: '/cloud-accounts/{accountID}/clusters', handle: listClusters },
  { method: 'PUT', path: ACCESS, handle: putAccess },
  { method: 'DELETE', path: ACCESS, handle: deleteAccess },
];
