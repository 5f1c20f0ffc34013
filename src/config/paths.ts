export type Path = readonly string[];

/** A path with dots between its keys. A dot within a key is written `\.`. */
export function pathText(path: Path): string {
  return path.reduce(childPath, "");
}

export function childPath(parent: string, key: string): string {
  const escaped = /[.\\]/.test(key) ? key.replace(/[.\\]/g, "\\$&") : key;
  return parent === "" ? escaped : `${parent}.${escaped}`;
}

/** The inverse of `pathText`. It also reads `list[0]` as `list.0`. */
export function splitPath(text: string): string[] {
  const keys = text.replace(/\[(-?\d+)\]/g, ".$1").match(/(?:\\.|[^.\\])+/gs) ?? [];
  return keys.map((key) => key.replace(/\\(.)/gs, "$1"));
}

/** The position that a key names in a list of this length. Negative keys count from the end. */
export function listIndex(key: string, length: number): number | undefined {
  if (!/^(0|-?[1-9]\d*)$/.test(key)) return undefined;
  const index = Number(key) < 0 ? Number(key) + length : Number(key);
  return index >= 0 && index < length ? index : undefined;
}

/** What plain data holds at a path, if anything. */
export function valueAt(root: unknown, path: Path): unknown {
  let value = root;
  for (const key of path) {
    if (Array.isArray(value)) value = value[listIndex(key, value.length) ?? -1];
    else if (typeof value === "object" && value !== null && Object.hasOwn(value, key)) value = Reflect.get(value, key);
    else return undefined;
  }
  return value;
}

/** A pattern in which `*` stands for any text, dots included, and `?` for one character. */
export function wildcard(pattern: string): RegExp {
  const source = pattern.replace(/\*+|[^\w]/g, (mark) => (mark[0] === "*" ? ".*" : mark === "?" ? "." : `\\${mark}`));
  return new RegExp(`^${source}$`, "s");
}
