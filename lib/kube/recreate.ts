import { forbidsPruning, RECREATE_ANNOTATION } from '../resources/distribution.ts';
import { valueAt } from '../resources/json.ts';
import { kindKey, type Manifest } from '../resources/manifest.ts';
import type { ObjectMeta } from '../resources/meta.ts';
import type { Address, Cluster } from './cluster.ts';
import { ApiError, hasCode } from './errors.ts';
import { CRD, NAMESPACE } from './stages.ts';
import type { Wanted } from './wanted.ts';

/** Deleting one of these takes data, or other objects, with it. */
const NEVER = ['/PersistentVolumeClaim', '/PersistentVolume', NAMESPACE, CRD];
const IMMUTABLE =
  /immutable|cannot change roleRef|may not change once set|updates to .* are forbidden|updates may not change/;

export function isImmutableChange(error: unknown): boolean {
  return hasCode(error, 422) && error.causes.some(({ message }) => IMMUTABLE.test(message));
}

function takesClaimsAlong(object: Manifest | undefined): boolean {
  return (
    valueAt(object, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete'
  );
}

/**
 * Deletes an object that cannot be changed to match, if its manifest opts in, and otherwise throws
 * the refusal. Returns whether the object has gone.
 */
export async function clearForRecreation(
  cluster: Cluster,
  address: Address,
  { ref, body }: Wanted,
  live: ObjectMeta,
  refusal: ApiError,
): Promise<boolean> {
  if (body.metadata.annotations?.[RECREATE_ANNOTATION] !== 'true') throw refusal;
  if (
    NEVER.includes(kindKey(ref)) ||
    forbidsPruning(live) ||
    forbidsPruning(body.metadata) ||
    takesClaimsAlong(await cluster.read(address))
  ) {
    throw new ApiError(
      422,
      `not recreated, since it is protected or holds data: ${refusal.message}`,
    );
  }
  await cluster.checkCreation(address, body);
  return (await cluster.delete(address, live)) === undefined;
}
