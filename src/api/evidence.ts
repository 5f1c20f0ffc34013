import { join } from "node:path";
import type { EventOf } from "../../schemas/events.ts";
import type { Status } from "../../schemas/run.ts";
import { EventReader } from "../runs/events/event-reader.ts";
import { eventsOfOtherRanks, firstError } from "../runs/events/first-error.ts";
import type { Launcher } from "../runs/launcher.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { logPath } from "../runs/store/log-tail.ts";
import type { Evidence } from "./types.ts";

const LAST_BYTES = 8192;

/** What a failed worker left behind. Undefined if the run did not fail, or if a callback failed it. */
export async function readEvidence(run: RunFolder, launcher: Launcher, status: Status): Promise<Evidence | undefined> {
  const { attempt } = status;
  const blamed = blame(run, status, () => readErrors(run, attempt));
  if (!blamed) return undefined;
  const { rank, traceback } = blamed;
  const { host, dir } = await launcher.home(run);
  const log = logPath(dir, attempt, rank);
  const where = { rank, log, ...(launcher.needsConnection && { cluster: run.record.launcher.place }) };
  if (traceback !== undefined) return { ...where, traceback };

  const logs = join(log, "..");
  const size = (await host.list(logs)).find(({ path }) => join(logs, path) === log)?.size;
  if (size === undefined) return undefined;
  const [end] = await host.read([{ path: log, offset: Math.max(0, size - LAST_BYTES), length: LAST_BYTES }]);
  return { ...where, logEnd: end?.toString() ?? "" };
}

/** The rank whose failure ended the run, with its exception if it raised one. `errorsOf` gives the attempt's errors. */
export function blame(
  run: RunFolder,
  { state, attempt }: Status,
  errorsOf: () => EventOf<"error">[],
): Pick<Evidence, "rank" | "traceback"> | undefined {
  if (state !== "failed") return undefined;
  const exit = run.exit(attempt);
  if (exit?.code === 0 || run.stopRequest(attempt)?.reason === "callback") return undefined;
  const error = exit ? firstError(errorsOf(), exit) : errorsOf()[0];
  return { rank: error?.rank ?? exit?.rank ?? 0, traceback: error?.traceback };
}

function readErrors(run: RunFolder, attempt: number): EventOf<"error">[] {
  const errors: EventOf<"error">[] = [];
  for (const events of [new EventReader(run.eventsFile(attempt)).read(), eventsOfOtherRanks(run, attempt)]) {
    for (const event of events) if (event.type === "error") errors.push(event);
  }
  return errors;
}
