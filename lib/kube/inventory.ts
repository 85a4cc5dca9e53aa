import { type ObjectRef, objectKey } from '../resources/manifest.ts';
import type { Removals } from '../resources/removals.ts';
import type { ApiResource } from './discovery.ts';
import type { Failure } from './failure.ts';
import type { Wanted } from './wanted.ts';

/** What the cluster held when the object was last found to match its manifest. */
export interface Applied {
  digest: string;
  resource: ApiResource;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  /** A hash of the fields that Spaceport owns. It changes when anyone else edits one of them. */
  fields: string;
}

export interface Kept {
  why: string;
  /** False if the reason may pass, so that the object is worth another look. */
  lasting: boolean;
}

/** One object that a source has, or may have, put on a cluster. */
export interface Entry extends ObjectRef {
  once?: true;
  listedAs?: string;
  /** Its last manifest asked that it never be pruned. */
  keep?: true;
  /** The source no longer wants it. */
  dropped?: true;
  applied?: Applied;
  failure?: Failure;
  kept?: Kept;
}

/**
 * The inventory to record before touching the cluster: all that is wanted, in order, and all that
 * is still to be pruned. An object that is neither wanted nor among the removals is let go.
 */
export function widen(inventory: Entry[], wanted: Wanted[], removals: Removals): Entry[] {
  const known = new Map(inventory.map((entry) => [objectKey(entry), entry]));
  const current = wanted.map(({ ref, once, listedAs }): Entry => {
    const { applied, failure } = known.get(objectKey(ref)) ?? {};
    known.delete(objectKey(ref));
    return { ...ref, once: once || undefined, listedAs, applied, failure };
  });
  const fates = new Map(known.size > 0 ? removals : []);
  const dropped = [...known].flatMap(([key, entry]): Entry[] => {
    const fate = fates.get(entry.listedAs ?? key);
    const once = entry.once || fate === 'Once' || undefined;
    return fate ? [{ ...entry, dropped: true, once, keep: fate === 'Annotated' || undefined }] : [];
  });
  return [...dropped, ...current];
}

/** Whether Spaceport keeps this object matching its manifest. */
export function isWatched(entry: Entry): entry is Entry & { applied: Applied } {
  return entry.applied !== undefined && !entry.once && !entry.dropped;
}
