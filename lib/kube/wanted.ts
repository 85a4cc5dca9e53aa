import { createHmac } from 'node:crypto';
import { MANAGED_BY_LABEL } from '../resources/distribution.ts';
import { canonicalJson, without } from '../resources/json.ts';
import {
  isSecret,
  type Manifest,
  type ObjectRef,
  objectKey,
  refOf,
  withSecretData,
} from '../resources/manifest.ts';
import { LAST_APPLIED, type ObjectMeta } from '../resources/meta.ts';

/** A manifest, ready to send. */
export interface Wanted {
  ref: ObjectRef;
  body: Manifest;
  digest: string;
  once: boolean;
  /** It only has to exist, and is nobody's: it gets no label, and one that is there will do. */
  ensure?: true;
  /** Its key as the manifest has it, where it was given a namespace since. */
  listedAs?: string;
}

export interface Origin {
  owner: string;
  once: boolean;
  /** Keeps a digest, which is stored in clear, from confirming a guess at a secret. */
  salt: string;
  /** For a manifest that names none. */
  namespace?: string;
}

/** On any other kind that has no namespace, one does no harm and only shows in messages. */
const CLUSTER_SCOPED =
  /^(Cluster.*|.*Class|.*WebhookConfiguration|Namespace|CustomResourceDefinition|APIService|PersistentVolume)$/;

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

export function want(manifest: Manifest, { owner, once, salt, namespace }: Origin): Wanted {
  const listed = refOf(manifest);
  const placed =
    namespace &&
    !listed.namespace &&
    !(CLUSTER_SCOPED.test(listed.kind) && /^$|\.k8s\.io$/.test(listed.group));
  const annotations = without(manifest.metadata.annotations ?? {}, LAST_APPLIED);
  const metadata = {
    ...without(manifest.metadata, ...SERVER_FIELDS),
    ...(placed && { namespace }),
    labels: { ...manifest.metadata.labels, [MANAGED_BY_LABEL]: owner },
    annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
  };
  const body = { ...normalize(manifest), metadata };
  const digest = createHmac('sha256', salt)
    .update(canonicalJson(body))
    .digest('base64url')
    .slice(0, 22);
  return { ref: refOf(body), body, digest, once, listedAs: placed ? objectKey(listed) : undefined };
}

export function ensureNamespace(name: string): Wanted {
  const body = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  return { ref: refOf(body), body, digest: 'ensured', once: true, ensure: true };
}
