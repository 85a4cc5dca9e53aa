import pLimit from 'p-limit';
import { applyObject, despiteContention } from '../kube/apply.ts';
import { type Address, addressOf } from '../kube/cluster.ts';
import { withLiveValues } from '../kube/exclusions.ts';
import type { Failure } from '../kube/failure.ts';
import { rejected } from '../kube/failure.ts';
import { distributionOwner } from '../kube/owner.ts';
import { CRD, NAMESPACE } from '../kube/stages.ts';
import { takeOver } from '../kube/takeover.ts';
import type { Wanted } from '../kube/wanted.ts';
import { ensureNamespace } from '../kube/wanted.ts';
import { MANAGED_BY_LABEL } from '../resources/distribution.ts';
import { excludedPaths } from '../resources/drift-rules.ts';
import { displayName, kindKey, type ObjectRef, refOf } from '../resources/manifest.ts';
import type { ObjectMeta } from '../resources/meta.ts';
import { describeMassDeletion, isMassDeletion } from '../resources/rollout/brake.ts';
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
import { type Change, rehearse } from './rehearse.ts';
import type { Amend } from './relay.ts';
import { KIND_MISSING, runOn, type Site } from './run.ts';

const NAMESPACES = { group: '', version: 'v1', plural: 'namespaces', namespaced: false };

export async function createNamespace({ cluster, release }: Site): Promise<Failure | undefined> {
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
export async function needingCare(
  { cluster, release }: Site,
  going: ObjectRef[],
): Promise<ObjectRef[]> {
  const owner = releaseOwner(release);
  const doubtful = await pLimit(8).map(going, async (ref) => {
    if ([CRD, NAMESPACE].includes(kindKey(ref))) return true;
    const resource = await cluster.discovery.findAtAnyVersion(ref);
    const live = resource && (await cluster.readMetadata(addressOf(resource, ref)));
    return live && (owner.disowns(live) || live.labels?.[MANAGED_BY_LABEL]);
  });
  return going.filter((_, index) => doubtful[index]);
}

/** Takes over the objects that exist already, as from a chart that was rendered with no release. */
export async function adoptObjects(order: Order, objects: Wanted[]): Promise<Failure | undefined> {
  const { cluster, release, mayAdopt, history } = order;
  const owner = releaseOwner(release);
  const find = async ({
    ref,
  }: Wanted): Promise<{ address: Address; live: ObjectMeta } | undefined> => {
    const resource = await cluster.discovery.find(ref);
    const live = resource && (await cluster.readMetadata(addressOf(resource, ref)));
    return live && { address: addressOf(resource, ref), live };
  };
  // All or none, since Helm would take the rest by force.
  for (const wanted of objects) {
    const { live } = (await find(wanted)) ?? {};
    if (live && owner.disowns(live) && !mayAdopt?.(live))
      return rejected('ObjectExists', `${displayName(wanted.ref)} belongs to another source`);
  }
  await pLimit(8).map(objects, (wanted) =>
    despiteContention(async () => {
      const found = await find(wanted);
      if (!found) return;
      await takeOver(cluster, found.address, found.live, owner);
      // It is running already, and install hooks would make its passwords and its schema anew.
      if (!runningRevision(history)) order.options = { ...order.options, disableHooks: true };
    }),
  );
  return undefined;
}

export function goingIn({ changes }: { changes: Change[] }): ObjectRef[] {
  return changes.filter(({ action }) => action === 'delete').map(({ ref }) => ref);
}

export function brakeOn(
  { unbraked }: Order,
  rehearsal: { changes: Change[]; before: Wanted[] },
): Failure | undefined {
  const [going, { length }] = [goingIn(rehearsal), rehearsal.before];
  if (unbraked || !isMassDeletion(going.length, length)) return undefined;
  return rejected(
    'AwaitingApproval',
    `the upgrade is held, since ${describeMassDeletion(going.map(displayName), length)}`,
  );
}

/**
 * All that comes before Helm's real run. What fails here leaves the release as it was. Returns the
 * objects that the upgrade drops, and that Helm should not be the one to delete.
 */
export async function clearTheWay(order: Order): Promise<Failure | ObjectRef[]> {
  const { cluster, release, chart, history } = order;
  const running = runningRevision(history);
  if (!running) {
    const failure = (await createNamespace(order)) ?? (await applyCrds(order));
    if (failure || !order.mayAdopt) return failure ?? [];
  } else {
    await dropUnserved(cluster, release, running.metadata.name);
  }

  let rehearsal = await rehearse(order);
  const lacksCrds =
    chart.hasCRDs && 'failure' in rehearsal && rehearsal.failure.reason === KIND_MISSING;
  const held = 'changes' in rehearsal && brakeOn(order, rehearsal);
  const failure =
    held || (running && (lacksCrds || 'changes' in rehearsal) && (await applyCrds(order)));
  if (failure) return failure;
  if (lacksCrds) rehearsal = await rehearse(order);
  if ('failure' in rehearsal) return rehearsal.failure;
  return (
    brakeOn(order, rehearsal) ??
    (order.mayAdopt && (await adoptObjects(order, rehearsal.objects))) ??
    needingCare(order, goingIn(rehearsal))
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
