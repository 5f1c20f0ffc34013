import type { EventOf } from "../../schemas/events.ts";
import type { Status } from "../../schemas/run.ts";
import { EventReader } from "../runs/events/event-reader.ts";
import { eventsOfOtherRanks, firstError } from "../runs/events/first-error.ts";
import { readLastWords } from "../runs/evidence.ts";
import type { Launcher } from "../runs/launcher.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { Evidence } from "./types.ts";

/** What a failed worker left behind. Undefined if the run did not fail, or if a callback failed it. */
export async function readEvidence(
  run: RunFolder,
  launcher: Launcher,
  { state, attempt }: Status,
): Promise<Evidence | undefined> {
  if (state !== "failed") return undefined;
  const exit = run.exit(attempt);
  if (exit?.code === 0 || run.stopRequest(attempt)?.reason === "callback") return undefined;
  const errors = readErrors(run, attempt);
  const error = exit ? firstError(errors, exit) : errors[0];
  const words = await readLastWords(await launcher.home(run), attempt, exit, error);
  return words && { ...words, ...(launcher.needsConnection && { cluster: run.record.launcher.place }) };
}

function readErrors(run: RunFolder, attempt: number): EventOf<"error">[] {
  const errors: EventOf<"error">[] = [];
  for (const events of [new EventReader(run.eventsFile(attempt)).read(), eventsOfOtherRanks(run, attempt)]) {
    for (const event of events) if (event.type === "error") errors.push(event);
  }
  return errors;
}
