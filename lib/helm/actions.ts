import pLimit from 'p-limit';
import { applyObject } from '../kube/apply.ts';
import { addressOf } from '../kube/cluster.ts';
import { withLiveValues } from '../kube/exclusions.ts';
import type { Failure } from '../kube/failure.ts';
import { distributionOwner } from '../kube/owner.ts';
import { CRD, NAMESPACE } from '../kube/stages.ts';
import { ensureNamespace } from '../kube/wanted.ts';
import { MANAGED_BY_LABEL } from '../resources/distribution.ts';
import { excludedPaths } from '../resources/drift-rules.ts';
import { kindKey, type ObjectRef, refOf } from '../resources/manifest.ts';
import type { HelmOptions } from '../resources/service-spec.ts';
import { applyCrds } from './crds.ts';
import type { Revision } from './history.ts';
import { releaseOwner } from './objects.ts';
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

/**
 * Helm deletes by name, whoever has the object now and whatever it holds. These are kept from it, and
 * left to pruning and its guards.
 */
async function needingCare({ cluster, release }: Site, going: ObjectRef[]): Promise<ObjectRef[]> {
  const owner = releaseOwner(release);
  const doubtful = await pLimit(8).map(going, async (ref) => {
    if ([CRD, NAMESPACE].includes(kindKey(ref))) return true;
    const resource = await cluster.discovery.findAtAnyVersion(ref);
    const live = resource && (await cluster.readMetadata(addressOf(resource, ref)));
    return live && (owner.disowns(live) || live.labels?.[MANAGED_BY_LABEL]);
  });
  return going.filter((_, index) => doubtful[index]);
}

/**
 * All that comes before Helm's real run. What fails here leaves the release as it was. Returns the
 * objects that the upgrade drops, and that Helm should not be the one to delete.
 */
export async function clearTheWay(order: Order): Promise<Failure | ObjectRef[]> {
  const { cluster, release, chart, history } = order;
  const running = runningRevision(history);
  if (!running) return (await createNamespace(order)) ?? (await applyCrds(order)) ?? [];

  await dropUnserved(cluster, release, running.metadata.name);
  let rehearsal = await rehearse(order);
  const lacksCrds =
    chart.hasCRDs && 'failure' in rehearsal && rehearsal.failure.reason === KIND_MISSING;
  const failure = (lacksCrds || 'changes' in rehearsal) && (await applyCrds(order));
  if (failure) return failure;
  if (lacksCrds) rehearsal = await rehearse(order);
  if ('failure' in rehearsal) return rehearsal.failure;
  return needingCare(
    order,
    rehearsal.changes.filter(({ action }) => action === 'delete').map(({ ref }) => ref),
  );
}

/** Installs or upgrades. It waits for hooks, as it must, but not for workloads. */
export async function deploy(order: Order, labels: string): Promise<Failure | undefined> {
  const amend = order.sparesExclusions ? sparingExclusions(order) : undefined;
  const result = await runOn(order, { ...commandFor(order, [`--labels=${labels}`]), amend });
  return 'failure' in result ? result.failure : undefined;
}

/** The caller prunes what is left of `objects`. */
export async function uninstall(
  site: Site,
  latest: Revision,
  objects: ObjectRef[],
  options: HelmOptions,
): Promise<Failure | undefined> {
  await dropUnserved(
    site.cluster,
    site.release,
    latest.metadata.name,
    await needingCare(site, objects),
  );
  const result = await runOn(site, {
    args: ['uninstall', site.release.name, '--ignore-not-found', ...hookFlags(options)],
    secrets: [],
    timeoutMs: hookTimeMs(options) + OVERHEAD_MS,
  });
  return 'failure' in result ? result.failure : undefined;
}
