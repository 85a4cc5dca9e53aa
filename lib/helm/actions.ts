import { applyObject } from '../kube/apply.ts';
import { addressOf } from '../kube/cluster.ts';
import { withLiveValues } from '../kube/exclusions.ts';
import type { Failure } from '../kube/failure.ts';
import { distributionOwner } from '../kube/owner.ts';
import { CRD, NAMESPACE } from '../kube/stages.ts';
import { ensureNamespace } from '../kube/wanted.ts';
import { excludedPaths } from '../resources/drift-rules.ts';
import { kindKey, refOf } from '../resources/manifest.ts';
import type { HelmOptions } from '../resources/service-spec.ts';
import { applyCrds } from './crds.ts';
import type { Revision } from './history.ts';
import {
  commandFor,
  hookFlags,
  hookTimeMs,
  type Order,
  OVERHEAD_MS,
  runningRevision,
} from './order.ts';
import { dropUnserved } from './recover.ts';
import { rehearse } from './rehearse.ts';
import type { Amend } from './relay.ts';
import { KIND_MISSING, runOn, type Site } from './run.ts';

const NAMESPACES = { group: '', version: 'v1', plural: 'namespaces', namespaced: false };

async function createNamespace({ cluster, release }: Site): Promise<Failure | undefined> {
  const wanted = ensureNamespace(release.namespace);
  const request = {
    address: addressOf(NAMESPACES, wanted.ref),
    wanted,
    owner: distributionOwner(''),
    appliedBefore: false,
  };
  const outcome = await applyObject(cluster, request);
  return 'failure' in outcome
    ? { ...outcome.failure, message: `Namespace/${release.namespace}: ${outcome.failure.message}` }
    : undefined;
}

/** Helm forces every field of the chart, so excluded ones are swapped on their way to the cluster. */
function sparingExclusions({ cluster, rules }: Order): Amend {
  return async (object) => {
    const ref = refOf(object);
    const paths = excludedPaths(rules.driftExclusions, ref, object);
    const resource = paths.length > 0 && (await cluster.discovery.find(ref));
    const live = resource && (await cluster.read(addressOf(resource, ref)));
    return live ? withLiveValues(object, live, paths) : undefined;
  };
}

/** All that comes before Helm's real run. What fails here leaves the release as it was. */
export async function clearTheWay(order: Order): Promise<Failure | undefined> {
  const { cluster, chart, history } = order;
  const running = runningRevision(history);
  if (!running) return (await createNamespace(order)) ?? applyCrds(order);

  await dropUnserved(cluster, running);
  const rehearsal = await rehearse(order);
  if (!('failure' in rehearsal)) return applyCrds(order);
  if (!chart.hasCRDs || rehearsal.failure.reason !== KIND_MISSING) return rehearsal.failure;
  const again = (await applyCrds(order)) ?? (await rehearse(order));
  if ('class' in again) return again;
  return 'failure' in again ? again.failure : undefined;
}

/** Installs or upgrades. It waits for hooks, as it must, but not for workloads. */
export async function deploy(order: Order, labels: string): Promise<Failure | undefined> {
  const amend = order.sparesExclusions ? sparingExclusions(order) : undefined;
  const result = await runOn(order, { ...commandFor(order, [`--labels=${labels}`]), amend });
  return 'failure' in result ? result.failure : undefined;
}

/** Leaves CRDs and namespaces to the caller, since Helm would delete them with all that they hold. */
export async function uninstall(
  site: Site,
  latest: Revision,
  options: HelmOptions,
): Promise<Failure | undefined> {
  await dropUnserved(site.cluster, latest, (ref) => [CRD, NAMESPACE].includes(kindKey(ref)));
  const result = await runOn(site, {
    args: ['uninstall', site.release.name, '--ignore-not-found', ...hookFlags(options)],
    secrets: [],
    timeoutMs: hookTimeMs(options) + OVERHEAD_MS,
  });
  return 'failure' in result ? result.failure : undefined;
}
