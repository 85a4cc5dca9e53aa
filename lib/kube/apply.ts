import { MANAGED_BY_LABEL } from '../resources/distribution.ts';
import { sameJson, without } from '../resources/json.ts';
import type { Manifest } from '../resources/manifest.ts';
import type { ObjectMeta } from '../resources/meta.ts';
import type { Address, Cluster } from './cluster.ts';
import { type ApiError, hasCode } from './errors.ts';
import { type Failure, rejected, waiting } from './failure.ts';
import { inheritFromKubectl } from './ownership.ts';
import { reclaim } from './reclaim.ts';
import { ownerOf, type Wanted } from './wanted.ts';

export type ApplyOutcome = { live: ObjectMeta; wrote: boolean } | { failure: Failure };

export interface ApplyRequest {
  address: Address;
  wanted: Wanted;
  owner: string;
  /** This very manifest was applied before, so the object needs a write only if it drifted. */
  appliedBefore: boolean;
  /** The object as a list has just shown it, which saves a read. */
  seen?: ObjectMeta;
}

const CONTENTION_RETRIES = 4;
const TERMINATING = waiting('Terminating', 'it is being deleted');

/** Pins a write to the state that was read, so that it cannot hit an object that changed hands. */
function pinned(body: Manifest, { uid, resourceVersion }: Partial<ObjectMeta>): Manifest {
  return { ...body, metadata: { ...body.metadata, uid, resourceVersion } };
}

/** Server-side apply has no create-only mode, but no live object is ever at this version. */
const ABSENT = { resourceVersion: '1' };

function content(object: Manifest): object {
  return { ...object, metadata: without(object.metadata, 'managedFields') };
}

function obstacle(live: ObjectMeta, owner: string): Failure | undefined {
  const current = ownerOf(live);
  if (current !== owner) {
    const whose = current ? `is managed by "${current}"` : 'already exists';
    return rejected(
      'Conflict',
      `conflict: it ${whose}; to adopt it, label it ${MANAGED_BY_LABEL}=${owner}`,
    );
  }
  return live.deletionTimestamp ? TERMINATING : undefined;
}

/** For a manifest that the server finds invalid, which may be only because of someone's edit. */
async function applyOverEdits(
  cluster: Cluster,
  { address, wanted }: ApplyRequest,
  live: ObjectMeta,
  refusal: ApiError,
): Promise<ObjectMeta> {
  const object = await cluster.read(address);
  const fields = refusal.causes.map(({ field }) => field);
  const managedFields = object && reclaim(object, wanted.body, fields);
  if (!managedFields) throw refusal;
  const taken = await cluster.patchMetadata(address, {
    resourceVersion: live.resourceVersion,
    managedFields,
  });
  try {
    return await cluster.apply(address, pinned(wanted.body, taken));
  } catch (error) {
    // The manifest itself is at fault, so the fields go back to those who had them.
    const { resourceVersion } = taken;
    if (hasCode(error, 422))
      await cluster.patchMetadata(address, { resourceVersion, managedFields: live.managedFields });
    throw error;
  }
}

async function update(
  cluster: Cluster,
  request: ApplyRequest,
  found: ObjectMeta,
): Promise<ApplyOutcome> {
  const { address, wanted, appliedBefore } = request;
  const managedFields = inheritFromKubectl(found);
  const live = managedFields
    ? await cluster.patchMetadata(address, {
        resourceVersion: found.resourceVersion,
        managedFields,
      })
    : found;
  try {
    if (appliedBefore) {
      // The server's own dry run knows what defaults, webhooks and other managers make of it.
      const after = await cluster.dryRun(address, pinned(wanted.body, live));
      const now = await cluster.read(address);
      if (now && sameJson(content(now), content(after))) return { live, wrote: false };
    }
    return { live: await cluster.apply(address, pinned(wanted.body, live)), wrote: true };
  } catch (error) {
    if (!hasCode(error, 422)) throw error;
    return { live: await applyOverEdits(cluster, request, live, error), wrote: true };
  }
}

async function attempt(cluster: Cluster, request: ApplyRequest): Promise<ApplyOutcome> {
  const { address, wanted, owner, seen } = request;
  const live = seen ?? (await cluster.readMetadata(address));
  if (!live)
    return { live: await cluster.apply(address, pinned(wanted.body, ABSENT)), wrote: true };
  if (wanted.ensure && !live.deletionTimestamp) return { live, wrote: false };
  const failure = wanted.ensure ? TERMINATING : obstacle(live, owner);
  if (failure) return { failure };
  return wanted.once ? { live, wrote: false } : update(cluster, request, live);
}

/** Runs a read-then-write step again, from the read, when the object changed in between. */
export async function despiteContention<T>(step: (first: boolean) => Promise<T>): Promise<T> {
  for (let retries = 0; ; retries++) {
    try {
      return await step(retries === 0);
    } catch (error) {
      if (!hasCode(error, 409) || retries === CONTENTION_RETRIES) throw error;
    }
  }
}

/** Makes one object match its manifest, provided that it is absent or names this owner. */
export function applyObject(cluster: Cluster, request: ApplyRequest): Promise<ApplyOutcome> {
  return despiteContention((first) =>
    attempt(cluster, first ? request : { ...request, seen: undefined }),
  );
}
