import type { EventOf } from "../../../schemas/events.ts";
import type { RunView } from "../../recipe/callback.ts";
import {
  type Checkpoint,
  type CheckpointFormat,
  countProblems,
  damageProblems,
  plainCount,
  readFolder,
  summaryOf,
  unfinishedProblems,
} from "./folder.ts";
import { lastProblems, readMetadata, weightsProblems } from "./nemo.ts";

export interface OwnExpectation {
  layout: CheckpointFormat;
  dir: string;
  every: number | undefined;
  topK: number | undefined;
  last: boolean;
  /** Where `topK` is a framework's own rule: the names of the checkpoints that it does not apply the rule to. */
  unpruned?: ReadonlySet<string>;
  /** Some are in another folder, or the framework deletes all but the best as it ends. */
  mayKeepFewer?: boolean;
  worldSize: number | undefined;
  writerThreads: number | undefined;
  commonPt: boolean;
}

/** Checks what a user's own program left. `saves` holds the latest report of each name, oldest first. */
export async function checkOwnRun(
  run: RunView,
  saves: Map<string, EventOf<"checkpoint">>,
  expected: OwnExpectation,
): Promise<{ problems: string[]; summary: string }> {
  const { layout, dir } = expected;
  const folder = await readFolder(run, dir, layout, saves);
  const checkpoints = folder.checkpoints.map((found) =>
    layout === "nemo" ? found : { ...found, step: saves.get(found.name)?.step ?? found.step },
  );
  const problems = unfinishedProblems(folder);
  if (checkpoints.length === 0) {
    return { problems: [...problems, `${dir} holds no checkpoint in the ${layout} layout`], summary: "" };
  }

  for (const checkpoint of checkpoints) {
    const damage = damageProblems(checkpoint, saves.get(checkpoint.name)?.files ?? {});
    problems.push(...(damage.length > 0 ? damage : await contentProblems(run, checkpoint, expected)));
  }
  problems.push(...numberProblems(run, checkpoints, saves, expected));

  const newest = Math.max(...checkpoints.map(({ step }) => step ?? -1));
  const saved = Math.max(0, ...[...saves.values()].map(({ step }) => step));
  if (layout === "nemo" && expected.last) {
    problems.push(...lastProblems(checkpoints, run.step));
  } else if ((expected.last || (run.reason?.startsWith("SIG") && newest >= 0)) && newest !== run.step) {
    problems.push(`there is no checkpoint of step ${run.step}, where the run ended`);
  } else if (newest < saved && expected.topK === undefined) {
    problems.push(`the checkpoint of step ${saved} was saved, and is gone`);
  }
  return { problems, summary: summaryOf(folder) };
}

function numberProblems(
  run: RunView,
  checkpoints: Checkpoint[],
  saves: ReadonlyMap<string, unknown>,
  expected: OwnExpectation,
): string[] {
  const { every, topK = -1, layout, unpruned } = expected;
  const kept = checkpoints.filter(({ last }) => !last);
  // A framework's folder may also hold the checkpoints of other runs.
  const spared = unpruned ? kept.filter(({ name }) => unpruned.has(name) || !saves.has(name)).length : 0;
  const limit = topK < 0 ? Infinity : topK + spared;
  if (every === undefined) return countProblems(kept, { least: 0, most: limit, reason: `top ${topK}` });
  const count = plainCount(run.step, every, expected.topK);
  // Outside NeMo's layout, the saves at the end and on signals are ordinary checkpoints.
  const extra = layout === "nemo" ? 0 : kept.filter(({ step = 0 }) => step % every !== 0).length;
  const least = expected.mayKeepFewer ? Math.min(count.least, 1) : count.least;
  return countProblems(kept, { ...count, least, most: Math.min(count.most + extra + spared, limit) });
}

async function contentProblems(run: RunView, checkpoint: Checkpoint, expected: OwnExpectation): Promise<string[]> {
  const { name, files } = checkpoint;
  if (expected.layout === "nemo") {
    return weightsProblems(checkpoint, await readMetadata(run, expected.dir, checkpoint), expected);
  }
  const filled = [...files].filter(([, size]) => size > 0).map(([file]) => file);
  if (expected.layout === "files") return filled.length > 0 ? [] : [`${name} is empty`];
  return [
    ...(filled.includes("trainer_state.json") ? [] : [`${name} has no trainer_state.json`]),
    ...(filled.some((file) => /model.*\.(safetensors|bin|distcp|pt)$/.test(file)) ? [] : [`${name} has no weights`]),
  ];
}
