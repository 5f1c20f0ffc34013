import type { EventOf } from "../../schemas/events.ts";
import type { Status } from "../../schemas/run.ts";
import { EventReader } from "../runs/events/event-reader.ts";
import { eventsOfOtherRanks, firstError } from "../runs/events/first-error.ts";
import { type FailedRank, failedRank, readFailureOutput } from "../runs/evidence.ts";
import type { Launcher } from "../runs/launcher.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { Evidence } from "./types.ts";

/** What a failed worker left behind. Undefined if the run did not fail, or if a callback failed it. */
export async function readEvidence(run: RunFolder, launcher: Launcher, status: Status): Promise<Evidence | undefined> {
  const blamed = blame(run, status, () => readErrors(run, status.attempt));
  const words = blamed && (await readFailureOutput(await launcher.home(run), status.attempt, blamed));
  return words && { ...words, ...(launcher.needsConnection && { cluster: run.record.launcher.place }) };
}

/** The rank whose failure ended the run, with its exception if it raised one. `errorsOf` gives the attempt's errors. */
export function blame(
  run: RunFolder,
  { state, attempt }: Status,
  errorsOf: () => EventOf<"error">[],
): FailedRank | undefined {
  if (state !== "failed") return undefined;
  const exit = run.exit(attempt);
  return failedRank(exit, run.stopRequest(attempt), () => (exit ? firstError(errorsOf(), exit) : errorsOf()[0]));
}

function readErrors(run: RunFolder, attempt: number): EventOf<"error">[] {
  const errors: EventOf<"error">[] = [];
  for (const events of [new EventReader(run.eventsFile(attempt)).read(), eventsOfOtherRanks(run, attempt)]) {
    for (const event of events) if (event.type === "error") errors.push(event);
  }
  return errors;
}
