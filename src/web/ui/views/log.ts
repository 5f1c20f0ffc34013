// A rank's log, and the evidence of a failure.
import { blame } from "../../../api/evidence.ts";
import { localHost } from "../../../base/local-host.ts";
import { formatBytes } from "../../../base/units.ts";
import { eventsOfOtherRanks } from "../../../runs/events/first-error.ts";
import { isLive } from "../../../runs/judging/follow.ts";
import { processCount } from "../../../runs/store/log-tail.ts";
import { html, type Markup } from "../../parts/html.ts";
import type { KnownRun } from "../data/known-run.ts";
import { LOG_END_BYTES, type LogEnd, readLogEnd } from "../data/log-end.ts";
import type { Refreshed } from "../data/refreshed.ts";
import type { Visit } from "./frame.ts";
import { command, empty, menu, notice } from "./widgets.ts";

const GROWING_MILLISECONDS = 300;
const ENDED_MILLISECONDS = 30_000;
const EVIDENCE_LINES = 20;

export async function logSection(visit: Visit, known: KnownRun): Promise<Markup> {
  const { name, run, status } = known;
  const attempt = Math.min(visit.address.count("attempt") ?? Infinity, status.attempt);
  const ranks = processCount(run.plan(attempt));
  const rank = Math.min(visit.address.count("rank") ?? 0, ranks - 1);
  const { value, problem } = await logEnd(visit, known, attempt, rank);
  const numbers = (count: number) => Array.from({ length: count }, (_, each) => [`${each}`, `${each}`] as const);
  const whole = command("logs", name, "--attempt", `${attempt}`, "--rank", `${rank}`);
  const none =
    value === undefined ? "The log has not been read yet." : "This rank has printed nothing in this attempt.";
  return html`<div class="controls">
${menu("attempt", "Attempt", [["", "latest"], ...numbers(status.attempt + 1)], visit.address.get("attempt"))}
${menu("rank", "Rank", numbers(ranks), `${rank}`)}
<span class="quiet">${!!value && value.size > LOG_END_BYTES && `The last ${formatBytes(LOG_END_BYTES)} of ${formatBytes(value.size)}`}</span>
<span class="end">${whole}</span></div>
<div>${notice(problem && `The log could not be brought up to date: ${problem}`)}</div>
${value?.text ? html`<div class="panel log" data-key="${attempt} ${rank}" tabindex="0" role="region" aria-label="The log"><pre>${value.text}</pre></div>` : empty(none)}`;
}

/** The traceback that ended a failed run, or else the end of the log of the rank that failed first. */
export async function failureOf(visit: Visit, known: KnownRun): Promise<Markup | undefined> {
  const { run, status } = known;
  const events = await visit.project.eventsOf(known);
  const blamed = blame(run, status, () => [
    ...(events?.errors ?? []).flatMap(({ attempt, event }) => (attempt === status.attempt ? event : [])),
    ...eventsOfOtherRanks(run, status.attempt).filter((event) => event.type === "error"),
  ]);
  if (!blamed) return undefined;
  const { rank, traceback } = blamed;
  const text =
    traceback ||
    (await logEnd(visit, known, status.attempt, rank)).value?.text
      .trimEnd()
      .split("\n")
      .slice(-EVIDENCE_LINES)
      .join("\n");
  if (!text) return undefined;
  const link = visit.address.with({ tab: "logs", attempt: status.attempt, rank });
  return html`<h2>The failure <small>began on rank ${rank}. <a href="${link}">Show its log</a></small></h2>
<div class="panel log" id="evidence" tabindex="0" role="region" aria-label="The failure's evidence"><pre>${text}</pre></div>`;
}

function logEnd(
  { project }: Visit,
  { run, status }: KnownRun,
  attempt: number,
  rank: number,
): Promise<Refreshed<LogEnd | null>> {
  const isGrowing = isLive(status.state) && attempt === status.attempt;
  // The state is in the key so that the last lines are read as soon as the attempt ends.
  const log = project.shared<LogEnd | null>(["log", run.dir, attempt, rank, `${isGrowing}`]);
  return log.refresh(isGrowing ? GROWING_MILLISECONDS : ENDED_MILLISECONDS, async (before) => {
    const pulled = () => readLogEnd({ host: localHost, dir: run.dir }, attempt, rank);
    return (await readLogEnd(await project.followerOf(run).place.home(run), attempt, rank, before)) ?? pulled();
  });
}
