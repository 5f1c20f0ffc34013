import { join } from "node:path";
import type { CheckResult } from "../../schemas/run.ts";
import type { Host } from "../base/host.ts";
import { counted } from "../base/wording.ts";
import { type Checkpoint, METADATA_MISMATCH } from "./checkpoints.ts";

export interface Mismatch {
  checkpoint: string;
  file: string;
  /** The file is gone, as it is when a running job has just pruned the checkpoint. */
  missing: boolean;
}

/** Reads every byte of these checkpoints in `folder`, on the machine that holds them. */
export async function findMismatches(
  host: Host,
  folder: string,
  checkpoints: readonly Checkpoint[],
): Promise<Mismatch[]> {
  const files = checkpoints.flatMap(({ name, metadata }) =>
    Object.entries(metadata?.crc32 ?? {}).map(([file, saved]) => ({ checkpoint: name, file, saved })),
  );
  const found = await host.checksums(files.map(({ checkpoint, file }) => join(folder, checkpoint, "weights", file)));
  return files.flatMap(({ checkpoint, file, saved }, index) =>
    found[index] === saved ? [] : { checkpoint, file, missing: found[index] === undefined },
  );
}

/** The verdict of `recipe verify` on a folder's checksums. Undefined if no checkpoint in it has any. */
export async function checkChecksums(
  host: Host,
  folder: string,
  all: readonly Checkpoint[],
): Promise<CheckResult | undefined> {
  const counting = all.filter(({ superseded, unfinished }) => !superseded && !unfinished);
  const summed = counting.filter(({ metadata }) => metadata?.crc32);
  const problems = [
    ...counting.filter(({ defect }) => defect === METADATA_MISMATCH).map(({ name }) => `${name}/weights/metadata.json`),
    ...(await findMismatches(host, folder, summed))
      .filter(({ missing }) => !missing)
      .map(({ checkpoint, file }) => `${checkpoint}/weights/${file}`),
  ].map((path) => `${path} does not match its checksum`);
  const name = "checksums";
  if (problems.length > 0) return { name, result: "failed", message: problems.join("; ") };
  if (summed.length === 0) return undefined;
  return { name, result: "passed", message: `no file of ${counted(summed.length, "checkpoint")} has changed` };
}
