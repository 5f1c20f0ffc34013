// The files that a stage has left in its run's folder, so that it is not reused once they are gone or changed.
import { readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Input, OUTPUTS_FILE, type Outputs } from "../../../schemas/pipeline.ts";
import type { Host } from "../../base/host.ts";
import { workDir } from "../code/unpack.ts";
import type { RunFolder } from "../store/folder.ts";
import { lineageOf } from "../store/pipelines.ts";
import { isRunRecord } from "../store/record-names.ts";
import { writeRecord } from "../store/records.ts";
import { filesOf } from "./input-files.ts";

/** Logs and the copy of the code, which go on changing. */
const NO_OUTPUT = /^(attempts|work|\..*|slurm\.log|pod-\d+\.log)$/;

export function recordOutputs(run: RunFolder, attempt: number): void {
  const within = (path: string): Outputs["files"] => {
    const stats = statSync(run.path(path), { throwIfNoEntry: false });
    return stats?.isFile() ? [{ path, size: stats.size, modified: stats.mtimeMs / 1000 }] : [];
  };
  const below = (folder: string): Outputs["files"] =>
    readdirSync(run.path(folder), { withFileTypes: true }).flatMap((entry) => {
      if (folder === "" && (NO_OUTPUT.test(entry.name) || isRunRecord(entry.name))) return [];
      return entry.isDirectory() ? below(join(folder, entry.name)) : within(join(folder, entry.name));
    });
  const outputs: Outputs = { files: below(""), changed_input: changedInput(run)?.pattern };
  writeRecord(run.attemptPath(attempt, OUTPUTS_FILE), outputs, { durable: true });
}

/** Inputs are compared as they were at the launch, but a stage reads those that are not recorded much later. */
function changedInput(run: RunFolder): Input | undefined {
  const launched = statSync(run.attemptPath(0, "plan.json")).mtimeMs;
  const copy = realpathSync(workDir(run));
  const isNewer = (path: string): boolean =>
    statSync(path).ctimeMs > launched && !`${realpathSync(path)}/`.startsWith(`${copy}/`);
  return lineageOf(run).inputs?.find((input) => {
    const { base, files, folders } = filesOf(input, copy, dirname(dirname(run.dir)));
    // A folder's time shows that a file was removed.
    return [...files, ...(input.kind === "listed" ? folders : [])].some((path) => isNewer(join(base, path)));
  });
}

/** Names an output that is no longer as it was. It takes two round trips, and reads one byte of each. */
export async function alteredOutput(host: Host, dir: string, outputs: Outputs["files"]): Promise<string | undefined> {
  if (outputs.length === 0) return undefined;
  const ends = outputs.map(({ path, size }) => ({ path: join(dir, path), offset: Math.max(0, size - 1), length: 2 }));
  const [lastBytes, times] = await Promise.all([host.read(ends), host.modifiedTimes(ends.map(({ path }) => path))]);
  for (const [index, { path, size, modified }] of outputs.entries()) {
    if (!lastBytes[index]) return `its output ${path} is gone`;
    const isSame = lastBytes[index].length === Math.min(size, 1) && (times[index] ?? 0) <= modified + 0.001;
    if (!isSame) return `its output ${path} has been changed`;
  }
  return undefined;
}
