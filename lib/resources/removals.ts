import { limits } from './limits.ts';

/** What is to become of an object whose manifest has gone: pruned, or kept for one of two reasons. */
export type Fate = 'Prune' | 'Annotated' | 'Once';

/** By object key, oldest first. */
export type Removals = [string, Fate][];

/** An object that falls off the end is left on the clusters, which is the safe way to err. */
const REMEMBERED = 4 * limits.revisionObjects;

/**
 * A space may miss any number of revisions, among them the one that protected an object or the one
 * that orphaned it. So each revision says for itself what may be pruned, and nothing else ever is.
 */
export function removalsAfter(
  earlier: Removals,
  listedBefore: Removals,
  listedNow: Removals,
): Removals {
  const listed = new Map(listedNow);
  return [...earlier, ...listedBefore].filter(([key]) => !listed.has(key)).slice(-REMEMBERED);
}
