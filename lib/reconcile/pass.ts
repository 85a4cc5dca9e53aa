import type { Cluster } from '../kube/cluster.ts';
import { Unreachable } from '../kube/errors.ts';
import { converge } from './converge.ts';
import { decide } from './decide.ts';
import { Job } from './job.ts';
import { afterAttempt, afterRunningOutOfTime, afterUnreachable, afterWaiting } from './outcome.ts';
import { LeaseLost, type SpaceFacts, type SpaceState, Superseded } from './state.ts';
import type { Timing } from './timing.ts';
import { Watcher } from './watcher.ts';

export interface PassOptions {
  timing: Timing;
  /** UIDs of sources that a drift check wants looked at. */
  recheck: ReadonlySet<string>;
  /** Whether the caller will run the pass again at once if it throws `Superseded`. */
  willRetry?: boolean;
  /** False once it is too late to start on another object. */
  hasTime(): boolean;
}

async function open(state: SpaceState, space: SpaceFacts, timing: Timing): Promise<Cluster> {
  if (space.phase === 'Pending')
    throw new Unreachable('SpacePending', 'the space has not been probed yet');
  if (space.phase === 'Inactive' || space.clusterUID === undefined) {
    throw new Unreachable(space.reason, `the space is ${space.phase}: ${space.message}`);
  }
  const cluster = await state.connect();
  try {
    if ((await cluster.uid(timing.contactTimeoutMs)) === space.clusterUID) return cluster;
    throw new Unreachable(
      'ClusterReplaced',
      'the cluster was replaced, and has not been probed since',
    );
  } catch (error) {
    cluster.close();
    throw error;
  }
}

async function giveUp(job: Job, obstacle: Unreachable, timing: Timing): Promise<void> {
  // A recheck that finds nothing out changes nothing: the next drift check asks again.
  if (job.kind === 'recheck') return;
  const after = obstacle.passing ? afterWaiting : afterUnreachable;
  await job.finish(after(job.progress, obstacle, timing, Date.now()));
}

/** Says in the status that the job is held up by Spaceport itself, if the registry will take that. */
async function admitFault(
  job: Job,
  error: unknown,
  { timing, willRetry }: PassOptions,
): Promise<void> {
  if (
    job.kind === 'recheck' ||
    error instanceof LeaseLost ||
    (error instanceof Superseded && willRetry)
  )
    return;
  const why = {
    reason: 'InternalError',
    message: "Spaceport failed, and will try again; its apply function's log has the cause",
  };
  // The first error is the one that gets thrown.
  await job.finish(afterWaiting(job.progress, why, timing, Date.now())).catch(() => {});
}

async function run(
  job: Job,
  cluster: Cluster,
  watcher: Watcher,
  options: PassOptions,
): Promise<void> {
  const { source, wanted, inventory = [] } = job;
  const { timing, hasTime } = options;
  const { finished, repaired } = await converge({
    cluster,
    source,
    wanted,
    inventory,
    watcher,
    timing,
    hasTime,
  });
  const progress = finished
    ? afterAttempt(job.progress, inventory, timing, Date.now())
    : afterRunningOutOfTime(job.progress, Date.now());
  await job.finish(progress, repaired);
}

/** Returns the errors that are Spaceport's own. One source's does not stop the others. */
async function runAll(
  jobs: Job[],
  state: SpaceState,
  watcher: Watcher,
  options: PassOptions,
): Promise<unknown[]> {
  const errors: unknown[] = [];
  const attempt = async (job: Job, step: Promise<void>): Promise<boolean> => {
    try {
      await step;
      return true;
    } catch (error) {
      errors.push(error);
      await admitFault(job, error, options);
      return false;
    }
  };

  let cluster: Cluster;
  try {
    cluster = await open(state, (await watcher.view()).space, options.timing);
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    for (const job of jobs) await attempt(job, giveUp(job, error, options.timing));
    return errors;
  }

  try {
    const prepared: Job[] = [];
    for (const job of jobs) if (await attempt(job, job.prepare())) prepared.push(job);
    // A deletion marks its source and then reads bindings. Having written the bindings, read the
    // sources, and one of the two is sure to see the other.
    await watcher.reread();

    let lost: Unreachable | undefined;
    for (const job of prepared) {
      const step = async (): Promise<void> => {
        try {
          if (!lost) return await run(job, cluster, watcher, options);
        } catch (error) {
          if (!(error instanceof Unreachable)) throw error;
          lost = error;
        }
        await giveUp(job, lost, options.timing);
      };
      await attempt(job, step());
    }
    return errors;
  } finally {
    cluster.close();
  }
}

/**
 * Does all that is due on one space, over one connection. Returns when the next pass is due, if
 * ever. The caller makes sure that no other pass is working on the same space.
 */
export async function runPass(
  state: SpaceState,
  options: PassOptions,
): Promise<number | undefined> {
  const watcher = new Watcher(state);
  const { space, sources } = await watcher.view();
  const recorded = await state.progress(sources);
  const jobs: Job[] = [];
  const wakeTimes: number[] = [];

  for (const source of sources) {
    const progress = recorded.get(source.uid);
    const now = Date.now();
    const decision = decide({
      source,
      space,
      progress,
      recheck: options.recheck.has(source.uid),
      now,
    });
    if (decision.kind === 'wait') {
      wakeTimes.push(decision.until);
    } else if (decision.kind === 'release') {
      // The inventory stays, so that being selected again prunes what was removed meanwhile.
      if (progress) await state.save(source, { ...progress, goal: 'None', updatedAt: now });
    } else if (decision.kind !== 'done') {
      jobs.push(new Job(state, source, space, decision.kind, progress));
    }
  }

  // A job that has used up one invocation already goes after the others.
  jobs.sort((a, b) => Number(a.progress.resume ?? 0) - Number(b.progress.resume ?? 0));
  const errors = jobs.length > 0 ? await runAll(jobs, state, watcher, options) : [];
  if (errors.length > 0) throw errors[0];

  for (const { progress } of jobs) {
    if (progress.state === 'Queued') wakeTimes.push(Date.now());
    else if (progress.nextAttemptAt !== undefined) wakeTimes.push(progress.nextAttemptAt);
  }
  return wakeTimes.length > 0 ? Math.min(...wakeTimes) : undefined;
}
