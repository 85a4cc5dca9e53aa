import { randomUUID } from 'node:crypto';
import type { Hold } from '../../reconcile/state.ts';
import type { Terms } from '../../resources/bundle.ts';
import type { StoredKind } from '../../resources/kind.ts';
import { DEFAULT_GROUP, type Resource, timestamp } from '../../resources/meta.ts';
import { namespaceKind } from '../../resources/namespace.ts';
import type { Freeze } from '../../resources/rollout/report.ts';
import { closedUntil } from '../../resources/rollout/windows.ts';
import type { Space } from '../../resources/space.ts';
import { FLEET_WIDE } from '../../store/due.ts';
import { ALL_SOURCES, type Fleet, hint } from '../fleet.ts';

export const OUTSIDE_WINDOW = 'OutsideWindow';

const freezeKind: StoredKind<Resource & { spec: Freeze }> = { kind: 'Freeze' };
const NAME = 'fleet';

export async function readFreeze({ store }: Fleet): Promise<Freeze> {
  return (
    (await store.resources.get(freezeKind, undefined, NAME))?.resource.spec ?? { frozen: false }
  );
}

/** False if it lost a race. */
export async function writeFreeze(fleet: Fleet, spec: Freeze): Promise<boolean> {
  const { resources } = fleet.store;
  const due = { queue: 'resolve', key: FLEET_WIDE } as const;
  const replacing = await resources.get(freezeKind, undefined, NAME);
  const freeze = {
    apiVersion: 'v1',
    kind: freezeKind.kind,
    metadata: { name: NAME, uid: randomUUID() },
    spec,
  };
  if (!(await resources.create(freezeKind, freeze, { due, replacing }))) return false;
  await hint(fleet, due);
  return true;
}

/** Tells every group's planner that a freeze has begun or ended. Passes read it for themselves. */
export async function spreadFreeze({ store }: Fleet): Promise<void> {
  const stored = await store.resources.get(freezeKind, undefined, NAME);
  if (!stored?.due) return;
  const groups = (await store.resources.list(namespaceKind)).map(
    ({ resource }) => resource.metadata.name,
  );
  for (const key of new Set([DEFAULT_GROUP, ...groups]))
    await store.leases.request({ queue: 'plan', key }, [ALL_SOURCES]);
  await store.resources.clearDue(stored);
}

/** Time zones are slow to work with, and a space is asked about once for each source. It is read anew each turn. */
const openings = new WeakMap<Space, number | undefined>();

/** Why a source may write nothing to a space for now, if it may not. */
export function holdOn(freeze: Freeze, { suspend }: Terms, space: Space): Hold | undefined {
  if (freeze.frozen)
    return {
      reason: 'Frozen',
      message: `the fleet is frozen${freeze.reason ? `: ${freeze.reason}` : ''}`,
    };
  if (suspend) return { reason: 'Suspended', message: 'the source is suspended' };
  if (space.spec.suspend) return { reason: 'Suspended', message: 'the space is suspended' };
  if (!space.spec.maintenanceWindows) return undefined;
  if (!openings.has(space))
    openings.set(space, closedUntil(space.spec.maintenanceWindows, Date.now()));
  const until = openings.get(space);
  return until
    ? {
        reason: OUTSIDE_WINDOW,
        message: `its next maintenance window opens at ${timestamp(until)}`,
        until,
      }
    : undefined;
}
