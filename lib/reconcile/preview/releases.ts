import {
  adoptObjects,
  brakeOn,
  createNamespace,
  goingIn,
  needingCare,
} from '../../helm/actions.ts';
import { writeCrds } from '../../helm/crds.ts';
import { type Revision, readHistory, readRecord } from '../../helm/history.ts';
import { HELM_MANAGER, KEEP, objectsOf } from '../../helm/objects.ts';
import { type Order, runningRevision } from '../../helm/order.ts';
import { rehearse } from '../../helm/rehearse.ts';
import { TemplateError } from '../../helm/render.ts';
import { KIND_MISSING, redactorOf } from '../../helm/run.ts';
import { leavesOf, valuesOf } from '../../helm/values.ts';
import { addressOf } from '../../kube/cluster.ts';
import { ApiError } from '../../kube/errors.ts';
import { type Failure, failureFrom, rejected } from '../../kube/failure.ts';
import { bodyFor } from '../../kube/preview.ts';
import type { Rehearsal } from '../../kube/rehearsal.ts';
import type { Wanted } from '../../kube/wanted.ts';
import type { PinnedService } from '../../resources/bundle.ts';
import { displayName, type ObjectRef, objectKey } from '../../resources/manifest.ts';
import { isTemplate } from '../../resources/templates.ts';
import { adoptionBy, type PassContext } from '../context.ts';
import type { Job } from '../job.ts';
import { isFrozen, isRelease, type ReleaseEntry } from '../services/entries.ts';
import { CONFLICT, holds, isInstalled } from '../services/judge.ts';
import { conflictIn } from '../services/release.ts';
import { heirTo } from '../services/rivals.ts';
import type { Turn } from '../services/turn.ts';
import { digestOfOrder, orderFor } from '../services/upgrade.ts';
import type { Source } from '../state.ts';
import { type Finding, findingFor, findingsIn } from './effects.ts';
import type { Preview, Proposal } from './proposed-state.ts';

interface Scene extends Pick<Preview, 'guarded'>, Pick<Proposal, 'formerValues'> {
  context: PassContext;
  cluster: Rehearsal;
}

/** A chart can run its values as templates, and those can `lookup` any Secret. */
async function hasNewTemplates(
  { cluster, values }: Order,
  running: Revision | undefined,
): Promise<boolean> {
  const known = new Set(leavesOf(running && (await readRecord(cluster, running)).config));
  const words = (value: unknown): unknown[] =>
    typeof value === 'object' && value
      ? Object.entries(value).flatMap(([key, item]) => [key, ...words(item)])
      : [value];
  return words(values.merged).some(
    (word) => typeof word === 'string' && isTemplate(word) && !known.has(word),
  );
}

/** The release may run any earlier values. Each is taken for secret unless the source has it, or is to have it, in the open. */
async function formerSecrets(
  { cluster, context, formerValues }: Scene,
  { services }: Turn,
  { values }: PinnedService,
  running: Revision | undefined,
): Promise<string[]> {
  if (!running) return [];
  const open = new Set<unknown>();
  for (const layer of [...formerValues, ...values].filter(({ secret }) => !secret)) {
    const read = await valuesOf(context.helm, [layer], services.context).catch((error: unknown) => {
      if (!(error instanceof TemplateError)) throw error;
    });
    for (const leaf of leavesOf(read?.merged)) open.add(leaf);
  }
  return leavesOf((await readRecord(cluster, running)).config)
    .filter((leaf) => !open.has(leaf) && ['string', 'number'].includes(typeof leaf))
    .map(String);
}

async function tryAll({ cluster, sparesExclusions }: Order, objects: Wanted[]): Promise<Finding[]> {
  const undiffed: Finding[] = [];
  for (const wanted of objects) {
    const { ref, body } = wanted;
    const resource = await cluster.discovery.find(ref);
    const live = resource && (await cluster.read(addressOf(resource, ref)));
    // Helm's own rehearsal has passed, so a refusal here comes of what a dry run lacks.
    const tried = await (
      resource &&
      cluster.apply(
        addressOf(resource, ref),
        live && sparesExclusions ? bodyFor(wanted, live) : body,
        HELM_MANAGER,
      )
    )?.catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error;
    });
    if (!tried) undiffed.push({ action: live ? 'change' : 'create', object: displayName(ref) });
  }
  return undiffed;
}

async function removalsAmong(
  order: Pick<Order, 'helm' | 'cluster' | 'release'>,
  going: ObjectRef[],
): Promise<Finding[]> {
  const guarded = await needingCare(order, going);
  return going.map((ref) => ({
    action: 'prune',
    object: displayName(ref),
    message: guarded.includes(ref) ? "unless it is still in use, or is someone else's" : undefined,
  }));
}

async function deployment(
  scene: Scene,
  turn: Turn,
  service: PinnedService,
): Promise<Finding[] | Failure> {
  const { cluster } = scene;
  const { entry, source } = turn;
  const history = await readHistory(cluster, entry);
  const [[latest], { target }, running] = [history, service, runningRevision(history)];
  const conflict = await conflictIn(turn, latest);
  if (conflict) return conflict;
  if ('fault' in target) return rejected(target.fault.reason, target.fault.message);
  const order = await orderFor(turn, service, target.chart, history);
  const object = displayName(entry);
  if (latest?.status === 'deployed' && latest.digest === digestOfOrder(order))
    return holds(source, latest)
      ? []
      : [{ action: 'adopt', object, message: 'it changes hands, and stays as it is' }];

  const headline = (more = ''): Finding => ({
    action: running ? 'upgrade' : 'install',
    object,
    message: `${target.chart.name} ${target.chart.version}${more}`,
  });
  if (scene.guarded && (await hasNewTemplates(order, running)))
    return [
      headline("; its values have new templates for the chart, which only an admin's plan runs"),
    ];
  const anothers = (isInstalled(latest) && !holds(source, latest)) || service.options.takeOwnership;
  if (scene.guarded && anothers)
    return [
      headline("; it may take over what is not this source's, which only an admin's plan shows"),
    ];
  const prepared = (!running && (await createNamespace(order))) || (await writeCrds(order));
  if (!Array.isArray(prepared)) return prepared;
  const rehearsal = await rehearse(order);
  if ('failure' in rehearsal) {
    if (rehearsal.failure.reason !== KIND_MISSING || !target.chart.hasCRDs)
      return rehearsal.failure;
    return [
      headline('; its objects can be listed only once its CRDs exist'),
      ...findingsIn(cluster.takeDeeds(), () => '***'),
    ];
  }

  const { objects, before } = rehearsal;
  const refusal = order.mayAdopt && (await adoptObjects(order, objects));
  if (refusal) return refusal;
  // All of them: Helm also puts back what someone has changed by hand.
  const undiffed = await tryAll(order, objects);
  const former = await formerSecrets(scene, turn, service, running);
  const redact = redactorOf(
    [...order.values.secrets, ...former],
    [...objects, ...before].map(({ body }) => body),
  );
  const held = brakeOn(order, rehearsal);
  return [
    headline(held && `; ${held.message}`),
    ...findingsIn(cluster.takeDeeds(), redact),
    ...undiffed,
    ...(await removalsAmong(order, goingIn(rehearsal))),
  ];
}

async function removal(
  { context, cluster }: Scene,
  source: Source,
  entry: ReleaseEntry,
): Promise<Finding[]> {
  const [latest] = await readHistory(cluster, entry);
  if (!isInstalled(latest) || !holds(source, latest)) return [];
  const [object, heir] = [displayName(entry), await heirTo(context, source, entry)];
  if (heir) return [{ action: 'keep', object, message: `it goes to ${heir.kind} "${heir.name}"` }];
  const going = objectsOf(entry, (await readRecord(cluster, latest)).manifest, {
    salt: '',
    driftIgnore: [],
    driftExclusions: [],
  })
    .filter(({ body }) => body.metadata.annotations?.[KEEP[0]] !== KEEP[1])
    .map(({ ref }) => ref);
  return [
    { action: 'uninstall', object },
    ...(await removalsAmong({ ...context, release: entry }, going)),
  ];
}

/** What a list of services would do on one space. */
export async function previewReleases(
  scene: Scene,
  { source, desire: { services }, inventory = [], progress }: Job,
): Promise<Finding[]> {
  if (isFrozen(source, inventory) || source.services?.syncMode === 'DryRun') return [];
  const { context, cluster } = scene;
  const entries = inventory.filter(isRelease);
  const mayAdopt = progress.adopt && (await adoptionBy(context, source));
  const findings: Finding[] = [];
  let blocked = false;
  for (const { service, ref } of services?.releases ?? []) {
    const entry = entries.find((recorded) => objectKey(recorded) === objectKey(ref));
    if (!services || !entry || service.disable) continue;
    const turn = {
      context,
      source,
      services,
      entry,
      mayAdopt,
      repaired: [],
      checkpoint: async () => {},
    };
    const found = await deployment(scene, turn, service).catch((error: unknown) =>
      error instanceof TemplateError
        ? rejected('InvalidValues', error.message)
        : failureFrom(error, (message) => message),
    );
    cluster.takeDeeds();
    blocked ||= !Array.isArray(found) && found.reason !== CONFLICT;
    findings.push(...(Array.isArray(found) ? found : [findingFor(entry, found)]));
  }
  for (const entry of entries.filter(({ dropped }) => dropped && !blocked).reverse())
    findings.push(...(await removal(scene, source, entry)));
  return findings;
}
