import { hash } from 'node:crypto';
import { clearTheWay, deploy } from '../../helm/actions.ts';
import { labelsFor, type Revision, readHistory } from '../../helm/history.ts';
import { type Order, runningRevision } from '../../helm/order.ts';
import { dropUnserved, markFailed, straysOf } from '../../helm/recover.ts';
import { type Change, rehearse } from '../../helm/rehearse.ts';
import { valuesOf } from '../../helm/values.ts';
import type { Failure } from '../../kube/failure.ts';
import type { Entry } from '../../kube/inventory.ts';
import type { PinnedService } from '../../resources/bundle.ts';
import { canonicalJson } from '../../resources/json.ts';
import { clip } from '../../resources/limits.ts';
import { displayName } from '../../resources/manifest.ts';
import type { PinnedChart } from '../../resources/service-template.ts';
import { holds, isInstalled, lockOn, setbackAfter } from './judge.ts';
import { holderOf } from './rivals.ts';
import { reserveTime, siteOf, type Turn } from './turn.ts';

export async function orderFor(
  turn: Turn,
  service: PinnedService,
  chart: PinnedChart,
  history: Revision[],
): Promise<Order> {
  const { context, services } = turn;
  const { list, salt } = services;
  return {
    ...siteOf(turn),
    chart,
    history,
    values: await valuesOf(context.helm, service.values, services.context),
    archive: await context.state.chart(chart.digest),
    options: { ...service.options, ...(turn.mayAdopt && { takeOwnership: true }) },
    mayAdopt: turn.mayAdopt,
    unbraked: Boolean(
      turn.source.approved || turn.source.rollback || turn.source.services?.syncMode === 'DryRun',
    ),
    rules: { ...list, salt },
    sparesExclusions:
      list.syncMode === 'ContinuousWithDriftDetection' && list.driftExclusions.length > 0,
  };
}

/** The same for any source, so that a release can change hands with no upgrade. It goes only beside the values. */
export function digestOfOrder({ chart, values }: Order): string {
  return hash('sha256', canonicalJson([chart.digest, values.merged])).slice(0, 32);
}

function describe(order: Order, changes: Change[]): string {
  const { name, version } = order.chart;
  const what = `would ${runningRevision(order.history) ? 'upgrade to' : 'install'} ${name} ${version}`;
  const listed = changes.map(({ action, ref }) => `${action} ${displayName(ref)}`).join(', ');
  return clip(`${what}: ${listed || 'no object changes'}`);
}

export async function dryRun({ entry }: Turn, order: Order): Promise<Failure | undefined> {
  const rehearsal = await rehearse(order);
  if ('failure' in rehearsal) return { ...rehearsal.failure, class: 'Rejected' };
  entry.release.remark = { reason: 'DryRun', message: describe(order, rehearsal.changes) };
  return undefined;
}

/** Before the release changes hands, so that no crash leaves the loser saying that it still has it. */
export async function tellHolder(
  { context, source, entry }: Turn,
  latest: Revision | undefined,
): Promise<void> {
  if (!isInstalled(latest) || holds(source, latest)) return;
  const { holder, wants } = await holderOf(context, source, entry, latest);
  if (holder && wants) await context.requeue(holder);
}

/** Installs or upgrades. Returns the revision that is deployed afterwards. */
export async function upgrade(
  turn: Turn,
  order: Order,
  template: string,
): Promise<Revision | Failure> {
  const { context, source, entry } = turn;
  const { cluster, timing } = context;
  const { history } = order;
  await reserveTime(turn, 1);
  const spared = await clearTheWay(order);
  if (!Array.isArray(spared)) return spared;

  const running = runningRevision(history);
  const failed = history.filter(
    ({ number, status }) => status === 'failed' && number > (running?.number ?? 0),
  );
  if (failed.length + spared.length > 0) {
    entry.release.objects = await straysOf(cluster, entry, failed, [
      ...entry.release.objects,
      ...spared.map((ref): Entry => ({ ...ref, dropped: true })),
    ]);
    await turn.checkpoint();
  }
  await reserveTime(turn);
  if (running && spared.length > 0)
    await dropUnserved(cluster, entry, running.metadata.name, spared);
  await tellHolder(turn, history[0]);
  const revision = (history[0]?.number ?? 0) + 1;
  const failure = await deploy(
    order,
    labelsFor(source, { template, digest: digestOfOrder(order), revision }),
  );

  const [latest] = await readHistory(cluster, entry);
  const made = latest?.number === revision && latest.digest !== undefined ? latest : undefined;
  if (made?.status === 'deployed') return made;
  const why = failure ?? {
    class: 'Waiting',
    reason: 'Contended',
    message: 'someone else changed it at the same time',
  };
  if (!made) return why;
  if (lockOn(made, timing.tickMs, Date.now()) === 'Dead') await markFailed(cluster, made);
  entry.release.setback = setbackAfter(entry.release.setback, why, timing.tickMs, Date.now());
  return entry.release.setback.failure;
}
