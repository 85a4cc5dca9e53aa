import pLimit from 'p-limit';
import { environmentKind } from '../resources/environment.ts';
import { sameJson } from '../resources/json.ts';
import { groupOf, readyOf, uidOf } from '../resources/meta.ts';
import type { SourceStatus } from '../resources/source-status.ts';
import { type Space, spaceKey, spaceKind } from '../resources/space.ts';
import type { Turn } from '../store/leases.ts';
import { type Deployment, readDeployments } from './deployment.ts';
import { recordEnvironment } from './environments.ts';
import { ALL_SOURCES, type Fleet, planTask } from './fleet.ts';
import { tellOwner } from './owners.ts';
import { isEnabled, listSources, type StoredSource, subjectOf } from './sources.ts';
import { summarize } from './summary.ts';

/** After this many ticks, a space that has not taken up a revision is presumed not to have heard. */
const REWAKE_TICKS = 2;

interface SourcePlan {
  origin: StoredSource;
  /** Absent once a deletion is complete. */
  status?: SourceStatus;
  wake: string[];
  /** Every space has taken up the current goal, and its own lease sees to the rest. */
  settled: boolean;
}

function planSource(
  origin: StoredSource,
  deployments: Deployment[],
  spaces: ReadonlyMap<string, Space>,
  tickMs: number,
  now: number,
): SourcePlan {
  const { metadata, status: previous } = origin.resource;
  if (
    metadata.deletionTimestamp &&
    deployments.every(({ progress }) => progress?.state === 'Succeeded')
  ) {
    return { origin, wake: [], settled: true };
  }
  const status = summarize(origin, deployments, spaces, now);
  const behind = deployments
    .filter(({ progress }) => !progress)
    .map(({ space }) => spaceKey(space));
  if (behind.length === 0) return { origin, status, wake: [], settled: true };

  const woken = [
    metadata.generation,
    metadata.deletionTimestamp,
    origin.environment?.spec.space,
  ].join(' ');
  const recent =
    previous?.internal?.woken === woken && now - previous.internal.wokenAt < REWAKE_TICKS * tickMs;
  const internal = recent ? previous.internal : { woken, wokenAt: now };
  return { origin, status: { ...status, internal }, wake: recent ? [] : behind, settled: false };
}

/** A write that loses here lost to an edit, which has marked the source due again. */
async function record(fleet: Fleet, { origin, status, settled }: SourcePlan): Promise<void> {
  const { store } = fleet;
  const { resource } = origin;
  if (!status) {
    // On record first, so that what the source leaves in the store is purged even after a crash.
    await store.leases.request(planTask(resource), [uidOf(resource)]);
    // What came from a topic leaves its version behind, as a tombstone.
    await (resource.spec.received
      ? store.resources.setStatus(origin, resource.status, { retire: true, due: false })
      : store.resources.remove(origin));
  } else if (!sameJson(status, resource.status) || origin.due === settled) {
    const written = await store.resources.setStatus(origin, status, {
      due: !settled && planTask(resource),
    });
    const [before, after] = [readyOf(resource.status), readyOf(status)];
    const arrived =
      before?.status !== 'True' || before.observedGeneration !== status.observedGeneration;
    if (written && arrived && after?.reason === 'Provisioned') {
      const { generation } = subjectOf(resource).metadata;
      const message = `generation ${generation} is applied on ${status.provisioned}/${status.selected} spaces`;
      await store.resources.announce(
        subjectOf(resource),
        { type: 'Normal', reason: 'Provisioned', message },
        groupOf(resource),
      );
    }
  }
  await tellOwner(fleet, resource);
}

async function takeTurn(
  fleet: Fleet,
  group: string,
  { topics, interrupted }: Turn,
): Promise<undefined> {
  const { store, timing } = fleet;
  // Read before the sources, so that no mark is cleared for a change that they do not reflect.
  const environments = await store.resources.list(environmentKind, { namespace: group });
  // A turn that was cut short may have written a bundle's status, and not its owner's.
  const everything =
    interrupted || topics.has(ALL_SOURCES) || environments.some((environment) => environment.due);
  const sources = await listSources(fleet, group, environments);
  const present = new Set(sources.map(({ resource }) => uidOf(resource)));
  for (const topic of topics)
    if (topic !== ALL_SOURCES && !present.has(topic)) await store.purge(topic);

  const due = sources.filter(
    ({ due: marked, resource }) => marked || everything || topics.has(uidOf(resource)),
  );
  // A source whose feature is off keeps its last status and its mark, but can still be deleted.
  const active = due.filter(
    ({ resource }) => isEnabled(fleet, resource) || resource.metadata.deletionTimestamp,
  );
  if (active.length === 0 && !(everything && environments.length > 0)) return;

  const spaces: Space[] = (await store.resources.list(spaceKind, { namespace: group })).map(
    ({ resource }) => resource,
  );
  const byName = new Map(spaces.map((space) => [space.metadata.name, space]));
  const plans = await pLimit(8).map(active, async (origin) =>
    planSource(
      origin,
      await readDeployments(fleet, origin, spaces),
      byName,
      timing.tickMs,
      Date.now(),
    ),
  );
  const keys = new Set(plans.flatMap(({ wake }) => wake));
  await store.queues.wake([...keys].map((key) => ({ queue: 'apply', key })));
  await pLimit(8).map(plans, (plan) => record(fleet, plan));
  await pLimit(8).map(environments, (environment) =>
    recordEnvironment(fleet, environment, byName.has(environment.resource.spec.space)),
  );
}

/** Wakes the spaces that are behind, sums bindings into status, and finishes deletions. */
export function planGroup(fleet: Fleet, group: string, hasTime: () => boolean): Promise<void> {
  return fleet.store.leases.run({ queue: 'plan', key: group }, hasTime, (turn) =>
    takeTurn(fleet, group, turn),
  );
}
