import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import type { EventOf } from "../../schemas/events.ts";
import type { ExitRecord } from "../../schemas/run.ts";
import type { Home } from "./judging/run-view.ts";
import { logPath } from "./store/log-tail.ts";

const LAST_BYTES = 8192;
const LAST_LINES = 12;

/** The traceback of the rank that failed first, or without one the end of its log. */
export interface LastWords {
  rank: number;
  log: string;
  traceback?: string;
  logEnd?: string;
}

export async function readLastWords(
  { host, dir }: Home,
  attempt: number,
  exit: Pick<ExitRecord, "rank"> | undefined,
  error: EventOf<"error"> | undefined,
): Promise<LastWords | undefined> {
  const rank = error?.rank ?? exit?.rank ?? 0;
  const log = logPath(dir, attempt, rank);
  if (error?.traceback !== undefined) return { rank, log, traceback: error.traceback };

  const logs = join(log, "..");
  const size = (await host.list(logs)).find(({ path }) => join(logs, path) === log)?.size;
  if (size === undefined) return undefined;
  const [end] = await host.read([{ path: log, offset: Math.max(0, size - LAST_BYTES), length: LAST_BYTES }]);
  return { rank, log, logEnd: end?.toString() ?? "" };
}

export function lastLines({ traceback, logEnd = "" }: LastWords): string[] {
  return (
    stripVTControlCharacters(traceback ?? logEnd)
      .split("\n")
      // Of a line that a progress bar redrew, only the last drawing is of use.
      .map((line) => line.split("\r").findLast((drawing) => drawing !== "") ?? "")
      .filter((line) => line.trim() !== "")
      .slice(-LAST_LINES)
  );
}
