/** A key as Python holds it. */
export type PythonKey = string | number | bigint;

// An object turns integer keys into text, and moves them to its front in ascending order.
const remembered = new WeakMap<object, readonly PythonKey[]>();

/** Remembers a resolved mapping's keys, in the order in which they were written. */
export function rememberKeys(record: object, keys: readonly PythonKey[]): void {
  remembered.set(record, keys);
}

export function pythonKeys(record: object): readonly PythonKey[] {
  return remembered.get(record) ?? Object.keys(record);
}

/** Adds the integer keys of each mapping within a resolver's result to `found`, and says whether there are any. */
export function collectIntegerKeys(value: unknown, found: Map<unknown, ReadonlySet<string>>): boolean {
  if (typeof value !== "object" || value === null) return false;
  const integers = remembered.get(value)?.filter((key) => typeof key !== "string") ?? [];
  if (integers.length > 0) found.set(value, new Set(integers.map(String)));
  return Object.values(value).filter((item) => collectIntegerKeys(item, found)).length + integers.length > 0;
}
