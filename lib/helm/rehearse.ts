import pLimit from 'p-limit';
import { despiteContention } from '../kube/apply.ts';
import { addressOf } from '../kube/cluster.ts';
import { ApiError } from '../kube/errors.ts';
import { type Failure, failureFrom, rejected } from '../kube/failure.ts';
import { ownEntry } from '../kube/ownership.ts';
import { wouldChange } from '../kube/preview.ts';
import { isImmutableChange } from '../kube/recreate.ts';
import { CRD, isCustom } from '../kube/stages.ts';
import type { Wanted } from '../kube/wanted.ts';
import { parseJson } from '../resources/json.ts';
import {
  displayName,
  kindKey,
  type Manifest,
  type ObjectRef,
  objectKey,
} from '../resources/manifest.ts';
import { type ReleaseRecord, readRecord } from './history.ts';
import { HELM_MANAGER, KEEP, objectsOf } from './objects.ts';
import { commandFor, type Order, OVERHEAD_MS, runningRevision } from './order.ts';
import { redactorOf, runOn } from './run.ts';

export interface Change {
  action: 'create' | 'change' | 'delete';
  ref: ObjectRef;
}

export type Rehearsal =
  { changes: Change[]; objects: Wanted[]; before: Wanted[] } | { failure: Failure };

interface Scene {
  order: Order;
  objects: Wanted[];
  /** The chart may change what its custom resources are checked against. */
  bringsCRDs: boolean;
  /** A hook may clear the way, as by deleting what cannot be changed. */
  hooksFirst: boolean;
}

/** Only a refusal that the real run is sure to meet too. Any other may come of what a dry run lacks. */
function sureFailure(
  error: unknown,
  { ref }: Wanted,
  live: Manifest | undefined,
  scene: Scene,
): Failure | undefined {
  if (!(error instanceof ApiError)) throw error;
  const { order, objects, bringsCRDs, hooksFirst } = scene;
  const redact = redactorOf(order.values.secrets, [
    ...objects.map(({ body }) => body),
    ...(live ? [live] : []),
  ]);
  const failure = failureFrom(error, (message) => `${displayName(ref)}: ${redact(message)}`);
  const doubtful =
    (bringsCRDs && isCustom(ref)) ||
    (hooksFirst && isImmutableChange(error)) ||
    (live && !ownEntry(live.metadata, HELM_MANAGER)) ||
    error.message.includes('already allocated');
  return failure.reason === 'Invalid' && !doubtful ? failure : undefined;
}

async function tryOut(wanted: Wanted, scene: Scene): Promise<Change | Failure | undefined> {
  const { cluster } = scene.order;
  const { ref, body } = wanted;
  let live: Manifest | undefined;
  try {
    const resource = await cluster.discovery.find(ref);
    if (!resource) return { action: 'create', ref };
    const address = addressOf(resource, ref);
    const changes = await despiteContention(async () => {
      live = await cluster.read(address);
      return live
        ? wouldChange(cluster, address, wanted, live, HELM_MANAGER)
        : cluster.checkCreation(address, body).then(() => true);
    });
    if (!changes) return undefined;
  } catch (error) {
    const failure = sureFailure(error, wanted, live, scene);
    if (failure) return failure;
  }
  return { action: live ? 'change' : 'create', ref };
}

/**
 * Renders the chart, and has the cluster try each object that is new or different. Helm's own dry
 * run does only the first, and its real run stops halfway at an object that the cluster refuses.
 */
export async function rehearse(order: Order): Promise<Rehearsal> {
  const { cluster, release, chart, options, history, sparesExclusions } = order;
  const result = await runOn(order, {
    ...commandFor(order, ['--dry-run=server', '--output=json']),
    timeoutMs: OVERHEAD_MS,
  });
  if ('failure' in result) return result;

  const rules = sparesExclusions ? order.rules : { ...order.rules, driftExclusions: [] };
  const next = parseJson<ReleaseRecord>(result.output);
  const running = runningRevision(history);
  const objects = objectsOf(release, next.manifest, rules);
  const before = objectsOf(
    release,
    running && (await readRecord(cluster, running)).manifest,
    rules,
  );
  if (objects.length === 0 && before.length > 0 && !options.allowEmpty) {
    return {
      failure: rejected(
        'Empty',
        `the chart renders no objects, which would delete all ${before.length}; set helmOptions.allowEmpty if that is meant`,
      ),
    };
  }

  const scene = {
    order,
    objects,
    bringsCRDs: chart.hasCRDs || objects.some(({ ref }) => kindKey(ref) === CRD),
    hooksFirst:
      !options.disableHooks &&
      (next.hooks ?? []).some(({ events }) => events?.includes('pre-upgrade')),
  };
  const [known, staying] = [
    new Set(before.map(({ digest }) => digest)),
    new Set(objects.map(({ ref }) => objectKey(ref))),
  ];
  const outcomes = await pLimit(8).map(
    objects.filter(({ digest }) => !known.has(digest)),
    (wanted) => tryOut(wanted, scene),
  );
  const changes: Change[] = [];
  for (const outcome of outcomes) {
    if (outcome && 'class' in outcome) return { failure: outcome };
    if (outcome) changes.push(outcome);
  }
  const going = before.filter(
    ({ ref, body }) =>
      !staying.has(objectKey(ref)) && body.metadata.annotations?.[KEEP[0]] !== KEEP[1],
  );
  return {
    objects,
    before,
    changes: [...changes, ...going.map(({ ref }): Change => ({ action: 'delete', ref }))],
  };
}
