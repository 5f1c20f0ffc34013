import type { TrainingConfig } from "../../schemas/training.ts";

/** The files that must exist before a launch, as far as their names tell. The worker checks the rest. */
export function requiredFiles({ data, checkpoint }: TrainingConfig): string[] {
  const tokenizerIsPath = /^[./~]|\.(model|json)$/.test(data.tokenizer);
  return [
    ...new Set(data.paths.flatMap(dataFiles)),
    ...(tokenizerIsPath ? [data.tokenizer] : []),
    ...(checkpoint.load_from === null ? [] : [checkpoint.load_from]),
  ];
}

function dataFiles(path: string): string[] {
  // What a late value at the end will turn out to be is not known.
  if (path.endsWith("}")) return [];
  const prefix = path.replace(/\.(bin|idx)$/, "");
  return prefix === path && /\.[a-z]+$/i.test(path) ? [path] : [`${prefix}.bin`, `${prefix}.idx`];
}
