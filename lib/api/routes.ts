import { servedKinds } from '../resources/kinds.ts';
import { clip } from '../resources/limits.ts';
import { Refusal } from '../resources/refusal.ts';
import { accountRoutes } from './account-routes.ts';
import { auditRoute, whoAmIRoute } from './audit.ts';
import type { ApiRequest, Call, Route } from './call.ts';
import { discoveryRoutes } from './discovery.ts';
import { jobRoutes } from './job-routes.ts';
import { kindRoutes } from './kind-routes.ts';
import { onboardingRoutes } from './onboarding-routes.ts';
import { reportRoutes } from './report-routes.ts';
import { spaceRoutes } from './space-routes.ts';

export const routes: Route[] = [
  ...discoveryRoutes(),
  ...servedKinds.flatMap(kindRoutes),
  ...accountRoutes,
  ...spaceRoutes,
  ...onboardingRoutes,
  ...jobRoutes,
  ...reportRoutes,
  auditRoute,
  whoAmIRoute,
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
