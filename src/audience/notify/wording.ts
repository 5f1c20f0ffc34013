// What each notification says.
import type { NotifiedEvent } from "../../../schemas/audience.ts";
import { counted } from "../../base/wording.ts";
import { type FailureOutput, lastLines } from "../../runs/evidence.ts";
import { countStates, overallState } from "../../runs/status-wording.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import type { Ended, Group } from "./group.ts";
import type { Notification } from "./payload.ts";

const MOST_LISTED = 5;

export interface RunNews {
  event: NotifiedEvent;
  attempt: number;
  step: number;
  cause?: string;
}

const VERBS: Partial<Record<NotifiedEvent, string>> = {
  requeued: "goes on with a new attempt",
  stalled: "seems to hang",
  cancelled: "was cancelled",
  pruned: "was pruned",
};

export function aboutRun(
  { record }: RunFolder,
  { event, attempt, step, cause }: RunNews,
  group: Group | undefined,
  failureOutput: FailureOutput | undefined,
): Notification {
  const { id, recipe, sweep, launcher } = record;
  const place = launcher.place.replace(/[^\w.-]/g, "_");
  const facts = [step > 0 && `step ${step}`, attempt > 0 && `attempt ${attempt}`].filter(Boolean).join(", ");
  const logs = `recipe logs ${id}${failureOutput ? ` --rank ${failureOutput.rank}` : ""}`;
  const next: Partial<Record<NotifiedEvent, string>> = {
    started: `Follow it with \`recipe status ${id} --follow\``,
    stalled: `Look at it with \`${logs}\`, or end it with \`recipe cancel ${id}\``,
    stopped: `Continue it with \`recipe resume ${id}\``,
    failed: `Read more with \`${failureOutput ? logs : `recipe status ${id}`}\`, and continue with \`recipe resume ${group?.kind === "pipeline" ? group.id : id}\``,
  };
  return {
    ...{ id, event, recipe, step },
    headline: `${id} ${VERBS[event] ?? event} on ${place}${facts && ` (${facts})`}.`,
    cause: [cause, sweep?.varied.length && `Its overrides: ${sweep.varied.join(" ")}`].filter(Boolean).join("\n"),
    lines: failureOutput && lastLines(failureOutput),
    advice: [
      ...(group ? [`It is the first in the ${group.kind} ${group.id} to do so, and no other will be reported.`] : []),
      next[event] ?? `See it with \`recipe status ${id}\``,
    ],
  };
}

/** `reused` counts a pipeline's further stages. */
export function aboutGroup({ kind, id, recipe }: Group, ends: readonly Ended[], reused = 0): Notification {
  const state = overallState(ends);
  const event = state === "unknown" ? "failed" : (state as NotifiedEvent);
  const bad = ends.filter((end) => end.state !== "succeeded" && end.state !== "pruned");
  const worstFirst = bad.toSorted((a, b) => Number(b.state === "failed") - Number(a.state === "failed"));
  const listed = worstFirst.slice(0, MOST_LISTED).map((end) => `${end.label} ${end.state}: ${end.message}`);
  const others = reused > 0 ? `, beside ${counted(reused, "stage")} of earlier launches` : "";
  return {
    ...{ id, event, recipe, step: ends.reduce((most, { step }) => Math.max(most, step), 0) },
    headline: `${kind} ${id} has ended: ${countStates(ends)}${others}.`,
    lines: [
      ...listed.map((line) => line.split("\n")[0] as string),
      ...(bad.length > MOST_LISTED ? [`and ${bad.length - MOST_LISTED} more`] : []),
    ],
    advice: [adviceOnLaunch(id, event)],
  };
}

export function adviceOnLaunch(id: string, event: NotifiedEvent): string {
  return `See it with \`recipe status ${id}\`${event === "succeeded" ? "" : `, and continue with \`recipe resume ${id}\``}`;
}
