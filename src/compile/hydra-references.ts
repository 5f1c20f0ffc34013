import type { Path } from "../config/paths.ts";
import { splitPath } from "../config/paths.ts";
import { Late } from "../config/reference/late.ts";
import { type Argument, type Interpolation, parseTemplate, type Template } from "../config/reference/parse.ts";
import type { Slot } from "../config/slot.ts";
import { childrenOf } from "../config/tree.ts";
import { launcherPart } from "./layers.ts";
import type { Resolution } from "./resolution.ts";

/** The resolvers whose first argument names a key. */
const READS_A_KEY = /^oc\.(select|deprecated|dict\.\w+)$/;
/** The worker fills these before OmegaConf sees the config, so their arguments cannot wait for it. */
const FILLED_BY_WORKER = ["run", "project", "package", "cluster", "now", "secret"];

/**
 * The references that the plan has resolved, as they were written. The job puts them back, so that they follow a value
 * that the program assigns. One that OmegaConf could not resolve in the job keeps the plan's value.
 */
export function referencesOf({ config, composed, definition }: Resolution): { path: string[]; text: string }[] {
  const { resolvers = [] } = definition.hydra ?? {};
  const computed = Array.isArray(resolvers) ? [] : Object.keys(resolvers);
  const isInConfig = (path: Path) => path[0] !== "hydra" && !launcherPart(composed.draft, path);

  function worksInJob(part: Interpolation): boolean {
    if (part.kind === "key") return part.dots > 0 || isInConfig(part.keys.map(String));
    const name = part.name.join(".");
    if (FILLED_BY_WORKER.includes(name)) return part.args.flatMap(withinArgument).length === 0;
    const [first] = part.args;
    if (READS_A_KEY.test(name) && first && "parts" in first) return isInConfig(splitPath(first.parts.join("")));
    return !computed.includes(name);
  }

  function below(slot: Slot, path: string[]): { path: string[]; text: string }[] {
    const { written } = slot;
    // A schema may have changed the value.
    if (slot.field) return [];
    if (written.kind !== "leaf") {
      return [...childrenOf(written)].flatMap(([key, node]) =>
        node.kind === "leaf" && !String(node.value).includes("${")
          ? []
          : below(slot.child(key) as Slot, [...path, key]),
      );
    }
    const text = written.value;
    if (typeof text !== "string" || (slot.value instanceof Late && `${slot.value}` === text)) return [];
    const parts = within(parseTemplate(text));
    const readsConfig = parts.some((part) => part.kind === "key" || READS_A_KEY.test(part.name.join(".")));
    return readsConfig && parts.every(worksInJob) ? [{ path, text }] : [];
  }

  // Sorted, since the order of keys must not change a plan's hash.
  return below(config, []).sort((a, b) => (a.path.join("\0") < b.path.join("\0") ? -1 : 1));
}

/** Every interpolation in a template, nested ones included. */
function within(template: Template): Interpolation[] {
  return template.flatMap((part) => {
    if (typeof part === "string") return [];
    return [
      part,
      ...(part.kind === "key" ? within(part.keys) : [...within(part.name), ...part.args.flatMap(withinArgument)]),
    ];
  });
}

function withinArgument(argument: Argument): Interpolation[] {
  if (argument.kind === "list") return argument.items.flatMap(withinArgument);
  return argument.kind === "dict" ? argument.entries.flat().flatMap(withinArgument) : within(argument.parts);
}
