import { createHmac } from 'node:crypto';
import { MANAGED_BY_LABEL } from '../resources/distribution.ts';
import { canonicalJson, isObject, type JsonObject, without } from '../resources/json.ts';
import { isSecret, type Manifest, type ObjectRef, refOf } from '../resources/manifest.ts';
import { LAST_APPLIED, type ObjectMeta } from '../resources/meta.ts';

/** A manifest, ready to send. */
export interface Wanted {
  ref: ObjectRef;
  body: Manifest;
  digest: string;
  once: boolean;
}

// A manifest saved with `kubectl get` carries these, and they describe some other cluster.
const SERVER_FIELDS = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
] as const;

/** The server never removes a key dropped from `stringData`, and edits to one go unseen. */
function withSecretData({ stringData, ...secret }: Manifest): Manifest {
  if (!isObject(stringData)) return secret;
  const encoded = Object.entries(stringData).map(([key, text]) => [
    key,
    Buffer.from(String(text ?? '')).toString('base64'),
  ]);
  return { ...secret, data: { ...(secret.data as JsonObject), ...Object.fromEntries(encoded) } };
}

function normalize(manifest: Manifest): Manifest {
  if (isSecret(manifest)) return withSecretData(manifest);
  // A controller fills in an aggregated role's rules, and sending any would wipe them each time.
  if (manifest.kind === 'ClusterRole' && manifest.aggregationRule) {
    return without(manifest, 'rules') as Manifest;
  }
  return manifest;
}

export function ownerOf(metadata: ObjectMeta): string | undefined {
  return metadata.labels?.[MANAGED_BY_LABEL];
}

/** The salt keeps a digest, which is stored in clear, from confirming a guess at a secret. */
export function want(manifest: Manifest, owner: string, once: boolean, salt: string): Wanted {
  const annotations = without(manifest.metadata.annotations ?? {}, LAST_APPLIED);
  const metadata = {
    ...without(manifest.metadata, ...SERVER_FIELDS),
    labels: { ...manifest.metadata.labels, [MANAGED_BY_LABEL]: owner },
    annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
  };
  const body = { ...normalize(manifest), metadata };
  const digest = createHmac('sha256', salt)
    .update(canonicalJson(body))
    .digest('base64url')
    .slice(0, 22);
  return { ref: refOf(body), body, digest, once };
}
