import { expect, it } from 'vitest';
import { decide } from '../../lib/reconcile/decide.ts';
import { afterUnreachable, afterWaiting } from '../../lib/reconcile/outcome.ts';
import { timingFor } from '../../lib/reconcile/timing.ts';

const source = { revision: 2, goal: 'Apply' };
const space = { phase: 'Active', clusterUID: 'a', activeSince: 10, retryOnRecovery: false };
const progress = {
  revision: 2,
  goal: 'Apply',
  clusterUID: 'a',
  state: 'Succeeded',
  attempts: 0,
  waits: 0,
  updatedAt: 20,
};
const recovered = { activeSince: 30 };

it.each([
  ['nothing new', {}, 'done'],
  ['a drift check asks', { recheck: true }, 'recheck'],
  ['a new revision', { progress: { revision: 1, state: 'Failed' } }, 'start'],
  ['the cluster was replaced', { space: { clusterUID: 'b' } }, 'start'],
  ['deselected', { source: { goal: 'None' } }, 'release'],
  ['still deselected', { source: { goal: 'None' }, progress: { goal: 'None' } }, 'done'],
  ['selected again', { progress: { goal: 'None' } }, 'start'],
  ['a worker died', { progress: { state: 'Running' } }, 'continue'],
  [
    'a repeated hint during a backoff',
    { progress: { state: 'Retrying', nextAttemptAt: 101 }, recheck: true },
    'wait',
  ],
  ['the backoff is over', { progress: { state: 'Retrying', nextAttemptAt: 100 } }, 'continue'],
  [
    'failed, and recovered',
    { progress: { state: 'Failed' }, space: recovered, recheck: true },
    'done',
  ],
  [
    'failed, and recovered with retryOnRecovery',
    { progress: { state: 'Failed' }, space: { ...recovered, retryOnRecovery: true } },
    'start',
  ],
  [
    'failed, with retryOnRecovery but no recovery',
    { progress: { state: 'Failed' }, space: { retryOnRecovery: true } },
    'done',
  ],
  [
    'a failed deletion, and recovered',
    { source: { goal: 'Delete' }, progress: { goal: 'Delete', state: 'Failed' }, space: recovered },
    'start',
  ],
])('%s', (_what, given, kind) => {
  const situation = {
    source: { ...source, ...given.source },
    space: { ...space, ...given.space },
    progress: { ...progress, ...given.progress },
    recheck: given.recheck ?? false,
    now: 100,
  };
  expect(decide(situation).kind).toBe(kind);
});

it('backs off for three attempts, and without end but with a cap for waiting', () => {
  const trace = (after, times) => {
    let at = progress;
    return Array.from({ length: times }, () => {
      at = after(at, { reason: 'Any', message: '' }, timingFor(60), 0);
      return at.nextAttemptAt / 1000 || at.state;
    });
  };
  expect(trace(afterUnreachable, 3)).toEqual([30, 60, 'Failed']);
  expect(trace(afterWaiting, 6)).toEqual([5, 10, 20, 40, 60, 60]);
});
