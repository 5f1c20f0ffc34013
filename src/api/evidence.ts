import { join } from "node:path";
import type { EventOf } from "../../schemas/events.ts";
import type { Status } from "../../schemas/run.ts";
import { shortPath } from "../base/short-path.ts";
import type { Launcher } from "../runs/launcher.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { logPath } from "../runs/store/log-tail.ts";

const LAST_LINES = 12;
const LAST_BYTES = 8192;

/** What a failed run left behind: its first exception or the end of its log, and the log's path. */
export async function readEvidence(
  run: RunFolder,
  launcher: Launcher,
  { attempt }: Status,
  error: EventOf<"error"> | undefined,
): Promise<string | undefined> {
  const exit = run.exit(attempt);
  if (exit?.code === 0 || run.stopRequest(attempt)?.reason === "callback") return undefined;
  const rank = error?.rank ?? exit?.rank ?? 0;
  const { host, dir } = await launcher.home(run);
  const log = logPath(dir, attempt, rank);
  const place = run.record.launcher.kind === "local" ? shortPath(log) : `${run.record.launcher.place}:${log}`;

  let text = error?.traceback;
  if (text === undefined) {
    const logs = join(log, "..");
    const size = (await host.list(logs)).find(({ path }) => join(logs, path) === log)?.size;
    if (size === undefined) return undefined;
    const [end] = await host.read([{ path: log, offset: Math.max(0, size - LAST_BYTES) }]);
    text = end?.toString() ?? "";
  }
  const lines = text
    .split("\n")
    .filter((line) => line.trim() !== "")
    .slice(-LAST_LINES);
  return [...lines.map((line) => `  | ${line}`), `  rank ${rank}'s log: ${place}`].join("\n");
}
