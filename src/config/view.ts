import { UsageError } from "./errors.ts";
import { childPath } from "./paths.ts";
import { Late, toTemplates } from "./reference/late.ts";
import type { Resolver } from "./resolve.ts";
import { INVALID, type Slot } from "./slot.ts";
import { isSlip } from "./suggest.ts";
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
  const view = (Array.isArray(value) ? [] : {}) as Record<string, unknown>;
  for (const [key, item] of Object.entries(value)) {
    if (item === INVALID || item instanceof Late)
      defineGetter(view, key, () => guardedView(item, childPath(path, key)));
    else setKey(view, key, typeof item === "object" ? guardedView(item, childPath(path, key)) : item);
  }
  return view;
}

/** The same for a function within the config: each key resolves only when it is read. */
export function lazyView(resolver: Resolver, slot: Slot, asTemplates: boolean): unknown {
  if (slot.written.kind === "leaf") {
    const value = resolver.resolve(slot);
    return guardedView(asTemplates ? toTemplates(value) : value, slot.path);
  }
  const view = slot.node.kind === "list" ? [] : {};
  for (const [key] of childrenOf(slot.node))
    defineGetter(view, key, () => lazyView(resolver, slot.child(key) as Slot, asTemplates));
  for (const key of slot.below.keys) {
    if (!slot.child(key) && !slot.below.of(key)?.optional) defineGetter(view, key, () => guardedView(INVALID, key));
  }
  return slot.node.kind === "list" ? view : refusingSlips(view, slot);
}

/** A key that is not there reads as undefined, which would end up in text as such, or choose the wrong branch. */
function refusingSlips(view: object, slot: Slot): object {
  return new Proxy(view, {
    get(_view, key) {
      if (typeof key === "symbol" || key in view || slot.below.keys.includes(key)) return Reflect.get(view, key);
      const meant = Object.keys(view).find((known) => isSlip(key, known));
      if (meant === undefined) return undefined;
      const advice = `Did you mean ${childPath(slot.path, meant)}? To ask whether it is set, use the in operator.`;
      throw new UsageError(`reads ${childPath(slot.path, key)}, which does not exist. ${advice}`);
    },
  });
}

function defineGetter(view: object, key: string, get: () => unknown): void {
  Object.defineProperty(view, key, { get, enumerable: true });
}
