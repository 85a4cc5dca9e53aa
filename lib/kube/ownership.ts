import { type FieldSet, fieldSetAt, union, withoutField } from '../resources/field-set.ts';
import { isObject, valueAt } from '../resources/json.ts';
import type { ManagedFieldsEntry, ObjectMeta } from '../resources/meta.ts';
import { FIELD_MANAGER } from './cluster.ts';

/**
 * Those who wrote the whole object from a manifest. One-off commands such as `kubectl scale` or
 * `kubectl rollout restart`, and every controller, keep what is theirs.
 */
const MANIFEST_WRITERS = ['kubectl-client-side-apply', 'kubectl-create', 'kubectl'];

export function ownEntry(live: ObjectMeta): ManagedFieldsEntry | undefined {
  return live.managedFields?.find(
    ({ manager, operation }) => manager === FIELD_MANAGER && operation === 'Apply',
  );
}

/**
 * The `managedFields` that make Spaceport the heir of kubectl. Otherwise kubectl would go on
 * sharing every field of an adopted object, and none could ever be removed.
 */
export function inheritFromKubectl(live: ObjectMeta): ManagedFieldsEntry[] | undefined {
  if (ownEntry(live)) return undefined;
  const entries = live.managedFields ?? [];
  const writers = entries.filter(
    ({ manager, subresource }) => MANIFEST_WRITERS.includes(manager) && !subresource,
  );
  const [first] = writers;
  if (!first) return undefined;
  // Field sets of different API versions do not mix.
  const inherited = writers.filter(({ apiVersion }) => apiVersion === first.apiVersion);
  const fieldsV1 = inherited.map((entry) => entry.fieldsV1 ?? {}).reduce(union);
  return [
    { ...first, manager: FIELD_MANAGER, operation: 'Apply', fieldsV1 },
    ...entries.filter((entry) => !inherited.includes(entry)),
  ];
}

/**
 * The `managedFields` that give Spaceport the whole of the lists that the server complained about.
 * Editing a list item's key, such as a Service's port number, makes it someone else's item. Putting
 * the original back then fails on a duplicate name until that item is Spaceport's to remove.
 */
export function reclaimLists(live: ObjectMeta, fields: string[]): ManagedFieldsEntry[] | undefined {
  const own = ownEntry(live);
  if (!own) return undefined;
  const lists = fields
    .filter((field) => field.includes('['))
    .map((field) => field.replace(/\[.*/, '').split('.'));
  const taken: FieldSet[] = [];
  const others = (live.managedFields ?? [])
    .filter((entry) => entry !== own)
    .map((entry) => {
      if (entry.subresource || entry.apiVersion !== own.apiVersion) return entry;
      let fieldsV1 = entry.fieldsV1 ?? {};
      for (const path of lists) {
        const items = valueAt(fieldsV1, ...path.map((name) => `f:${name}`));
        if (!isObject(items)) continue;
        taken.push(fieldSetAt(path, items));
        fieldsV1 = withoutField(fieldsV1, path);
      }
      return { ...entry, fieldsV1 };
    });
  if (taken.length === 0) return undefined;
  return [{ ...own, fieldsV1: taken.reduce(union, own.fieldsV1 ?? {}) }, ...others];
}
