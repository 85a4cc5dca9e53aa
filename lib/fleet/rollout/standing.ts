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
  // A move to or from an environment is not gone back on.
  const moved = environment !== resource.spec.environment;
  return {
    ...origin,
    item: { ...item, revision: entry.key },
    resource: {
      ...resource,
      metadata: { ...resource.metadata, generation: entry.generation },
      spec: {
        ...resource.spec,
        services,
        controlPlaneSelector: moved ? resource.spec.controlPlaneSelector : controlPlaneSelector,
      },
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

/** The revision that a space has, unless that is being taken back. */
function heldBy(
  origin: StoredSource,
  progress: Progress | undefined,
): { had?: HistoryEntry; withdrawn?: HistoryEntry } {
  const recorded = entryAt(origin, progress?.revision);
  const undoing = recorded && undoingOf(origin.rollout, recorded);
  // A space that only the failed revision's selector let go of keeps what it had, like the others.
  if (progress?.goal === 'None' && !undoing?.spared) return {};
  return undoing && !undoing.spared ? { withdrawn: recorded } : { had: recorded };
}

/** What a source asks of one space. */
export function sourceOn(
  fleet: Switches,
  origin: StoredSource,
  space: Space,
  { progress, permit }: Standing = {},
): Source {
  const { rollout, resource } = origin;
  const [latest, target, good] = [latestOf(origin), targetOf(origin), goodOf(origin)];
  const at = (entry: HistoryEntry): Source => {
    const source = askOf(fleet, originAt(origin, entry), space);
    // As an input, an approval starts the job anew that was waiting for it.
    return isApproved(rollout, entry.revision, DELETION)
      ? { ...source, approved: true, inputs: `${source.inputs ?? ''}+` }
      : source;
  };
  const hold = holdOn(origin.freeze, resource.spec, space);
  if (resource.metadata.deletionTimestamp) {
    // The latest selector may be one that never came into force.
    const deletes = [latest, target, good].some((entry) => entry && at(entry).goal === 'Delete');
    return { ...at(latest), goal: deletes ? 'Delete' : 'None', hold };
  }
  const wanted = at(target);
  if (wanted.goal === 'None' || (wanted.goal === 'Delete' && !progress)) return wanted;

  const { had, withdrawn } = heldBy(origin, progress);
  const permitted = permitIn(origin, permit) !== undefined;
  const stopped =
    permitted && (rollout.course?.halted !== undefined || rollout.paused !== undefined);
  const waiting = good !== target && had !== target && (!permitted || stopped);
  const ahead = had && had.revision > (good?.revision ?? 0) ? had : good;
  const entry =
    (hold && had) || (waiting || (had && had.revision > target.revision) ? ahead : target);
  const source = entry === target ? wanted : entry && at(entry);
  if (!entry || !source || (entry !== target && source.goal !== 'Apply'))
    return waiting && wanted.goal === 'Apply'
      ? { ...wanted, hold: hold ?? AWAITING_WAVE, behind: true }
      : { ...wanted, hold };

  const unfinished = progress?.state !== 'Succeeded' && entry === had;
  const rollback =
    (withdrawn ? entry.revision < withdrawn.revision : unfinished && progress?.rollback) ||
    undefined;
  // One that could not be reached has yet to start, and must not once it can.
  const unstarted =
    stopped && unfinished && progress?.fresh && progress.attempts > 0 ? AWAITING_WAVE : undefined;
  return {
    ...source,
    // The edit that suspends a source is itself a generation, which must not make what it has look outdated.
    revision: hold && progress && entry === had ? progress.revision : source.revision,
    hold: rollback && hold?.reason === OUTSIDE_WINDOW ? undefined : (hold ?? unstarted),
    rollback,
    behind: entry.revision < target.revision || undefined,
    stalled: (target !== latest && !undoingOf(rollout, latest)) || undefined,
    check: permitted ? rollout.course?.check : undefined,
  };
}
