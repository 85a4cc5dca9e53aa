import { gunzipSync } from 'node:zlib';
import { ScanCommand } from '@aws-sdk/client-dynamodb';
import { GetObjectCommand, ListObjectsV2Command } from '@aws-sdk/client-s3';
import { clientsOf } from './store.ts';

export const unleash = (name, federation, spec = {}, namespace = 'default') => ({
  apiVersion: 'unleash.nais.io/v1',
  kind: 'Unleash',
  metadata: { name, namespace },
  spec: { federation, ...spec },
});

export const federation = (name, spec, namespace = 'default') => ({
  apiVersion: 'spaceport.dev/v1alpha1',
  kind: 'Federation',
  metadata: { name, namespace },
  spec: { url: 'https://service.example.com', ...spec },
});

export const sharedSecret = (name, source, namespaces, spec = {}) => ({
  apiVersion: 'spaceport.dev/v1alpha1',
  kind: 'SharedSecret',
  metadata: { name, namespace: 'default' },
  spec: { source, namespaces, controlPlaneSelector: { names: ['one'] }, ...spec },
});

export const secretIn = (namespace, name) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, namespace },
});

/** A Secret's values on a cluster, decoded. */
export async function valuesOn(admin, namespace, name) {
  const found = await admin.get(secretIn(namespace, name));
  return (
    found &&
    Object.fromEntries(Object.entries(found.data ?? {}).map(([key, value]) => [key, atob(value)]))
  );
}

/** The value in clear, and in base64 at each of the three alignments. */
export function spellingsOf(value) {
  return [value, ...[0, 1, 2].map((shift) => btoa(' '.repeat(shift) + value).slice(4, -4))];
}

function unpacked(bytes) {
  return (bytes[0] === 0x1f && bytes[1] === 0x8b ? gunzipSync(bytes) : Buffer.from(bytes)).toString(
    'latin1',
  );
}

/** Every item of the table and every object of the bucket, unzipped where they are zipped. */
export async function dumpRegistry(fleet) {
  await using cleanup = new AsyncDisposableStack();
  const { dynamodb, s3 } = clientsOf(fleet.aws, cleanup);
  const { tableName: TableName, bucketName: Bucket } = fleet.installation.wiring;
  const texts = [];
  let ExclusiveStartKey;
  do {
    const page = await dynamodb.send(new ScanCommand({ TableName, ExclusiveStartKey }));
    for (const item of page.Items)
      texts.push(JSON.stringify(item), item.inventory?.B ? unpacked(item.inventory.B) : '');
    ExclusiveStartKey = page.LastEvaluatedKey;
  } while (ExclusiveStartKey);
  for (const { Key } of (await s3.send(new ListObjectsV2Command({ Bucket }))).Contents) {
    // It may have been replaced since the listing.
    const found = await s3
      .send(new GetObjectCommand({ Bucket, Key }))
      .catch((error) => (error.name === 'NoSuchKey' ? undefined : Promise.reject(error)));
    if (found) texts.push(unpacked(await found.Body.transformToByteArray()));
  }
  return texts.join('\n');
}
