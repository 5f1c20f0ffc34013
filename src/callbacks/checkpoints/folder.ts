import { counted, some } from "../../base/wording.ts";
import type { RunView } from "../../recipe/callback.ts";

export type Files = Pick<RunView, "list" | "read">;
export type CheckpointFormat = "nemo" | "files" | "transformers";

export interface Checkpoint {
  name: string;
  /** Finished optimizer steps, if the name tells. */
  step: number | undefined;
  /** Whether it is named as the newest, and so stands outside the top k. */
  last: boolean;
  /** Sizes by path within it. One that is a single file lists that file. */
  files: Map<string, number>;
}

export interface Folder {
  checkpoints: Checkpoint[];
  /** Markers and temporary files that a save left behind. */
  unfinished: string[];
}

const UNFINISHED = /(-unfinished|\.tmp|\.part|\.partial)$|^tmp-checkpoint-/;

const NAMES: Record<CheckpointFormat, { checkpoint: RegExp; step: RegExp; last: RegExp; firstStep: number }> = {
  nemo: { checkpoint: /step=\d/, step: /.*step=(\d+)/, last: /-last$/, firstStep: 0 },
  files: {
    checkpoint: /\.(ckpt|pth?|bin|safetensors|tar)$/,
    step: /step[=_-]?(\d+)|(\d+)\.\D+$/,
    last: /(^|[-_])(last|latest)\b/,
    firstStep: 1,
  },
  transformers: { checkpoint: /^checkpoint-\d+$/, step: /(\d+)$/, last: /^$/, firstStep: 1 },
};

/** The checkpoints in a folder: what is named like one, or was `reported` as one. Anything else is the user's. */
export async function readFolder(
  files: Pick<Files, "list">,
  dir: string,
  format: CheckpointFormat,
  reported: Pick<Set<string>, "has"> = new Set(),
): Promise<Folder> {
  const entries = new Map<string, Map<string, number>>();
  for (const { path, size } of await files.list(dir)) {
    const [name = "", ...within] = path.split("/");
    entries.set(name, (entries.get(name) ?? new Map()).set(within.join("/") || name, size));
  }
  const names = NAMES[format];
  const folder: Folder = { checkpoints: [], unfinished: [] };
  for (const name of [...entries.keys()].sort()) {
    if (UNFINISHED.test(name)) {
      folder.unfinished.push(name);
    } else if (names.checkpoint.test(name) || reported.has(name)) {
      const digits = names.step.exec(name)?.slice(1).find(Boolean);
      const step = digits === undefined ? undefined : Number(digits) + 1 - names.firstStep;
      folder.checkpoints.push({ name, step, last: names.last.test(name), files: entries.get(name) ?? new Map() });
    }
  }
  return folder;
}

export function unfinishedProblems({ unfinished }: Folder): string[] {
  return unfinished.length > 0 ? [`a save was left unfinished: ${some(unfinished)}`] : [];
}

/** How many checkpoints may stand beside the last one, and in words why. */
export interface Count {
  least: number;
  most: number;
  reason: string;
}

export function countProblems(kept: Checkpoint[], { least, most, reason }: Count): string[] {
  if (kept.length >= least && kept.length <= most) return [];
  const expected = least === most ? least : kept.length < least ? `at least ${least}` : `at most ${most}`;
  const names = kept.length > 0 ? `: ${some(kept.map(({ name }) => name))}` : "";
  return [`found ${counted(kept.length, "checkpoint")} beside the last and expected ${expected} (${reason})${names}`];
}

/** The count for one uninterrupted run. */
export function plainCount(steps: number, every: number, topK: number | undefined): Count {
  const limited = topK !== undefined && topK >= 0;
  const count = Math.min(Math.floor(steps / every), limited ? topK : Infinity);
  const reason = `${counted(steps, "step")}, a save every ${every}${limited ? `, top ${topK}` : ""}`;
  return { least: count, most: count, reason };
}

/** Compares the files with the sizes that they had when they were saved. */
export function damageProblems({ name, files }: Checkpoint, saved: Record<string, unknown>, within = ""): string[] {
  return Object.entries(saved).flatMap(([file, size]) => {
    const found = files.get(within + file);
    if (found === size) return [];
    const place = file === name ? name : `${name}/${within}${file}`;
    return found === undefined ? `${place} is missing` : `${place} has ${found} bytes, and was saved with ${size}`;
  });
}

export function summaryOf({ checkpoints }: Folder): string {
  const kept = checkpoints.filter(({ last }) => !last).length;
  if (kept === checkpoints.length) return counted(kept, "checkpoint");
  return kept > 0 ? `${counted(kept, "checkpoint")} and the last` : "the last checkpoint";
}
