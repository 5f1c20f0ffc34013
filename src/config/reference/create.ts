import { UsageError } from "../../base/errors.ts";
import { type Node, rememberOrder } from "../tree.ts";
import { isRecord, setKey, showValue } from "../values.ts";
import { parseYaml } from "../yaml/read.ts";
import { FOREIGN } from "./evaluate.ts";

/** `oc.create`, which reads text as YAML. */
export function create(value: unknown): unknown {
  if (value === null || Array.isArray(value) || isRecord(value)) return value;
  if (typeof value === "string") {
    // References in the text are relative to the config that it makes, which only OmegaConf builds.
    if (value.includes("${")) return FOREIGN;
    const root = parseYaml(value, "the text that oc.create reads");
    if (root.kind !== "leaf") return plainValue(root);
    if (typeof root.value === "string") return { [root.value]: null };
  }
  throw new UsageError(`gives oc.create ${showValue(value)}, and it takes a list, a mapping, or YAML text of one.`);
}

function plainValue(node: Node): unknown {
  if (node.kind === "leaf") return node.value;
  if (node.kind === "list") return node.items.map(plainValue);
  const record: Record<string, unknown> = {};
  for (const [key, child] of node.entries) setKey(record, key, plainValue(child));
  rememberOrder(record, node);
  return record;
}
