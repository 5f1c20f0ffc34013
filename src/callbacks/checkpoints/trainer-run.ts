import { worldSize } from "../../../schemas/launcher.ts";
import type { TrainingConfig } from "../../../schemas/training.ts";
import type { RunView } from "../../recipe/callback.ts";
import { trainingOf } from "../../training/training-plan.ts";
import {
  type Checkpoint,
  type Count,
  countProblems,
  plainCount,
  readFolder,
  summaryOf,
  unfinishedProblems,
} from "./folder.ts";
import { lastProblems, type Metadata, readMetadata, strayProblems, weightsProblems } from "./nemo.ts";

const DIR = "checkpoints";

/** An attempt that began to train. Each may have had its own interval and top k. */
export interface Stretch {
  from: number;
  config: TrainingConfig;
}

/** Checks what the built-in trainer left, over all its attempts. */
export async function checkTrainerRun(
  run: RunView,
  stretches: Stretch[],
): Promise<{ problems: string[]; summary: string }> {
  const folder = await readFolder(run, DIR, "nemo");
  const runId = JSON.parse((await run.read("run.json")) ?? "{}").id;
  const stems = stretches.map(({ config }) => config.checkpoint.filename);
  const problems = unfinishedProblems(folder);
  const own: Checkpoint[] = [];
  for (const checkpoint of folder.checkpoints) {
    const metadata = await readMetadata(run, DIR, checkpoint);
    // The trainer leaves alone what another run wrote and what the user renamed, so those do not count.
    const named = /^(.*)--val_loss=.*-consumed_samples=\d+(-last)?$/s.exec(checkpoint.name)?.[1];
    if (named === undefined || (metadata?.run ?? runId) !== runId) continue;
    if (!stems.includes(named) && metadata?.name !== checkpoint.name.replace(/-last$/, "")) continue;
    own.push(checkpoint);
    problems.push(...contentProblems(checkpoint, metadata, run));
  }

  const spans = stretches.map(({ from, config }, index) => ({
    from,
    to: Math.min(run.step, ...stretches.slice(index + 1).map((later) => later.from)),
    every: config.trainer.val_check_interval,
    topK: config.checkpoint.save_top_k,
  }));
  const kept = own.filter(({ last }) => !last);
  const count = expectedCount(spans, run.step, await countSuperseded(run));
  // The trainer prunes nothing while it cannot be sure that its newest checkpoint is good, and leaves this marker.
  const unpruned = (await run.read(`attempts/${run.attempts.length - 1}/unpruned`)) !== undefined;
  problems.push(
    ...countProblems(kept, unpruned ? { ...count, most: Infinity } : count),
    ...strayProblems(kept, (step) =>
      spans.some(({ from, to, every }) => step > from && step <= to && step % every === 0),
    ),
  );

  const { from = 0, config } = stretches.at(-1) ?? {};
  // A stop saves -last whatever the plan says, unless there was no new step to save.
  const stopped = run.step > from && run.step < (config?.trainer.max_iter ?? 0);
  if (stopped || (run.step > 0 && config?.checkpoint.save_last)) {
    problems.push(...lastProblems(unpruned ? own.filter(({ step }) => step === run.step) : own, run.step));
  } else if (stretches.length === 1 && kept.length < own.length) {
    problems.push("there is a -last checkpoint, though checkpoint.save_last is false");
  }
  return { problems, summary: summaryOf({ ...folder, checkpoints: own }) };
}

/** Each checkpoint is held to the plan of the attempt that wrote it. */
function contentProblems(checkpoint: Checkpoint, metadata: Metadata, run: RunView): string[] {
  const plan = run.attempts[Number(metadata?.attempt)];
  const problems = weightsProblems(checkpoint, metadata, {
    worldSize: plan && worldSize(plan.launcher),
    writerThreads: plan && trainingOf(plan)?.checkpoint.writer_threads,
    commonPt: true,
  });
  if (metadata && !plan) problems.push(`${checkpoint.name}/weights/metadata.json names no attempt of this run`);
  if (metadata && metadata.step !== checkpoint.step) {
    problems.push(`${checkpoint.name} holds the state after step ${metadata.step}, which its name does not match`);
  }
  return problems;
}

/** How many checkpoints had a place in the top k when they were superseded. */
async function countSuperseded(run: RunView): Promise<number> {
  const files = await run.list(`${DIR}/.superseded`);
  return files.filter(({ path }) => /(?<!-last)\/weights\/metadata\.json$/.test(path)).length;
}

function expectedCount(
  spans: { from: number; to: number; every: number; topK: number }[],
  steps: number,
  superseded: number,
): Count {
  let [least, saves, limit, due] = [0, 0, Infinity, 0];
  for (const { from, to, every, topK } of spans) {
    due = Math.max(0, Math.floor(to / every) - Math.floor(from / every));
    limit = topK < 0 ? Infinity : topK;
    least = Math.min(least + due, limit);
    saves += due;
  }
  // Older checkpoints may have been pruned in favour of those that no longer count.
  least = Math.max(least - superseded, Math.min(due, limit));
  const [first = { every: 1, topK: -1 }] = spans;
  const unchanged = spans.every(({ every, topK }) => every === first.every && topK === first.topK);
  const reason = unchanged ? plainCount(steps, first.every, first.topK).reason : "by each attempt's interval and top k";
  // An attempt that was killed between saving and pruning hands on more than its own limit.
  return { least, most: Math.min(saves, limit), reason };
}
