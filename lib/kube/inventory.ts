import { type ObjectRef, objectKey } from '../resources/manifest.ts';
import type { Removals } from '../resources/removals.ts';
import type { HelmOptions } from '../resources/service-spec.ts';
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
  /** It no longer matches its manifest, and was left so. */
  drifted?: 'Changed' | 'Deleted';
  /** As of `resourceVersion`, and by the custom check with this digest. Without a `message`, it is healthy. */
  health?: { resourceVersion?: string; check?: string; failed?: true; message?: string };
  /** For an entry that is a Helm release, not an object. */
  release?: ReleaseState;
}

export interface ReleaseState {
  /** Service keys. It is uninstalled before these are. */
  dependsOn: string[];
  /** As its service last had them, which is how it is uninstalled. */
  options: HelmOptions;
  /** What its name was rendered from. While that is the same, so is the name. */
  namedFor?: string;
  deployed?: {
    /** Of Helm's record of the revision that `objects` are about. */
    uid?: string;
    /** A digest of all that the revision was made from. */
    intent: string;
    /** Its template, if that is only a step on the way. */
    via?: string;
    /** Its workloads have been seen ready. */
    ready?: true;
  };
  objects: Entry[];
  /** Failures that cost something to repeat, such as a Helm revision each. */
  setback?: { attempts: number; retryAt?: number; failure: Failure };
  /** What there is to say of a release that has not failed. */
  remark?: { reason: 'Drifted' | 'DryRun' | 'Disabled'; message: string };
  /** For Dapr: the revision, and the certificates, that workloads have been restarted for. */
  rolledOut?: { change: string; certificate?: string };
  /** Spaceport has begun to uninstall it. */
  uninstalling?: true;
  /** The whole list has been provisioned with it. */
  provisioned?: true;
  verdict?: { ready: boolean; since: number };
}

/**
 * The inventory to record before touching the cluster: all that is wanted, in order, and all that
 * is still to be pruned. An object that is neither wanted nor among the removals is let go.
 */
export function widen(
  inventory: Entry[],
  wanted: Pick<Wanted, 'ref' | 'once' | 'listedAs'>[],
  removals: Removals,
): Entry[] {
  const known = new Map(inventory.map((entry) => [objectKey(entry), entry]));
  const current = wanted.map(({ ref, once, listedAs }): Entry => {
    const { applied, failure, drifted, health, release } = known.get(objectKey(ref)) ?? {};
    known.delete(objectKey(ref));
    return {
      ...ref,
      once: once || undefined,
      listedAs,
      applied,
      failure,
      drifted,
      health,
      release,
    };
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
