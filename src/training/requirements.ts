import { basename } from "node:path";
import type { Plan } from "../../schemas/plan.ts";
import type { TrainingConfig } from "../../schemas/training.ts";
import { dataOf, namesAllItReads, READY_STAGES, trainingOf } from "./training-plan.ts";

/** What the address of a model on the Hugging Face Hub starts with. */
export const HUB_SCHEME = "hf://";

/** The files that must exist before a launch, as far as their names tell. The worker checks the rest. */
export function trainerInputs({ data, checkpoint }: TrainingConfig): string[] {
  return [
    ...requiredData(data),
    ...(checkpoint.load_from === null || checkpoint.load_from.startsWith(HUB_SCHEME) ? [] : [checkpoint.load_from]),
  ];
}

export function requiredData(data: TrainingConfig["data"]): string[] {
  return [...new Set(allPaths(data).flatMap(dataFiles)), ...tokenizerFiles(data.tokenizer)];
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
  const prefix = allPaths(config.data).find((entry) => `${basename(entry)}.idx` === name);
  if (prefix !== undefined) {
    return [
      `The data's path ${prefix} is no folder, so it is taken for the prefix of a Megatron shard. ` +
        "If it is a text file, give it an extension.",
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

/**
 * A data path with no extension, such as `corpus`, is either a folder or the prefix of a Megatron shard. Compiling reads
 * no files, so the plan always requires `corpus.bin` and `corpus.idx`. Given one of those, this returns `corpus`, which
 * the pre-flight accepts instead if it is a folder.
 */
export function dataFolderFor(plan: Plan, path: string): string | undefined {
  const [data, prefix] = [dataOf(plan), path.replace(/\.(bin|idx)$/, "")];
  return data && prefix !== path && allPaths(data).some((entry) => basename(entry) === basename(prefix))
    ? prefix
    : undefined;
}

/** The patterns among the data paths of the built-in trainer or of a tokenizing stage. */
export function dataPatterns(plan: Plan): string[] {
  // A data class of the user's own may read its paths in another way.
  if (!namesAllItReads(plan)) return [];
  const { task, config } = plan;
  const data = dataOf(plan);
  const isTokenizing = task?.kind === "python_function" && task.target === `${READY_STAGES}tokenize`;
  const paths = isTokenizing ? (config as { paths: string[] }).paths : data ? allPaths(data) : [];
  return paths.filter((path) => path.includes("*"));
}

/** A plan requires only the folder in which a pattern's search begins. */
export function withoutPattern(path: string): string[] {
  if (!path.includes("*")) return [path];
  const folder = path.replace(/[^/]*[*?[].*/, "");
  // A pattern inside a late value leaves nothing that can be checked.
  return folder === "" || /\$\{[^}]*$/.test(folder) ? [] : [folder];
}

function allPaths({ paths, validation_paths = [] }: TrainingConfig["data"]): string[] {
  return [...paths, ...validation_paths];
}

function dataFiles(path: string): string[] {
  if (/\*|\/$/.test(path)) return withoutPattern(path);
  // What a late value at the end will turn out to be is not known.
  if (path.endsWith("}")) return [];
  const prefix = path.replace(/\.(bin|idx)$/, "");
  return prefix === path && /\.[a-z]+$/i.test(path) ? [path] : [`${prefix}.bin`, `${prefix}.idx`];
}
