import { launcherSchema } from "../../schemas/launcher.ts";
import type { KeyMeta, Plan } from "../../schemas/plan.ts";
import { UsageError } from "../base/errors.ts";
import { nearest, offer } from "../base/suggest.ts";
import { type Path, pathText, splitPath, valueAt } from "../config/paths.ts";
import { fieldAt, fieldOf, fieldsBelow } from "../config/schema/field.ts";
import { childOf, type Node } from "../config/tree.ts";
import { exactConfig } from "../plan/plan-file.ts";
import { draftOf } from "./compile.ts";
import { keyMetaOf } from "./key-meta.ts";

export interface Explanation extends Partial<KeyMeta> {
  key: string;
  /** Undefined for a key that a schema knows and nothing has set. */
  value: unknown;
  description: string | undefined;
  /** The keys that its last value refers to. */
  follows: Explanation[];
}

/** Where a key's value came from. A section gives one explanation for each key within it. */
export function explain(plan: Plan, key: string): Explanation[] {
  const keys = Object.keys(plan.meta.keys);
  const prefix = keys.includes("recipe.launcher.nodes") ? ["recipe", "launcher"] : ["launcher"];
  const config = exactConfig(plan);
  const inLauncher = (path: Path) => prefix.every((name, index) => path[index] === name);
  const read = (path: Path) =>
    inLauncher(path) ? valueAt(plan.launcher, path.slice(prefix.length)) : valueAt(config, path);

  function fieldFor(path: Path) {
    const draft = draftOf(plan);
    let node: Node | undefined = inLauncher(path) ? draft?.launcher : draft?.config;
    let field = inLauncher(path) ? fieldOf(launcherSchema) : draft?.field;
    for (const name of path.slice(inLauncher(path) ? prefix.length : 0)) {
      const below = node && fieldsBelow(field, node);
      node = childOf(node, name);
      field = node || below?.keys.includes(name) ? below?.of(name) : undefined;
    }
    return node ? fieldAt(field, node) : field;
  }

  function one(path: Path, seen: string[]): Explanation {
    const name = pathText(path);
    const meta = read(path) === undefined ? undefined : keyMetaOf(plan, name);
    const references = [...(meta?.origins.at(-1)?.value ?? "").matchAll(/(?<!\\)\$\{\s*(\.*)([^${}:\s]+)\s*\}/g)];
    const targets = references.map(([, dots = "", rest = ""]) => [
      ...(dots ? path.slice(0, -dots.length) : []),
      ...splitPath(rest),
    ]);
    const fresh = targets.filter((target) => read(target) !== undefined && !seen.includes(pathText(target)));
    const follows = fresh.map((target) => {
      seen.push(pathText(target));
      return one(target, seen);
    });
    return { key: name, value: read(path), description: fieldFor(path)?.description, ...meta, follows };
  }

  const typed = splitPath(key);
  const path = typed[0] === "recipe" && read(typed) === undefined ? [...prefix, ...typed.slice(2)] : typed;
  const within = keys.filter((known) => known.startsWith(`${pathText(path)}.`));
  if (within.length > 0) return within.map((known) => one(splitPath(known), []));
  if (path.length > 0 && (read(path) !== undefined || fieldFor(path))) return [one(path, [])];
  const close = nearest(key, keys) ?? keys.find((known) => known.endsWith(`.${key}`));
  const sections = [...new Set(keys.map((known) => splitPath(known)[0] ?? ""))];
  throw new UsageError(`${plan.recipe} has no key ${key}. ${close ? `Did you mean ${close}?` : offer(key, sections)}`);
}
