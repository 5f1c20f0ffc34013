// The files that a stage has left in its run's folder, so that it is not reused once they are gone or changed.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { OUTPUTS_FILE, type Outputs } from "../../../schemas/pipeline.ts";
import type { Host } from "../../base/host.ts";
import type { RunFolder } from "../store/folder.ts";
import { isRunRecord } from "../store/record-names.ts";
import { writeRecord } from "../store/records.ts";

/** Logs and the copy of the code, which go on changing. */
const NO_OUTPUT = /^(attempts|work|\..*|slurm\.log|pod-\d+\.log)$/;

export function recordOutputs(run: RunFolder, attempt: number): void {
  const within = (path: string): Outputs => {
    const stats = statSync(run.path(path), { throwIfNoEntry: false });
    return stats?.isFile() ? [{ path, size: stats.size, modified: stats.mtimeMs / 1000 }] : [];
  };
  const below = (folder: string): Outputs =>
    readdirSync(run.path(folder), { withFileTypes: true }).flatMap((entry) => {
      if (folder === "" && (NO_OUTPUT.test(entry.name) || isRunRecord(entry.name))) return [];
      return entry.isDirectory() ? below(join(folder, entry.name)) : within(join(folder, entry.name));
    });
  writeRecord(run.attemptPath(attempt, OUTPUTS_FILE), below(""), { durable: true });
}

/** Names an output that is no longer as it was. It takes two round trips, and reads one byte of each. */
export async function alteredOutput(host: Host, dir: string, outputs: Outputs): Promise<string | undefined> {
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
