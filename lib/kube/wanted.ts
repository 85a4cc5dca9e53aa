import { createHmac } from 'node:crypto';
import { MANAGED_BY_LABEL, PRUNE_ANNOTATION } from '../resources/distribution.ts';
import { canonicalJson, isObject, type JsonObject, valueAt, without } from '../resources/json.ts';
import { isSecret, type Manifest, type ObjectRef, refOf } from '../resources/manifest.ts';
import { LAST_APPLIED, type ObjectMeta } from '../resources/meta.ts';
import type { Redact } from './failure.ts';

/** A manifest, ready to send. */
export interface Wanted {
  ref: ObjectRef;
  body: Manifest;
  digest: string;
  once: boolean;
  keep: boolean;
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

export function forbidsPruning(metadata: ObjectMeta): boolean {
  return valueAt(metadata, 'annotations', PRUNE_ANNOTATION) === 'false';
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
  return { ref: refOf(body), body, digest, once, keep: forbidsPruning(metadata) };
}

function spellings(encoded: string): string[] {
  const text = Buffer.from(encoded, 'base64').toString();
  const lines = text.split('\n').map((line) => line.trim());
  return [encoded, text, JSON.stringify(text).slice(1, -1), ...lines];
}

/**
 * Admission webhooks like to quote what they refuse. Values of under four characters are masked
 * only in messages about their own Secret: elsewhere they would blot out ordinary words.
 */
export function redactorFor(wanted: Wanted[], subject?: Wanted): Redact {
  return (message) =>
    wanted
      .filter(({ body }) => isSecret(body))
      .flatMap((secret) =>
        Object.values(secret.body.data ?? {})
          .flatMap((value) => spellings(String(value ?? '')))
          .filter((value) => value.length >= (secret === subject ? 1 : 4)),
      )
      .sort((a, b) => b.length - a.length)
      .reduce((text, value) => text.replaceAll(value, '***'), message);
}
