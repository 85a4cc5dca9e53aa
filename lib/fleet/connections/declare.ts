import { randomUUID } from 'node:crypto';
import { Superseded } from '../../reconcile/state.ts';
import { CONNECTION_LABELS, lentTo } from '../../resources/cluster-labels.ts';
import { apiKeyKind, claimFault, mayClaim } from '../../resources/connections/api-key.ts';
import { CONNECTIONS, claimedLabels } from '../../resources/connections/cluster-connection.ts';
import type { Declaration } from '../../resources/connections/messages.ts';
import { sameJson } from '../../resources/json.ts';
import { apiVersionOf } from '../../resources/manifest.ts';
import { groupOf, uidOf } from '../../resources/meta.ts';
import { Refusal } from '../../resources/refusal.ts';
import type { Space } from '../../resources/space.ts';
import type { Stored } from '../../store/resources.ts';
import { type Fleet, hint, resolveTask } from '../fleet.ts';
import { lendLabels } from '../labels.ts';
import { type ConnectionRecord, connectionKind, type Declared, declaredIn } from './record.ts';
import { programFor } from './upgrades.ts';

/** By its key as that is now, or if it has been revoked, as it was at enrolment. */
async function checkClaims(fleet: Fleet, space: Space, { spec }: Declaration): Promise<void> {
  const { name } = space.metadata;
  if (spec.clusterConfiguration.name !== name)
    throw new Refusal(
      'Invalid',
      `this cluster is connected as "${name}", which cannot be changed; delete the ClusterConnection, and create it again`,
    );
  const { key } = space.status.internal.agent ?? {};
  const current =
    key && (await fleet.store.resources.get(apiKeyKind, groupOf(space), key.name))?.resource;
  const limits = (current && uidOf(current) === key.uid ? current.spec : key?.limits) ?? {};
  const fault = claimFault(limits, name, claimedLabels(spec));
  if (!fault) return;
  // The key may have been narrowed since the space got its labels.
  const kept = Object.entries(lentTo(space.metadata, CONNECTION_LABELS)).filter((label) =>
    mayClaim(limits, label),
  );
  await lendLabels(fleet, groupOf(space), name, Object.fromEntries(kept), CONNECTION_LABELS);
  throw new Refusal('Forbidden', fault);
}

/** Takes in what a cluster's ClusterConnection says. `changed` is whether that is news. */
export async function declare(
  fleet: Fleet,
  space: Space,
  declaration: Declaration,
  latest: string,
): Promise<{ stored: Stored<ConnectionRecord>; changed: boolean }> {
  const { resources } = fleet.store;
  const { spec: given, platform, takeOwnership = false, root } = declaration;
  const [group, { name }, { registration }] = [
    groupOf(space),
    space.metadata,
    space.status.internal,
  ];
  await checkClaims(fleet, space, declaration);
  await lendLabels(fleet, group, name, claimedLabels(given), CONNECTION_LABELS);

  const found = await resources.get(connectionKind, group, name);
  const before = found?.resource.spec.registration === registration ? found.resource : undefined;
  const { clusterType, automaticAgentUpgrades: automaticUpgrades = false } =
    given.clusterConfiguration;
  const { version, namespace } = given.daprConfiguration;
  const { program = latest } = before?.spec ?? {};
  const declared: Declared = { spec: given, platform, takeOwnership };
  const changed = !found || !before || !sameJson(declared, await declaredIn(fleet, found));
  const metadata = {
    name,
    namespace: group,
    uid: randomUUID(),
    ...found?.resource.metadata,
    generation: (found?.resource.metadata.generation ?? 0) + (changed ? 1 : 0),
  };
  const spec = {
    registration,
    clusterType,
    automaticUpgrades,
    program,
    dapr: { version, namespace },
    rootNotAfter: root?.notAfter,
  };
  const record = {
    apiVersion: apiVersionOf(CONNECTIONS),
    kind: connectionKind.kind,
    metadata,
    spec,
    declared,
  };
  const next = await programFor(fleet, record, latest);
  if (next !== program) record.spec = { ...spec, program: next };
  if (found && !changed && sameJson(record.spec, before?.spec)) return { stored: found, changed };

  const due = resolveTask(space);
  const stored = await (found
    ? resources.edit(connectionKind, found, record, { due })
    : resources.create(connectionKind, record, { due }));
  if (!stored) throw new Superseded(`the connection of ${name} was changed by someone else`);
  await hint(fleet, due);
  return { stored, changed };
}
