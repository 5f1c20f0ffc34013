import { isRecord } from "../../config/values.ts";

/**
 * The launcher settings that follow a Hydra application's own config, for the recipe that runs it.
 * Only the nodes do: under `attach`, Lightning starts the ranks of each node itself, whatever its `devices` are.
 */
export function launcherOptionsFor(config: unknown): Record<string, string> {
  const hasTrainer = isRecord(config) && isRecord(config.trainer);
  // A later override may add the key, or choose a group that lacks it.
  const key = nodesKey(config) ?? (hasTrainer ? "trainer.num_nodes" : undefined);
  return key ? { nodes: `\${oc.select:${key},1}` } : {};
}

/** The `num_nodes` of a node that is named as a trainer. Graph models have a `num_nodes` of another kind. */
function nodesKey(node: unknown, path: string[] = []): string | undefined {
  if (!isRecord(node)) return undefined;
  if (/trainer$/i.test(path.at(-1) ?? "") && Number.isInteger(node.num_nodes)) return [...path, "num_nodes"].join(".");
  const keys = Object.keys(node).filter((key) => /^\w+$/.test(key));
  const found = keys.flatMap((key) => nodesKey(node[key], [...path, key]) ?? []);
  return found.sort((a, b) => a.split(".").length - b.split(".").length)[0];
}
