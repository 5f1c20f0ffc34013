import { fromLiteral } from "../config/literal.ts";
import type { Path } from "../config/paths.ts";
import type { Problem } from "../config/problems.ts";
import { findLate, toTemplates } from "../config/reference/late.ts";
import type { Slot } from "../config/slot.ts";
import { childrenOf, DEFAULT, emptyMapping, type Mapping, type Node, nodeAt, withEntry } from "../config/tree.ts";
import { isNumeric, withoutFloats } from "../config/values.ts";
import type { Resolution } from "./resolution.ts";

const asIs = (value: unknown): unknown => value;

/** Our key for each of submitit's, and how its value is written here. */
const OUR_KEYS: Record<string, [key: string, convert: (value: unknown) => unknown]> = {
  nodes: ["nodes", asIs],
  gpus_per_node: ["gpus_per_node", asIs],
  // After the GPUs, which decide whether submitit's one task on each node must be spelt out.
  tasks_per_node: ["nproc_per_node", asIs],
  cpus_per_task: ["cpus_per_task", asIs],
  partition: ["partition", asIs],
  account: ["account", asIs],
  qos: ["qos", asIs],
  constraint: ["constraint", asIs],
  setup: ["setup", asIs],
  timeout_min: ["time", (minutes) => `${minutes}m`],
  mem_gb: ["mem", (size) => (typeof size === "number" && size % 1 ? `${Math.floor(size * 1024)}M` : `${size}G`)],
  signal_delay_s: ["grace", asIs],
  max_num_timeout: ["max_requeues", asIs],
};
const SBATCH_OPTIONS = ["comment", "exclude", "gres", "cpus_per_gpu", "gpus_per_task", "mem_per_gpu", "mem_per_cpu"];
/** A config that reads these through `${hydra:launcher.KEY}` must get what the job really has. */
const COUNTS = ["nodes", "tasks_per_node", "gpus_per_node", "cpus_per_task"];

export interface Adopted {
  launcher: Mapping;
  /** The `hydra` node, with the counts that our launcher overrode. */
  node: Mapping;
  problems: Problem[];
}

/**
 * Our launcher with submitit's settings in it. The recipe's own values beat the tree's, and of two overrides the later
 * wins. `trial` is a resolution of its own, whose problems the real one finds again.
 */
export function adoptSubmitit(trial: Resolution, overrides: readonly string[], allowMissing: boolean): Adopted {
  const hydra = trial.hydra as Slot;
  const theirs = hydra.child("launcher") as Slot;
  const adopted: Adopted = { launcher: trial.composed.draft.launcher, node: hydra.node as Mapping, problems: [] };

  function adopt(slot: Slot | undefined, path: Path, convert = asIs): void {
    if (!slot) return;
    const value = trial.resolver.resolve(slot);
    if (slot.spoiled) return;
    if (findLate(value, ({ kind }) => kind === "foreign")) {
      const message = "is needed before the job starts, so it cannot be left to the program. Give it a value.";
      if (!allowMissing) adopted.problems.push({ ...trial.resolver.settingOf(slot), message });
      return;
    }
    const { from } = slot.written;
    const ours = nodeAt(adopted.launcher, path);
    const isOursKept = ours && ours.from !== DEFAULT && overrides.lastIndexOf(ours.from) >= overrides.lastIndexOf(from);
    if (isOursKept && COUNTS.includes(slot.key) && ours.kind === "leaf" && isNumeric(ours.value)) {
      adopted.node = withNodeAt(adopted.node, ["launcher", slot.key], ours);
    }
    if (value === null || (from === DEFAULT && !needsDefault(slot.key))) return;
    const origin = from === DEFAULT ? "submitit's default" : from;
    const node = fromLiteral(convert(withoutFloats(toTemplates(value))), () => origin);
    const placed = isOursKept ? above(node, ours) : above(ours, node);
    adopted.launcher = withNodeAt(adopted.launcher, path, placed);
  }

  /** Of submitit's defaults, these differ from ours. Its default of no requeues concerns only the time limit. */
  function needsDefault(key: string): boolean {
    if (key === "tasks_per_node") return nodeAt(adopted.launcher, ["gpus_per_node"]) !== undefined;
    return key === "timeout_min";
  }

  for (const [key, [ourKey, convert]] of Object.entries(OUR_KEYS)) adopt(theirs.child(key), [ourKey], convert);
  const extra = theirs.child("additional_parameters");
  if (extra?.node.kind === "leaf" && extra.node.value !== null) {
    const message = "must be written out as a mapping of sbatch's options, such as { mail-type: END }.";
    adopted.problems.push({ ...trial.resolver.settingOf(extra), message });
  }
  const extras = extra ? [...childrenOf(extra.node)].map(([key]) => extra.child(key) as Slot) : [];
  // In submitit, an additional parameter replaces the setting of the same name.
  const options = [...SBATCH_OPTIONS.flatMap((key) => theirs.child(key) ?? []), ...extras];
  for (const [name, slot] of new Map(options.map((slot) => [slot.key.replaceAll("_", "-"), slot]))) {
    adopt(slot, ["sbatch", name]);
  }
  return adopted;
}

/** `node`, with `earlier` at the start of its history, where only the default precedes it. */
function above(earlier: Node | undefined, node: Node): Node {
  const { previous } = node;
  return { ...node, previous: previous && previous.from !== DEFAULT ? above(earlier, previous) : earlier };
}

function withNodeAt(parent: Mapping, [key = "", ...rest]: Path, node: Node): Mapping {
  if (rest.length === 0) return withEntry(parent, key, node);
  const child = parent.entries.get(key);
  return withEntry(parent, key, withNodeAt(child?.kind === "mapping" ? child : emptyMapping(node.from), rest, node));
}
