import { AWAITING_APPROVAL } from '../../reconcile/state.ts';
import { sameJson } from '../../resources/json.ts';
import { uidOf } from '../../resources/meta.ts';
import {
  barOn,
  DELETION,
  latestOf,
  type Permit,
  type RolloutState,
  refugeOf,
  returnedTo,
  targetOf,
  undoingOf,
} from '../../resources/rollout/ledger.ts';
import type { RolloutStatus } from '../../resources/rollout/report.ts';
import type { Deployment } from '../deployment.ts';
import { type StoredSource, subjectOf } from '../sources.ts';
import { andOthers } from '../wording.ts';
import { advance, type Step } from './advance.ts';
import { memberOf } from './members.ts';
import { isUnderWay, permitIn } from './standing.ts';

export interface Steering {
  rollout: RolloutState;
  /** Those that are new or have changed, by space UID. */
  permits: Map<string, Permit>;
  /** While the waves are under way. */
  step?: Step;
}

/** Takes a source's rollout one step further. */
export function steer(
  origin: StoredSource,
  deployments: Deployment[],
  tickMs: number,
  now: number,
): Steering {
  const { rollout: state, resource } = origin;
  if (!isUnderWay(origin)) return { rollout: { ...state, course: undefined }, permits: new Map() };

  const { revision } = targetOf(origin);
  const spec = resource.spec.rollout ?? {};
  const going = state.course?.revision === revision ? state.course : undefined;
  // A space that is only finishing an earlier removal has no part in this.
  const members = deployments
    .filter(
      ({ source, permit }) => source.goal === 'Apply' || source.behind || permitIn(origin, permit),
    )
    .map(memberOf);
  const step = advance({
    spec,
    course: going ?? { revision, startedAt: now, opened: [] },
    members,
    paused: state.paused !== undefined,
    approved: (state.approvals ?? [])
      .filter((given) => given.revision === revision)
      .map(({ gate }) => gate),
    tickMs,
    now,
  });
  const good = refugeOf(origin);
  if (step.faulty && spec.onFailure === 'Rollback' && good)
    return {
      rollout: returnedTo(origin, good, { cause: step.message, automatic: true }),
      permits: new Map(),
    };
  // With no space to try it on, nothing is proved, and the first to be selected must not all get it at once.
  if (step.phase === 'Complete' && members.length === 0)
    return { rollout: { ...state, course: undefined }, permits: new Map() };
  if (step.phase === 'Complete')
    return {
      rollout: { ...state, course: undefined, completed: [...(state.completed ?? []), revision] },
      permits: new Map(),
    };

  const changed = deployments.flatMap(({ space, permit: before }): [string, Permit][] => {
    const permit = step.permits.get(space.metadata.name);
    return permit && !sameJson(permit, before) ? [[uidOf(space), permit]] : [];
  });
  return { rollout: { ...state, course: step.course }, permits: new Map(changed), step };
}

export function commandFor(origin: StoredSource, verb: string): string {
  const { kind, metadata } = subjectOf(origin.resource);
  return `spaceport rollout ${verb} ${kind.toLowerCase()}/${metadata.name} -n ${origin.resource.metadata.namespace}`;
}

type Standing = Omit<RolloutStatus, 'revision' | 'waves'>;

/** Why the latest revision is not the one that goes out, if it is not. */
function barred(origin: StoredSource, deployments: Deployment[]): Standing | undefined {
  const latest = latestOf(origin);
  const bar = barOn(origin.rollout, latest);
  if (bar === 'Brake') {
    const message = `revision ${latest.revision} is held, since ${latest.brake}; to go ahead, run: ${commandFor(origin, 'approve')}`;
    return { phase: 'AwaitingApproval', gate: DELETION, message };
  }
  if (bar === 'Paused')
    return {
      phase: 'Paused',
      message: `revision ${latest.revision} waits for: ${commandFor(origin, 'resume')}`,
    };
  const undoing = undoingOf(origin.rollout, latest);
  if (!undoing) return undefined;
  const same =
    undoing.revision === latest.revision ? '' : ` is the same as ${undoing.revision}, which`;
  const what = `revision ${latest.revision}${same} was ${undoing.automatic ? 'rolled back:' : 'undone'} ${undoing.cause}`;
  const away = deployments.filter(({ progress }) => progress?.state !== 'Succeeded');
  const [first] = away;
  if (!first) return { phase: undoing.automatic ? 'RolledBack' : 'Undone', message: what };
  const why = first.source.hold?.message ?? first.progress?.message;
  return {
    phase: 'RollingBack',
    message: `${what}; waiting for ${first.space.metadata.name}${andOthers(away.length)}${why ? `: ${why}` : ''}`,
  };
}

/** What stands in the rollout's way, other than single jobs. `origin` has the state that `step` led to. */
export function obstacleTo(
  origin: StoredSource,
  deployments: Deployment[],
  step: Step | undefined,
): Standing | undefined {
  if (origin.resource.metadata.deletionTimestamp) return undefined;
  const bar = barred(origin, deployments);
  // After an undo to a revision that never came through, that one's waves are what there is to tell.
  if (bar && (!step || bar.gate || bar.phase === 'Paused')) return bar;
  const braked = deployments.filter(({ progress }) => progress?.reason === AWAITING_APPROVAL);
  if (braked[0]) {
    const message = `${braked[0].space.metadata.name}${andOthers(braked.length)}: ${braked[0].progress?.message}; to go ahead, run: ${commandFor(origin, 'approve')}`;
    return { phase: 'AwaitingApproval', gate: DELETION, message };
  }
  if (!step) return undefined;
  const { phase, gate, message } = step;
  const verb = (
    { AwaitingApproval: 'approve', Paused: 'resume', Halted: 'resume' } as Record<string, string>
  )[phase];
  return {
    phase,
    gate,
    message: verb ? `${message}; to go on, run: ${commandFor(origin, verb)}` : message,
  };
}
