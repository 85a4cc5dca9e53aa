import * as z from 'zod';
import { readDeployments } from '../fleet/deployment.ts';
import { type Fleet, hint, planTask } from '../fleet/fleet.ts';
import { readFreeze, writeFreeze } from '../fleet/freeze.ts';
import { jobOf, retryJob } from '../fleet/jobs.ts';
import { tellOwner } from '../fleet/owners.ts';
import { compareRevisions } from '../fleet/rollout/compare.ts';
import { approve, pause, resume, retry, undo } from '../fleet/rollout/controls.ts';
import { reportOn } from '../fleet/rollout/report.ts';
import { originAt, permitIn } from '../fleet/rollout/standing.ts';
import { approvalFor, brakeOn, groupsBehind } from '../fleet/services/owner-status.ts';
import { findSource, type StoredSource, sourceKinds } from '../fleet/sources.ts';
import type { Bundle } from '../resources/bundle.ts';
import { type JsonObject, sameJson } from '../resources/json.ts';
import type { Kind, Role } from '../resources/kind.ts';
import { kinds } from '../resources/kinds.ts';
import { dottedName, groupOf, readyOf, timestamp } from '../resources/meta.ts';
import { Refusal } from '../resources/refusal.ts';
import { ROLLED_OUT_KINDS } from '../resources/rollout/kinds.ts';
import { barOn, DELETION, latestOf, type RolloutState } from '../resources/rollout/ledger.ts';
import type { Freeze, RolloutReport } from '../resources/rollout/report.ts';
import { APPROVAL_ANNOTATION, type ServiceOwner } from '../resources/service-owner.ts';
import { pendingConditions } from '../resources/source-status.ts';
import { spaceKind } from '../resources/space.ts';
import { asObject, checked, readOptionalBody } from './body.ts';
import {
  type ApiReply,
  type Call,
  fleetAdmin,
  groupParameter,
  inGroup,
  type Route,
  wholeNumber,
} from './call.ts';
import { mergePatch } from './patch.ts';
import { findStored } from './rows.ts';
import { notFound } from './validate.ts';
import { untilWritten, type Write, write } from './write.ts';

const PATH = '/rollouts/{kind}/{name}';

const findKind = ({ params }: Call): Kind | undefined =>
  kinds.find(({ kind }) => ROLLED_OUT_KINDS.includes(kind) && kind.toLowerCase() === params.kind);

function kindIn(call: Call): Kind {
  const kind = findKind(call);
  if (kind) return kind;
  throw new Refusal(
    'NotFound',
    `only these have rollouts: ${ROLLED_OUT_KINDS.join(', ').toLowerCase()}`,
  );
}

async function sourceIn(call: Call): Promise<StoredSource> {
  const [kind, name] = [kindIn(call), checked(dottedName, call.params.name)];
  const origin = await findSource(call.fleet, groupParameter(call), kind.kind, name);
  if (!origin) throw notFound(kind, name);
  return origin;
}

async function ownerOf(
  call: Call,
  {
    resource: {
      spec: { owner },
    },
  }: StoredSource,
): Promise<ServiceOwner | undefined> {
  return (
    owner &&
    ((await findStored(call.fleet, kindIn(call), owner.namespace, owner.name))?.resource as
      | ServiceOwner
      | undefined)
  );
}

/** A mass uninstall is held before it reaches any group, and so is approved on the object itself. */
async function approveUninstall(call: Call, owner: ServiceOwner): Promise<ApiReply> {
  const patch = { metadata: { annotations: { [APPROVAL_ANNOTATION]: approvalFor(owner) } } };
  const change: Write['change'] = (live) => ({
    object: asObject(mergePatch(live, patch)),
    managedFields: live?.metadata.managedFields ?? [],
  });
  await write(call, {
    kind: kindIn(call),
    namespace: undefined,
    name: owner.metadata.name,
    dryRun: false,
    change,
  });
  return { body: reportOn(await sourceIn(call)) };
}

/** A list of services reaches its bundle a moment after it is written, or not at all while the brake holds it. */
async function ownerAhead(call: Call, origin: StoredSource): Promise<Partial<RolloutReport>> {
  const [{ resource }, owner] = [origin, await ownerOf(call, origin)];
  if (!owner) return {};
  if (brakeOn(owner) === 'Held')
    return { phase: 'AwaitingApproval', gate: DELETION, message: readyOf(owner.status)?.message };
  const behind = groupsBehind(owner, new Map([[groupOf(resource), resource as Bundle]])).includes(
    groupOf(resource),
  );
  return behind ? { phase: 'Progressing', gate: undefined, message: 'Queued' } : {};
}

async function readRollout(call: Call): Promise<ApiReply> {
  const origin = await sourceIn(call);
  const kind = sourceKinds.find((each) => each.kind === origin.resource.kind);
  const held = kind && barOn(origin.rollout, latestOf(origin)) === 'Brake';
  const deletions = held ? await call.fleet.store.resources.deletions(kind, origin) : undefined;
  return {
    body: {
      ...reportOn(origin),
      deletions,
      ...(await ownerAhead(call, origin)),
    } satisfies RolloutReport,
  };
}

async function readDiff(call: Call): Promise<ApiReply> {
  const origin = await sourceIn(call);
  const contentAt = async (name: string): Promise<JsonObject> => {
    const entry = origin.history.find(
      ({ revision }) => revision === wholeNumber(call.request.query, name),
    );
    if (!entry)
      throw new Refusal('NotFound', `${name} has to be a revision that is in the history`);
    return (await call.fleet.store.resources.revision(originAt(origin, entry))).content;
  };
  return {
    body: {
      items: compareRevisions(
        `${kindIn(call).kind}/${call.params.name}`,
        await contentAt('from'),
        await contentAt('to'),
      ),
    },
  };
}

/** A MultiClusterService is no one group's to read or to change. */
const onSource =
  (role: Role): Route['needs'] =>
  (call) =>
    findKind(call)?.namespaced === false ? fleetAdmin() : inGroup(role)(call);

/** Until the planner has seen the new state, the status says only that. */
async function change(call: Call, next: (origin: StoredSource) => RolloutState): Promise<ApiReply> {
  const { fleet } = call;
  const changed = await untilWritten(kindIn(call), call.params.name ?? '', async () => {
    const origin = await sourceIn(call);
    const [{ resource, history }, rollout] = [origin, next(origin)];
    if (sameJson(rollout, origin.rollout)) return origin;
    const status = resource.status && {
      ...resource.status,
      rollout: undefined,
      conditions: pendingConditions(
        {
          reason: 'Progressing',
          message: 'Queued',
          observedGeneration: resource.status.observedGeneration,
        },
        Date.now(),
      ),
    };
    const unplanned = { observedGeneration: 0, selected: 0, provisioned: 0, conditions: [] };
    const written = await fleet.store.resources.setStatus(origin, status ?? unplanned, {
      ledger: { history, rollout },
      due: planTask(resource),
    });
    return written && { ...origin, ...written };
  });
  await hint(fleet, planTask(changed.resource));
  await tellOwner(fleet, changed.resource);
  return { body: reportOn(changed) };
}

/** The jobs that halted it would only halt it again. */
async function retryFailures(fleet: Fleet, origin: StoredSource): Promise<void> {
  if (!origin.rollout.course?.halted) return;
  const spaces = await fleet.store.resources.list(spaceKind, {
    namespace: groupOf(origin.resource),
  });
  for (const deployment of await readDeployments(
    fleet,
    origin,
    spaces.map(({ resource }) => resource),
  )) {
    const { id, state, health } = jobOf(deployment);
    if (
      permitIn(origin, deployment.permit) &&
      (state === 'Failed' || state === 'Rejected' || health === 'Unhealthy')
    )
      await retryJob(fleet, id);
  }
}

const bodyOf = <T>(schema: z.ZodType<T>, { request }: Call): T =>
  checked(schema, readOptionalBody(request));
const undoing = z.strictObject({
  toRevision: z.int().min(1).optional(),
  retryUndone: z.boolean().optional(),
});
const approving = z.strictObject({
  revision: z.int().min(1).optional(),
  gate: z.string().max(63).optional(),
});

const controls: Record<string, Route['handle']> = {
  pause: (call) => change(call, pause),
  async resume(call) {
    await retryFailures(call.fleet, await sourceIn(call));
    return change(call, (origin) => resume(origin, Date.now()));
  },
  retry: (call) => change(call, retry),
  undo: (call) => change(call, (origin) => undo(origin, call.caller.arn, bodyOf(undoing, call))),
  async approve(call) {
    const asked = bodyOf(approving, call);
    const owner = await ownerOf(call, await sourceIn(call));
    if (owner && brakeOn(owner) === 'Held' && (asked.gate ?? DELETION) === DELETION)
      return approveUninstall(call, owner);
    return change(call, (origin) => approve(origin, call.caller.arn, asked));
  },
};

async function setFreeze({ fleet }: Call, freeze: Freeze): Promise<ApiReply> {
  await writeFreeze(fleet, freeze);
  return { body: freeze, detail: freeze.reason };
}

export const rolloutRoutes: Route[] = [
  { method: 'GET', path: PATH, needs: inGroup('Viewer'), handle: readRollout },
  { method: 'GET', path: `${PATH}/diff`, needs: onSource('Viewer'), handle: readDiff },
  ...Object.entries(controls).map(
    ([action, handle]): Route => ({
      method: 'POST',
      path: `${PATH}/${action}`,
      needs: onSource('Admin'),
      audit: (call) => ({
        action,
        kind: findKind(call)?.kind ?? 'Rollout',
        group: groupParameter(call),
        name: call.params.name,
      }),
      handle,
    }),
  ),
  {
    method: 'GET',
    path: '/freeze',
    needs: () => 'AnyRole',
    handle: async ({ fleet }) => ({ body: await readFreeze(fleet) }),
  },
  {
    method: 'PUT',
    path: '/freeze',
    needs: fleetAdmin,
    audit: () => ({ action: 'freeze', kind: 'Fleet' }),
    handle: (call) =>
      setFreeze(call, {
        frozen: true,
        ...bodyOf(z.strictObject({ reason: z.string().max(200).optional() }), call),
        by: call.caller.arn,
        since: timestamp(Date.now()),
      }),
  },
  {
    method: 'DELETE',
    path: '/freeze',
    needs: fleetAdmin,
    audit: () => ({ action: 'thaw', kind: 'Fleet' }),
    handle: (call) => setFreeze(call, { frozen: false }),
  },
];
