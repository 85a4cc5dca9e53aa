import { clip } from '../limits.ts';
import type { Removals } from '../removals.ts';

const MIN_OBJECTS = 10;
const NAMED = 10;

export function isMassDeletion(going: number, all: number): boolean {
  return going >= MIN_OBJECTS && going > all / 2;
}

export function describeMassDeletion(names: string[], all: number): string {
  const more = names.length > NAMED ? ` and ${names.length - NAMED} more` : '';
  return `it would delete ${names.length} of ${all} objects: ${clip(names.slice(0, NAMED).join(', '), 600)}${more}`;
}

/** Those of the `listed` objects that a later revision, with these removals, prunes. */
export function prunedOf(listed: Removals, removals: Removals): string[] {
  const fates = new Map(removals);
  return listed
    .filter(([key]) => fates.get(key) === 'Prune')
    .map(([key]) => key.slice(key.indexOf('/') + 1));
}
