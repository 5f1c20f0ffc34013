import { basename } from "node:path";
import type { Plan } from "../../schemas/plan.ts";
import type { TrainingConfig } from "../../schemas/training.ts";
import { trainingOf } from "./training-plan.ts";

/** What the address of a model on the Hugging Face Hub starts with. */
export const HUB_SCHEME = "hf://";

/** The files that must exist before a launch, as far as their names tell. The worker checks the rest. */
export function requiredFiles({ data, checkpoint }: TrainingConfig): string[] {
  return [
    ...new Set(data.paths.flatMap(dataFiles)),
    ...tokenizerFiles(data.tokenizer),
    ...(checkpoint.load_from === null || checkpoint.load_from.startsWith(HUB_SCHEME) ? [] : [checkpoint.load_from]),
  ];
}

/** The tokenizer itself, if it is a path and not a name. */
export function tokenizerFiles(tokenizer: string): string[] {
  return /^[./~]|\.(model|json)$/.test(tokenizer) ? [tokenizer] : [];
}

/** What the user may have meant, where one of those files is missing. `path` has its late values filled. */
export function adviceOnMissing(plan: Plan, path: string): string[] {
  const config = trainingOf(plan);
  if (!config) return [];
  const name = basename(path);
  const prefix = config.data.paths.find((entry) => `${basename(entry)}.idx` === name);
  if (prefix !== undefined) {
    return [
      `data.paths has ${prefix}, which is taken for the prefix of a Megatron shard. ` +
        "If it is a folder, list its files one by one. If it is a text file, give it an extension.",
    ];
  }
  const source = config.checkpoint.load_from;
  if (source === null || basename(source) !== name) return [];
  const takesFolder = "checkpoint.load_from takes a folder.";
  if (/^(latest|\d[\da-f-]*)$/.test(source)) {
    return [`${takesFolder} \`recipe status ${source}\` shows that of the run.`];
  }
  if (source.split("/").length > 2) return [];
  return [`${takesFolder} For a model on the Hugging Face Hub, write ${HUB_SCHEME}${source}, or use recipe bind --hf.`];
}

function dataFiles(path: string): string[] {
  // What a late value at the end will turn out to be is not known.
  if (path.endsWith("}")) return [];
  const prefix = path.replace(/\.(bin|idx)$/, "");
  return prefix === path && /\.[a-z]+$/i.test(path) ? [path] : [`${prefix}.bin`, `${prefix}.idx`];
}
