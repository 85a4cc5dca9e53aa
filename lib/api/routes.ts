import type { Kind } from '../resources/kind.ts';
import { collectionRoute, kinds, resourcePath } from '../resources/kinds.ts';
import { clip } from '../resources/limits.ts';
import { Refusal } from '../resources/refusal.ts';
import { accountRoutes } from './account-routes.ts';
import { type ApiRequest, type Call, flag, type Route } from './call.ts';
import { discoveryRoutes } from './discovery.ts';
import { jobRoutes } from './job-routes.ts';
import { getObject, listObjects } from './read.ts';
import { spaceRoutes } from './space-routes.ts';
import { createObject, deleteObject, patchObject, replaceObject } from './verbs.ts';
import { watchObjects } from './watch.ts';

function kindRoutes(kind: Kind): Route[] {
  const collection = collectionRoute(kind);
  const object = `${collection}/{name}`;
  const list: Route['handle'] = (call) =>
    (flag(call.request.query, 'watch') ? watchObjects : listObjects)(kind, call);
  const reads: Route[] = [
    { method: 'GET', path: collection, handle: list },
    { method: 'GET', path: object, handle: (call) => getObject(kind, call) },
  ];
  if (kind.namespaced) reads.push({ method: 'GET', path: resourcePath(kind), handle: list });
  if (kind.readOnly) return reads;
  return [
    ...reads,
    { method: 'POST', path: collection, handle: (call) => createObject(kind, call) },
    { method: 'PUT', path: object, handle: (call) => replaceObject(kind, call) },
    { method: 'PATCH', path: object, handle: (call) => patchObject(kind, call) },
    { method: 'DELETE', path: object, handle: (call) => deleteObject(kind, call) },
  ];
}

export const routes: Route[] = [
  ...discoveryRoutes(),
  ...kinds.flatMap(kindRoutes),
  ...accountRoutes,
  ...spaceRoutes,
  ...jobRoutes,
];

const patterns = routes.map((route) => ({
  route,
  pattern: new RegExp(
    `^${route.path.replaceAll('.', '\\.').replace(/\{(\w+)\}/g, '(?<$1>[^/]+)')}/?$`,
  ),
}));

export function findRoute({ method, path }: ApiRequest): { route: Route; params: Call['params'] } {
  const matches = patterns.filter(({ pattern }) => pattern.test(path));
  const match = matches.find(({ route }) => route.method === method);
  if (match) return { route: match.route, params: { ...match.pattern.exec(path)?.groups } };
  if (matches.length === 0)
    throw new Refusal('NotFound', `Spaceport serves nothing at ${clip(path, 200)}`);
  const allowed = matches.map(({ route }) => route.method).join(', ');
  throw new Refusal('MethodNotAllowed', `${method} is not allowed here, only ${allowed}`);
}
