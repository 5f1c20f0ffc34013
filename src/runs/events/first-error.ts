import { readdirSync } from "node:fs";
import type { EventOf } from "../../../schemas/events.ts";
import type { ExitRecord } from "../../../schemas/run.ts";
import { unlessMissing } from "../../base/missing.ts";
import { signalOf } from "../../base/signals.ts";
import type { RunFolder } from "../store/folder.ts";
import { EventReader } from "./event-reader.ts";

/** The events of the ranks other than 0, which write only their errors and failed checks. */
export function eventsOfOtherRanks(run: RunFolder, attempt: number): EventOf<"error" | "check">[] {
  return (unlessMissing(() => readdirSync(run.attemptPath(attempt, "events"))) ?? [])
    .filter((name) => /^rank-[1-9]\d*\.jsonl$/.test(name))
    .flatMap((name) => [...new EventReader(run.attemptPath(attempt, "events", name)).read()])
    .filter((event) => event.type === "error" || event.type === "check");
}

// When one rank dies, the collectives of the others raise these.
const LOST_PEER = /Connection (closed|reset) by (remote )?peer|Broken pipe|NCCL communicator was aborted/;

/** The exception that brought an attempt down, as against those that followed from it. */
export function firstError(
  errors: readonly EventOf<"error">[],
  exit: Pick<ExitRecord, "code" | "rank">,
): EventOf<"error"> | undefined {
  const failedSilently = exit.rank != null && !errors.some(({ rank }) => rank === exit.rank);
  if (failedSilently && signalOf(exit.code)) return undefined;
  const inOrder = errors.toSorted((a, b) => a.time - b.time);
  return inOrder.find(({ message }) => !LOST_PEER.test(message)) ?? (failedSilently ? undefined : inOrder[0]);
}
