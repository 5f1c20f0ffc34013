// A sweep or a pipeline has no process of its own, so each run looks at the others, and the last to end sums up.
import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Audience } from "../../../schemas/audience.ts";
import { markers, type State } from "../../../schemas/run.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { readBeat } from "../../runs/store/heartbeat.ts";

/** A supervisor whose heartbeat is this far behind the end of another run is not waited for. */
const LOST_MILLISECONDS = 120_000;

export interface Group {
  kind: "sweep" | "search" | "pipeline";
  id: string;
  recipe: string;
  /** With a stage's name. The folder of a stage that is still being submitted does not exist yet. */
  members(): { run: RunFolder; name?: string }[];
}

export interface Ended {
  run: RunFolder;
  label: string;
  attempt: number;
  state: State;
  message: string;
  step: number;
}

export function groupOf(run: RunFolder, { pipeline, in_search }: Audience): Group | undefined {
  const { sweep, recipe } = run.record;
  const parent = dirname(run.dir);
  if (pipeline) {
    const stages = Object.entries(pipeline.stages);
    const members = () => stages.map(([name, dir]) => ({ name, run: new RunFolder(join(parent, "..", dir)) }));
    return { kind: "pipeline", id: pipeline.id, recipe: pipeline.recipe, members };
  }
  if (!sweep) return undefined;
  const members = () =>
    readdirSync(parent)
      .filter((name) => name.startsWith(`${sweep.id}-`))
      .sort()
      .map((name) => ({ run: new RunFolder(join(parent, name)) }));
  return { kind: in_search ? "search" : "sweep", id: sweep.id, recipe, members };
}

/** How each member has ended, or undefined while one has not. `last` has just ended, and its files give the time. */
export function endsOf(group: Group, last: RunFolder): Ended[] | undefined {
  const now = readBeat(last.attemptPath(last.latestAttempt(), "exit.json")) ?? 0;
  const members = group.members();
  const known = new Map<string, Ended | undefined>();
  const byFolder = new Map(members.map((member) => [basename(member.run.dir), member]));

  function endOf(member: (typeof members)[number]): Ended | undefined {
    const { run, name } = member;
    if (known.has(run.dir) || !RunFolder.isAt(run.dir)) return known.get(run.dir);
    const attempt = run.latestAttempt();
    const end = ownEnd(run, attempt, now) ?? blockedEnd(run, attempt);
    const label = name ?? unlessDiskFails(() => run.record.sweep?.varied.join(" ")) ?? "";
    known.set(run.dir, end && { run, label, attempt, step: run.exit(attempt)?.step ?? 0, ...end });
    return known.get(run.dir);
  }

  /** A scheduler drops the job of a run whose parent has failed, so that run never gets a supervisor. */
  function blockedEnd(run: RunFolder, attempt: number): Pick<Ended, "state" | "message"> | undefined {
    if (run.hasMarker(attempt, "begun")) return undefined;
    const parents = (unlessDiskFails(() => run.record.after) ?? []).flatMap(({ id }) => byFolder.get(id) ?? []);
    const blocker = parents.map(endOf).find((end) => end && end.state !== "succeeded");
    return blocker && { state: "cancelled", message: `not started, because ${blocker.label} did not succeed` };
  }

  // The last member is the most likely to be still going, which spares a large sweep most of the reading.
  return members.toReversed().every(endOf) ? members.flatMap((member) => endOf(member) ?? []) : undefined;
}

function ownEnd(run: RunFolder, attempt: number, now: number): Pick<Ended, "state" | "message"> | undefined {
  const exit = run.exit(attempt);
  if (exit) return exit.next ? undefined : (exit.outcome ?? { state: "failed", message: exit.message ?? "" });
  if (run.hasMarker(attempt, "unrecorded")) return { state: "failed", message: "its end could not be recorded" };
  if (!run.hasMarker(attempt, "begun")) {
    return run.stopRequest(attempt) && { state: "cancelled", message: "cancelled before it started" };
  }
  const beat = readBeat(run.attemptPath(attempt, markers.heartbeat)) ?? now;
  return now - beat > LOST_MILLISECONDS ? { state: "unknown", message: "it gives no sign of life" } : undefined;
}
