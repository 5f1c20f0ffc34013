// A run's attempts on a time line, with why each ended.
import { formatDuration } from "../../../base/units.ts";
import { html, type Markup } from "../../parts/html.ts";
import { badge, table } from "../../parts/tables.ts";
import type { KnownRun } from "../data/known-run.ts";
import { spanOf } from "../data/usage.ts";
import type { Visit } from "./frame.ts";

const NEXT = { restart: "restarted", requeue: "requeued", retry: "retried" };
/** An attempt of a second is still seen beside one of a week. In percent. */
const NARROWEST_BAR = 0.8;

export function attemptsSection({ address }: Visit, { run, status }: KnownRun): Markup {
  const spans = Array.from({ length: status.attempt + 1 }, (_, attempt) => spanOf(run, attempt, status));
  const times = spans.flatMap((span) => (span ? [span.start, span.end] : []));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const percent = (seconds: number): number => ((100 - NARROWEST_BAR) * seconds) / (last - first || 1);
  const rows = spans.map((span, attempt) => {
    const exit = run.exit(attempt);
    const isLatest = attempt === status.attempt;
    const state = isLatest ? status.state : (exit?.outcome?.state ?? "unknown");
    const message = isLatest ? status.message : status.earlier_attempts?.[attempt]?.message;
    const bar =
      span &&
      html`<rect class="${state}" x="${percent(span.start - first).toFixed(1)}%" width="${(NARROWEST_BAR + percent(span.end - span.start)).toFixed(1)}%" height="12" rx="3"/>`;
    return html`<tr><td><a href="${address.with({ tab: "logs", attempt, rank: undefined })}">Attempt ${attempt}</a></td>
<td class="timeline"><svg height="12" aria-hidden="true">${bar}</svg></td>
<td class="quiet">${span ? new Date(span.start * 1000).toISOString().slice(0, 19).replace("T", " ") : "-"}</td>
<td>${span ? formatDuration(span.end - span.start) : "-"}</td>
<td>${badge(state)}${exit?.next && html` <span class="quiet">then ${NEXT[exit.next]}</span>`}</td>
<td class="prose">${message}${exit?.node && ` (on ${exit.node})`}</td></tr>`;
  });
  const header = ["", "Time line", "Began (UTC)", "Lasted", "State", "Why"];
  return html`<section><h2>Attempts</h2>${table("attempts", header, rows)}</section>`;
}
