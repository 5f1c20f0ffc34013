import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import type { EventOf } from "../../schemas/events.ts";
import type { ExitRecord, StopRequest } from "../../schemas/run.ts";
import type { Home } from "./judging/run-view.ts";
import { logPath } from "./store/log-tail.ts";

const LAST_BYTES = 8192;
const LAST_LINES = 12;

/** The traceback of the rank that failed first, or without one the end of its log. */
export interface FailureOutput {
  rank: number;
  log: string;
  traceback?: string;
  logEnd?: string;
}

export type FailedRank = Pick<FailureOutput, "rank" | "traceback">;

/** The rank that made a failed attempt fail. Undefined if the workers exited 0, or if a callback stopped them. */
export function failedRank(
  exit: Pick<ExitRecord, "code" | "rank"> | undefined,
  stop: StopRequest | undefined,
  findError: () => EventOf<"error"> | undefined,
): FailedRank | undefined {
  if (exit?.code === 0 || stop?.reason === "callback") return undefined;
  const error = findError();
  return { rank: error?.rank ?? exit?.rank ?? 0, traceback: error?.traceback };
}

export async function readFailureOutput(
  { host, dir }: Home,
  attempt: number,
  { rank, traceback }: FailedRank,
): Promise<FailureOutput | undefined> {
  const log = logPath(dir, attempt, rank);
  if (traceback !== undefined) return { rank, log, traceback };

  const logs = join(log, "..");
  const size = (await host.list(logs)).find(({ path }) => join(logs, path) === log)?.size;
  if (size === undefined) return undefined;
  const [end] = await host.read([{ path: log, offset: Math.max(0, size - LAST_BYTES), length: LAST_BYTES }]);
  return { rank, log, logEnd: end?.toString() ?? "" };
}

export function lastLines({ traceback, logEnd = "" }: FailureOutput): string[] {
  return linesAsShown(traceback ?? logEnd)
    .filter((line) => line.trim() !== "")
    .slice(-LAST_LINES);
}

/** Without colours, and with only the last drawing of a line that a progress bar redrew. */
export function linesAsShown(output: string): string[] {
  const lines = stripVTControlCharacters(output).split("\n");
  return lines.map((line) => line.split("\r").findLast((drawing) => drawing !== "") ?? "");
}
