import { UsageError } from "../base/errors.ts";
import { isTypo } from "../base/suggest.ts";
import { childPath } from "./paths.ts";
import { Late, toTemplates } from "./reference/late.ts";
import type { Resolver } from "./resolve.ts";
import { INVALID, type Slot } from "./slot.ts";
import { childrenOf } from "./tree.ts";
import { Float, isRecord, setKey } from "./values.ts";

/** Thrown at code that reads a late value, which would otherwise compute with the text of its template. */
export class LateRead extends UsageError {
  constructor(
    readonly path: string,
    readonly late: Late,
  ) {
    super(`reads ${path}, which is late (${late}). Only a reference can hold it, as in "\${${path}}".`);
  }
}

/** Resolved data for the user's code: plain numbers, and keys that throw when read if they are invalid or late. */
export function guardedView(value: unknown, path: string): unknown {
  if (value === INVALID) throw INVALID;
  if (value instanceof Late) throw new LateRead(path, value);
  if (value instanceof Float) return value.value;
  if (!Array.isArray(value) && !isRecord(value)) return value;
  const view = (Array.isArray(value) ? [...value] : { ...value }) as Record<string, unknown>;
  for (const key of Object.keys(view)) {
    const item = view[key];
    if (item === INVALID || item instanceof Late) {
      Object.defineProperty(view, key, { get: () => guardedView(item, childPath(path, key)) });
    } else if (item instanceof Float) view[key] = item.value;
    else if (typeof item === "object" && item !== null) view[key] = guardedView(item, childPath(path, key));
  }
  return view;
}

/** The same for a function within the config: each key resolves only when it is read. */
export function lazyView(resolver: Resolver, slot: Slot, asTemplates: boolean): unknown {
  if (slot.written.kind === "leaf") {
    const value = resolver.resolve(slot);
    return guardedView(asTemplates ? toTemplates(value) : value, slot.path);
  }
  const keys = (slot.node.kind === "list" ? [] : {}) as Record<string, unknown>;
  for (const [key] of childrenOf(slot.node)) setKey(keys, key, UNREAD);
  for (const key of slot.below.keys) {
    if (!Object.hasOwn(keys, key) && !slot.below.of(key)?.optional) setKey(keys, key, INVALID);
  }
  return new Proxy(keys, {
    set() {
      throw new UsageError(
        `changes ${slot.path || "the config"}, which a function may only read. Change a copy of it.`,
      );
    },
    get(_keys, key) {
      const held = Reflect.get(keys, key);
      if (held === UNREAD) return lazyView(resolver, slot.child(key as string) as Slot, asTemplates);
      if (held === INVALID) throw INVALID;
      if (held === undefined && typeof key === "string") refuseTypo(key, Object.keys(keys), slot);
      return held;
    },
  });
}

const UNREAD = Symbol("resolved when read");

/** A key that is not there reads as undefined, which would end up in text as such, or choose the wrong branch. */
function refuseTypo(key: string, present: string[], slot: Slot): void {
  if (slot.node.kind === "list" || slot.below.keys.includes(key)) return;
  const meant = present.find((known) => isTypo(key, known));
  if (meant === undefined) return;
  const advice = `Did you mean ${childPath(slot.path, meant)}? To ask whether it is set, use the in operator.`;
  throw new UsageError(`reads ${childPath(slot.path, key)}, which does not exist. ${advice}`);
}
