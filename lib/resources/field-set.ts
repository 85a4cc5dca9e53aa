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

/** The set that holds `below` at a path of field names, and nothing else. */
export function fieldSetAt(path: string[], below: FieldSet = {}): FieldSet {
  return path.reduceRight((inner: FieldSet, name) => ({ [`f:${name}`]: inner }), below);
}

/** Removes a field and all beneath it, along with parents that held nothing else. */
export function withoutField(set: FieldSet, [name, ...rest]: string[]): FieldSet {
  const entries = Object.entries(set).flatMap(([key, below]): [string, unknown][] => {
    if (key !== `f:${name}`) return [[key, below]];
    if (rest.length === 0 || !isObject(below)) return [];
    const left = withoutField(below, rest);
    return Object.keys(left).length > 0 ? [[key, left]] : [];
  });
  return Object.fromEntries(entries);
}
