import type { RunEvent } from "../../../schemas/events.ts";
import { EventReader } from "../events/event-reader.ts";
import { eventsOfOtherRanks, firstError } from "../events/first-error.ts";
import { Tally } from "../events/tally.ts";
import type { RunFolder } from "../store/folder.ts";
import { interpretExit } from "./outcome.ts";

/** Why each attempt before `latest` ended. */
export function describeEarlierAttempts(run: RunFolder, latest: number): { attempt: number; message: string }[] {
  return Array.from({ length: latest }, (_, attempt) => ({ attempt, message: describeEnd(run, attempt) }));
}

function describeEnd(run: RunFolder, attempt: number): string {
  const [exit, stop] = [run.exit(attempt), run.stopRequest(attempt)];
  if (exit?.outcome) return exit.outcome.message;
  if (!exit && stop) return stop.message || stop.reason;
  if (!exit) return "it left no exit record, so its supervisor was killed or its machine was lost";

  // Without a supervisor, nothing but the resume that followed has recorded what the callbacks said.
  const failure = run.resumeRecord(attempt + 1)?.failure;
  if (failure) return failure;

  const tally = new Tally();
  for (const event of new EventReader(run.eventsFile(attempt)).read()) tally.add(event, attempt);
  const { step, trainEnd, errors } = tally.inAttempt(attempt);
  const all: RunEvent[] = [...errors, ...eventsOfOtherRanks(run, attempt)];
  const error = firstError(
    all.filter((event) => event.type === "error"),
    exit,
  );
  return exit.failed_in_job ?? interpretExit({ exit, stop, trainEnd, error, step }).message;
}
