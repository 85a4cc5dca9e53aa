import type { Progress, Source } from '../../reconcile/state.ts';
import {
  DELETION,
  entryAt,
  goodOf,
  type HistoryEntry,
  isApproved,
  latestOf,
  type Permit,
  targetOf,
  undoingOf,
} from '../../resources/rollout/ledger.ts';
import type { Space } from '../../resources/space.ts';
import type { Switches } from '../fleet.ts';
import { askOf, type StoredSource } from '../sources.ts';
import { holdOn, OUTSIDE_WINDOW } from './holds.ts';

// Which of a source's revisions one space may have now.

/** What is on record for one source on one space. */
export interface Standing {
  progress?: Progress;
  permit?: Permit;
}

export const AWAITING_WAVE = { reason: 'AwaitingWave', message: 'its turn has not come' };

/** The source as it was at an earlier revision. Its settings are always the latest. */
export function originAt(origin: StoredSource, entry: HistoryEntry | undefined): StoredSource {
  if (!entry?.terms) return origin;
  const { resource, item } = origin;
  const { templated, controlPlaneSelector, services, environment } = entry.terms;
  // Where that revision went is no longer known, so it goes nowhere.
  const moved = environment !== resource.spec.environment;
  return {
    ...origin,
    item: { ...item, revision: entry.key },
    resource: {
      ...resource,
      metadata: { ...resource.metadata, generation: entry.generation },
      spec: { ...resource.spec, services, controlPlaneSelector: moved ? {} : controlPlaneSelector },
      internal: { templated },
    },
  };
}

export function isUnderWay(origin: StoredSource): boolean {
  return !origin.resource.metadata.deletionTimestamp && goodOf(origin) !== targetOf(origin);
}

/** Whether `sourceOn` would make anything of a standing, which otherwise need not be read. */
export function needsStanding(origin: StoredSource, space: Space): boolean {
  return (
    isUnderWay(origin) ||
    Boolean(origin.rollout.undone?.length) ||
    holdOn(origin.freeze, origin.resource.spec, space) !== undefined
  );
}

export function permitIn(origin: StoredSource, permit: Permit | undefined): Permit | undefined {
  const { course } = origin.rollout;
  return course?.revision === targetOf(origin).revision && permit?.course === course.startedAt
    ? permit
    : undefined;
}

/** What a source asks of one space. */
export function sourceOn(
  fleet: Switches,
  origin: StoredSource,
  space: Space,
  { progress, permit }: Standing = {},
): Source {
  const { rollout, resource } = origin;
  const at = (entry: HistoryEntry): Source => {
    const source = askOf(fleet, originAt(origin, entry), space);
    // As an input, an approval starts the job anew that was waiting for it.
    return isApproved(rollout, entry.revision, DELETION)
      ? { ...source, approved: true, inputs: `${source.inputs ?? ''}+` }
      : source;
  };
  let hold = holdOn(origin.freeze, resource.spec, space);
  if (resource.metadata.deletionTimestamp) return { ...at(latestOf(origin)), hold };

  const target = targetOf(origin);
  const wanted = at(target);
  if (wanted.goal === 'None' || (wanted.goal === 'Delete' && !progress)) return wanted;

  const recorded = progress?.goal === 'None' ? undefined : entryAt(origin, progress?.revision);
  const withdrawn = recorded !== undefined && undoingOf(rollout, recorded) !== undefined;
  const had = withdrawn ? undefined : recorded;
  const rollback = withdrawn || (progress?.rollback && progress.state !== 'Succeeded') || undefined;
  if (rollback && hold?.reason === OUTSIDE_WINDOW) hold = undefined;

  const admitted = permitIn(origin, permit) !== undefined;
  const good = goodOf(origin);
  const waiting = good !== target && !admitted && had !== target;
  const stays =
    (hold && had) ||
    (waiting && (had && had.revision > (good?.revision ?? 0) ? had : good)) ||
    undefined;
  const meanwhile = stays && at(stays);
  if (!meanwhile || (meanwhile.goal !== 'Apply' && stays !== target)) {
    const check = admitted ? rollout.course?.check : undefined;
    return waiting
      ? { ...wanted, hold: hold ?? AWAITING_WAVE, behind: true }
      : { ...wanted, hold, rollback, check };
  }
  return {
    ...meanwhile,
    // The edit that suspends a source is itself a generation, which must not make what it has look outdated.
    revision: hold && progress && stays === had ? progress.revision : meanwhile.revision,
    hold,
    rollback,
    behind: stays !== target || undefined,
    check: admitted ? rollout.course?.check : undefined,
  };
}
