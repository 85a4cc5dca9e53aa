import { runPass } from '../reconcile/pass.ts';
import type { Progress, Source } from '../reconcile/state.ts';
import type { JobState } from '../resources/binding.ts';
import { spaceKind, splitSpaceKey } from '../resources/space.ts';
import { Superseded } from '../store/bucket.ts';
import type { Turn } from '../store/leases.ts';
import type { Connector } from './connector.ts';
import { ALL_SOURCES, type Fleet, type Metric, planTask } from './fleet.ts';
import { RegistryState } from './space-state.ts';

/** In a long pass, how often the planner hears of the jobs that have finished so far. */
const REPORT_EVERY_MS = 2000;

/** A topic that only buys another turn. */
const SECOND_TRY = 'second-try';

const OUTCOMES: Partial<Record<JobState, Metric>> = {
  Succeeded: 'JobsSucceeded',
  Rejected: 'JobsRejected',
  Failed: 'JobsFailed',
};

function isNews(before: Progress | undefined, after: Progress): boolean {
  const facts = ['revision', 'goal', 'clusterUID', 'state', 'message'] as const;
  return facts.some((fact) => before?.[fact] !== after[fact]);
}

async function takeTurn(
  fleet: Fleet,
  connector: Connector,
  key: string,
  turn: Turn,
  hasTime: () => boolean,
): Promise<number | undefined> {
  const { store, timing, telemetry } = fleet;
  const { group, name } = splitSpaceKey(key);
  const stored = await store.resources.get(spaceKind, group, name, { includeRetired: true });
  if (!stored) return undefined;

  const news = new Set<string>(stored.due || turn.interrupted ? [ALL_SOURCES] : []);
  let reportedAt = Date.now();
  const report = async (): Promise<void> => {
    await store.leases.request(planTask(stored.resource), [...news]);
    news.clear();
    reportedAt = Date.now();
  };
  const saved = async (
    source: Source,
    before: Progress | undefined,
    after: Progress,
  ): Promise<void> => {
    if (!isNews(before, after)) return;
    news.add(source.uid);
    const outcome = after.goal !== 'None' && OUTCOMES[after.state];
    if (outcome) {
      telemetry.count(outcome);
      telemetry.info(`job ${after.state}`, {
        space: key,
        source: source.name,
        revision: after.revision,
      });
    }
    if (Date.now() - reportedAt > REPORT_EVERY_MS) await report();
  };
  const state = new RegistryState(fleet, stored.resource, {
    connect: (space) => connector.connect(space, turn.permit),
    saved,
  });

  try {
    // First, since a space that has come or gone changes what Ready means however long this takes.
    await report();
    const wakeAt = await runPass(state, { timing, recheck: turn.topics, hasTime });
    await report();
    if (stored.due) await store.resources.clearDue(stored);
    return wakeAt;
  } catch (error) {
    await report();
    // Someone retried a job or deleted a source meanwhile. Should it be more than that, such as a
    // revision missing from the bucket, it must not turn into a silent loop.
    if (error instanceof Superseded && !turn.topics.has(SECOND_TRY)) {
      await store.leases.request({ queue: 'apply', key }, [SECOND_TRY]);
      return undefined;
    }
    throw error;
  }
}

/** Does all that is due on one space, unless another worker is at it, who is then told to. */
export function applySpace(
  fleet: Fleet,
  connector: Connector,
  key: string,
  hasTime: () => boolean,
): Promise<void> {
  return fleet.store.leases.run({ queue: 'apply', key }, hasTime, (turn) =>
    takeTurn(fleet, connector, key, turn, hasTime),
  );
}
