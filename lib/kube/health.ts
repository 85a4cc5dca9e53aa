import pLimit from 'p-limit';
import { isObject, valueAt } from '../resources/json.ts';
import { kindKey, type Manifest, refOf } from '../resources/manifest.ts';
import { addressOf, type Cluster } from './cluster.ts';
import { type Failure, failureFrom, waiting } from './failure.ts';
import type { Entry } from './inventory.ts';
import { CRD } from './stages.ts';

type Check = (object: Manifest) => string | undefined;

const count = (object: Manifest, field: string): number =>
  Number(valueAt(object, 'status', field) ?? 0);
const replicasOf = (object: Manifest): number => Number(valueAt(object, 'spec', 'replicas') ?? 1);
const updatesByHand = (object: Manifest): boolean =>
  valueAt(object, 'spec', 'updateStrategy', 'type') === 'OnDelete';

function conditionOf(object: Manifest, type: string): Record<string, unknown> | undefined {
  const conditions = valueAt(object, 'status', 'conditions');
  return (Array.isArray(conditions) ? conditions : [])
    .filter(isObject)
    .find((condition) => condition.type === type);
}

function short(have: number, need: number, what: string): string | undefined {
  return have < need ? `${have} of ${need} Pods are ${what}` : undefined;
}

function workload(check: Check): Check {
  return (object) =>
    count(object, 'observedGeneration') < (object.metadata.generation ?? 0)
      ? 'its controller has not seen the change yet'
      : check(object);
}

const deployment: Check = (object) => {
  if (valueAt(object, 'spec', 'paused')) return undefined;
  const progressing = conditionOf(object, 'Progressing');
  if (progressing?.reason === 'ProgressDeadlineExceeded') return String(progressing.message);
  const [replicas, updated] = [replicasOf(object), count(object, 'updatedReplicas')];
  return (
    short(updated, replicas, 'updated') ??
    (count(object, 'replicas') > updated
      ? 'its new Pods have not replaced the old ones yet'
      : undefined) ??
    short(count(object, 'availableReplicas'), replicas, 'available')
  );
};

const statefulSet: Check = (object) => {
  const replicas = replicasOf(object);
  const held = updatesByHand(object)
    ? replicas
    : Number(valueAt(object, 'spec', 'updateStrategy', 'rollingUpdate', 'partition') ?? 0);
  return (
    short(count(object, 'updatedReplicas'), replicas - held, 'updated') ??
    short(count(object, 'readyReplicas'), replicas, 'ready')
  );
};

const daemonSet: Check = (object) => {
  const desired = count(object, 'desiredNumberScheduled');
  return (
    short(
      count(object, 'updatedNumberScheduled'),
      updatesByHand(object) ? 0 : desired,
      'updated',
    ) ?? short(count(object, 'numberAvailable'), desired, 'available')
  );
};

const CHECKS = new Map<string, Check>([
  ['apps/Deployment', workload(deployment)],
  ['apps/StatefulSet', workload(statefulSet)],
  ['apps/DaemonSet', workload(daemonSet)],
  [
    CRD,
    (object) =>
      conditionOf(object, 'Established')?.status === 'True'
        ? undefined
        : 'it is not established yet',
  ],
]);

export function whyNotReady(object: Manifest): string | undefined {
  return CHECKS.get(kindKey(refOf(object)))?.(object);
}

/** One look, and no waiting: the job comes back. */
export async function unreadyWorkloads(
  cluster: Cluster,
  inventory: Entry[],
): Promise<[Entry, Failure][]> {
  const awaited = inventory.filter((entry) => !entry.dropped && CHECKS.has(kindKey(entry)));
  const found = await pLimit(8).map(awaited, async (entry): Promise<[Entry, Failure][]> => {
    try {
      const live = entry.applied && (await cluster.read(addressOf(entry.applied.resource, entry)));
      const why = live ? whyNotReady(live) : 'it does not exist';
      return why ? [[entry, waiting('NotReady', why)]] : [];
    } catch (error) {
      return [[entry, failureFrom(error, (message) => message)]];
    }
  });
  return found.flat();
}
