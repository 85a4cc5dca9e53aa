import { uninstall } from '../../helm/actions.ts';
import { handOver, type Revision, readHistory } from '../../helm/history.ts';
import { releaseOwner } from '../../helm/objects.ts';
import { runningRevision } from '../../helm/order.ts';
import { straysOf } from '../../helm/recover.ts';
import { type Failure, waiting } from '../../kube/failure.ts';
import { prune } from '../../kube/prune.ts';
import { prunePlan } from '../context.ts';
import { holds, isInstalled, lockOn, setbackAfter } from './judge.ts';
import { heirTo } from './rivals.ts';
import { OutOfTime, reserveTime, siteOf, type Turn } from './turn.ts';
import { firstFailure, keptAmong } from './watch.ts';

export type RemovalTurn = Omit<Turn, 'services'>;

/** Leaves in the entry all that the release may have had, for pruning what Helm does not delete. */
async function finishUninstall(
  turn: RemovalTurn,
  history: Revision[],
): Promise<Failure | undefined> {
  const { context, entry } = turn;
  const { cluster, timing } = context;
  const { release } = entry;
  const [latest] = history;
  if (!latest) return undefined;
  if (release.setback && (release.setback.retryAt ?? Number.POSITIVE_INFINITY) > Date.now())
    return release.setback.failure;

  const since = runningRevision(history)?.number ?? 0;
  release.objects = await straysOf(
    cluster,
    entry,
    history.filter(({ number }) => number >= since),
    release.objects,
  );
  release.deployed = undefined;
  release.uninstalling = true;
  await turn.checkpoint();
  await reserveTime(turn);
  const failure = await uninstall(siteOf(turn), latest, release.objects, release.options);
  // Each try runs the chart's hooks again.
  release.setback =
    failure &&
    setbackAfter(
      release.setback,
      { ...failure, message: `cannot uninstall it: ${failure.message}` },
      timing.tickMs,
      Date.now(),
    );
  return release.setback?.failure;
}

async function pruneRest(turn: RemovalTurn): Promise<Failure | undefined> {
  const { context, source, entry } = turn;
  const objects = entry.release.objects
    .filter(({ dropped }) => dropped)
    .map((object) => ({ ...object, failure: undefined }));
  entry.release.objects = objects;
  // What it depends on may be its operator, so that stays until these have gone.
  const plan = { ...prunePlan(context, source, releaseOwner(entry)), untilGone: true };
  if (!(await prune(context.cluster, objects, plan))) throw new OutOfTime();
  entry.kept = keptAmong(objects);
  return firstFailure(objects);
}

/** Uninstalls a release that is this source's, unless another source wants it. */
export async function removeRelease(turn: RemovalTurn): Promise<Failure | undefined> {
  const { context, source, entry } = turn;
  const history = await readHistory(context.cluster, entry);
  const [latest] = history;
  entry.kept = undefined;
  if (!isInstalled(latest)) return pruneRest(turn);
  if (!holds(source, latest)) return undefined;

  const heir = await heirTo(context, source, entry);
  if (heir) {
    await context.requeue(heir);
    await handOver(context.cluster, latest, heir);
    return undefined;
  }
  if (lockOn(latest, context.timing.tickMs, Date.now(), entry.release.uninstalling) === 'Live')
    return waiting('ReleaseBusy', `someone else's Helm has it in ${latest.status}`);
  return (await finishUninstall(turn, history)) ?? pruneRest(turn);
}
