import type { Builder } from "./file.ts";

export interface Change {
  target: string;
  message: string;
}

/** How the builders that Python gives now differ from those in a file. */
export function changesBetween(stored: readonly Builder[], current: readonly Builder[]): Change[] {
  return current.flatMap(({ target, whole, fields }) => {
    const before = stored.find((builder) => builder.target === target);
    if (!before) return { target, message: "new builder" };
    if (before.whole === whole) return [];
    const names = [...fields.keys()];
    const kinds = {
      added: names.filter((name) => !before.fields.has(name)),
      removed: [...before.fields.keys()].filter((name) => !fields.has(name)),
      changed: names.filter((name) => before.fields.has(name) && before.fields.get(name) !== fields.get(name)),
    };
    const parts = Object.entries(kinds).flatMap(([kind, found]) => (found.length ? `${kind} ${found.join(", ")}` : []));
    return { target, message: parts.join("; ") || "changed its summary, its **kwargs or the order of its arguments" };
  });
}
