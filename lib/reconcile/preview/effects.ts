import { diffOf } from '../../kube/diff.ts';
import type { Failure, Redact } from '../../kube/failure.ts';
import type { Deed } from '../../kube/rehearsal.ts';
import { displayName, type ObjectRef } from '../../resources/manifest.ts';
import type { Effect } from '../../resources/plan.ts';
import { AWAITING_APPROVAL } from '../state.ts';

export type Finding = Omit<Effect, 'source'>;

const byObject = (a: Finding, b: Finding): number => (a.object < b.object ? -1 : 1);

/** In an order that does not depend on which request came back first. A write that would change nothing is left out. */
export function findingsIn(deeds: Deed[], redact: Redact): Finding[] {
  return deeds
    .flatMap(({ action, ref, before, after }): Finding[] => {
      const object = displayName(ref);
      if (!before)
        return [{ action, object, message: after ? undefined : 'the server cannot check it yet' }];
      if (!after)
        return [
          {
            action,
            object,
            message: 'the server cannot check it yet, so there is no diff; Pods may restart',
          },
        ];
      const diff = diffOf(before, after, redact);
      return diff.length > 0 || action === 'adopt' ? [{ action, object, diff }] : [];
    })
    .sort(byObject);
}

export function findingFor(ref: ObjectRef, { class: sort, reason, message }: Failure): Finding {
  const otherwise = sort === 'Waiting' || reason === AWAITING_APPROVAL ? 'wait' : 'refuse';
  return {
    action: reason === 'Conflict' || reason === 'ObjectExists' ? 'conflict' : otherwise,
    object: displayName(ref),
    message: message.replace(/^conflict: /, ''),
  };
}
