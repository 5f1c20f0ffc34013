// When a run's attempts began and ended, what they used, and how long the latest has to go.
import { statSync } from "node:fs";
import type { EventOf, RunEvent } from "../../../../schemas/events.ts";
import type { Plan } from "../../../../schemas/plan.ts";
import { markers, type Status } from "../../../../schemas/run.ts";
import { EventReader } from "../../../runs/events/event-reader.ts";
import type { RunFolder } from "../../../runs/store/folder.ts";

/** The pace of a run is judged by the steps in this much of the end of its event file. */
const RECENT_BYTES = 16 << 10;

const HALT = { seconds: 30, steps: 10 };

/** In seconds since 1970. */
interface Span {
  start: number;
  end: number;
  gpus: number;
}

/** Undefined for an attempt that has left no sign of having begun. */
export function spanOf(run: RunFolder, attempt: number, status: Status): Span | undefined {
  const [first] = new EventReader(run.eventsFile(attempt)).read();
  const isGoing = attempt === status.attempt && status.state === "running";
  const end = isGoing ? Date.now() / 1000 : (run.exit(attempt)?.time ?? recentEvents(run, attempt).at(-1)?.time);
  // The folder of logs is made as the workers start. If it was pulled or copied, it is later than the first event.
  const begun = statSync(run.attemptPath(attempt, markers.begun), { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
  const start = Math.min(first?.time ?? Infinity, begun / 1000);
  return end !== undefined && start <= end ? { start, end, gpus: gpusOf(run.plan(attempt), first) } : undefined;
}

/** Undefined for a run that is not known to have held a GPU. */
export function gpuHours(run: RunFolder, status: Status): number | undefined {
  const spans = Array.from({ length: run.latestAttempt() + 1 }, (_, attempt) => spanOf(run, attempt, status) ?? []);
  return spans.flat().reduce((sum, { start, end, gpus }) => sum + ((end - start) * gpus) / 3600, 0) || undefined;
}

/** What the plan asks for. If it does not say, one for each rank of a program that reports training on a GPU. */
function gpusOf({ launcher }: Plan, first: RunEvent | undefined): number {
  const { nodes, gpus_per_node, gpu_share } = launcher;
  if ((gpus_per_node ?? gpu_share) !== undefined) return nodes * (gpus_per_node ?? 1) * (gpu_share ?? 1);
  return first?.type === "train_start" && first.device?.startsWith("cuda") ? (first.world_size ?? 1) : 0;
}

interface Outlook {
  left?: number;
  silence?: number;
  /** It has been silent for so long that its pace says nothing. */
  isHalted?: boolean;
}

/** For a running run: the seconds to its last step at its recent pace, and the seconds since it reported anything. */
export function outlook(run: RunFolder, { attempt, max_steps }: Status): Outlook {
  const events = recentEvents(run, attempt);
  const steps = events.filter((event): event is EventOf<"step"> => event.type === "step");
  const [first, last, latest] = [steps[0], steps.at(-1), events.at(-1)];
  const silence = latest && Date.now() / 1000 - latest.time;
  if (!first || !last || last.step <= first.step || max_steps === null) return { silence };
  const pace = (last.time - first.time) / (last.step - first.step);
  const isHalted = (silence ?? 0) > Math.max(HALT.seconds, HALT.steps * pace);
  return { silence, isHalted, left: isHalted ? undefined : pace * (max_steps - last.step) };
}

function recentEvents(run: RunFolder, attempt: number): RunEvent[] {
  const reader = new EventReader(run.eventsFile(attempt));
  // The reader passes over the part of a line at which this starts.
  reader.offset = Math.max(0, (statSync(reader.file, { throwIfNoEntry: false })?.size ?? 0) - RECENT_BYTES);
  return [...reader.read()];
}
