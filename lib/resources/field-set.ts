import { isObject, type JsonObject } from './json.ts';

/** A `fieldsV1` tree from `managedFields`, such as `{"f:data": {"f:key": {}}}`. */
export type FieldSet = JsonObject;

export function union(a: FieldSet, b: FieldSet): FieldSet {
  const merged = new Map(Object.entries(a));
  for (const [key, theirs] of Object.entries(b)) {
    const ours = merged.get(key);
    merged.set(key, isObject(ours) && isObject(theirs) ? union(ours, theirs) : theirs);
  }
  return Object.fromEntries(merged);
}

/** The set that holds one path of field names. */
export function fieldSetAt(path: string[]): FieldSet {
  return path.reduceRight((inner: FieldSet, name) => ({ [`f:${name}`]: inner }), {});
}

/** Parents that held nothing else go too. */
export function difference(set: FieldSet, taken: FieldSet): FieldSet {
  const entries = Object.entries(set).flatMap(([key, below]): [string, unknown][] => {
    const gone = Object.hasOwn(taken, key) ? taken[key] : undefined;
    if (!isObject(gone) || !isObject(below)) return [[key, below]];
    const left = difference(below, gone);
    return Object.keys(left).length > 0 ? [[key, left]] : [];
  });
  return Object.fromEntries(entries);
}
