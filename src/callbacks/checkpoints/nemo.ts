import { counted, some } from "../../base/wording.ts";
import { isRecord } from "../../config/values.ts";
import {
  type Checkpoint,
  countProblems,
  damageProblems,
  type Files,
  plainCount,
  readFolder,
  summaryOf,
  unfinishedProblems,
} from "./folder.ts";

export interface NemoExpectation {
  /** Optimizer steps done. */
  steps: number;
  /** Steps between validations. */
  every: number;
  /** All are kept if this is unset or negative. */
  topK?: number | undefined;
  worldSize: number;
  /** 2 if unset. Megatron-Core used 2 in 0.13, and 1 later. */
  writerThreads?: number | undefined;
  /** True if unset. */
  commonPt?: boolean | undefined;
}

/** Checks a NeMo-style folder that some other program wrote. `dir` holds the checkpoints. */
export async function checkNemoFolder(
  files: Files,
  dir: string,
  { steps, every, topK, worldSize, writerThreads = 2, commonPt = true }: NemoExpectation,
): Promise<{ problems: string[]; summary: string }> {
  const folder = await readFolder(files, dir, "nemo");
  const kept = folder.checkpoints.filter(({ last }) => !last);
  const problems = [
    ...unfinishedProblems(folder),
    ...countProblems(kept, plainCount(steps, every, topK)),
    ...strayProblems(kept, (step) => step % every === 0 && step <= steps),
    ...lastProblems(folder.checkpoints, steps),
  ];
  for (const checkpoint of folder.checkpoints) {
    const metadata = await readMetadata(files, dir, checkpoint);
    problems.push(...weightsProblems(checkpoint, metadata, { worldSize, writerThreads, commonPt }));
  }
  return { problems, summary: summaryOf(folder) };
}

export type Metadata = Record<string, unknown> | undefined;

export async function readMetadata(files: Files, dir: string, { name }: Checkpoint): Promise<Metadata> {
  const text = await files.read(`${dir}/${name}/weights/metadata.json`);
  try {
    const metadata: unknown = JSON.parse(text ?? "");
    return isRecord(metadata) ? metadata : undefined;
  } catch {
    return undefined;
  }
}

export function lastProblems(checkpoints: Checkpoint[], step: number): string[] {
  const lasts = checkpoints.filter(({ last }) => last);
  const [only] = lasts;
  if (!only) return [`there is no -last checkpoint, which should be at step=${step - 1}`];
  if (lasts.length > 1) return [`there are ${lasts.length} -last checkpoints: ${some(lasts.map(({ name }) => name))}`];
  return only.step === step ? [] : [`${only.name} should be at step=${step - 1}, after ${counted(step, "step")}`];
}

export function strayProblems(kept: Checkpoint[], isDue: (step: number) => boolean): string[] {
  const seen = new Set<number>();
  return kept.flatMap(({ name, step = 0 }) => {
    if (seen.size === seen.add(step).size) return `${name} is a second checkpoint of its step`;
    return isDue(step) ? [] : `${name} is of a step at which no save was due`;
  });
}

interface Writers {
  worldSize: number | undefined;
  writerThreads: number | undefined;
  commonPt: boolean;
}

export function weightsProblems(checkpoint: Checkpoint, metadata: Metadata, writers: Writers): string[] {
  const { name, files } = checkpoint;
  const weights = [...files.keys()].filter((file) => file.startsWith("weights/"));
  if (weights.length === 0) return [`${name} has no weights/`];
  // Our trainer lists every file's size. A shard may rightly be empty, so without that only their number tells.
  const problems = isRecord(metadata?.files) ? damageProblems(checkpoint, metadata.files, "weights/") : [];
  if (problems.length > 0) return problems;

  for (const file of ["metadata.json", ...(writers.commonPt ? ["common.pt"] : [])]) {
    const size = files.get(`weights/${file}`);
    if (!size) problems.push(`${name}/weights/${file} is ${size === 0 ? "empty" : "missing"}`);
  }
  if (!metadata && files.get("weights/metadata.json")) problems.push(`${name}/weights/metadata.json is not valid`);
  const shards = weights.filter((file) => file.endsWith(".distcp")).length;
  const { worldSize, writerThreads } = writers;
  if (worldSize && writerThreads && shards !== worldSize * writerThreads) {
    const reason = `${counted(worldSize, "rank")} x ${counted(writerThreads, "writer thread")}`;
    problems.push(`${name} has ${counted(shards, "shard")} and should have ${worldSize * writerThreads} (${reason})`);
  } else if (shards === 0) {
    problems.push(`${name} has no .distcp shards`);
  }
  return problems;
}
