// The small pieces that several views share.
import type { State, Status } from "../../../../schemas/run.ts";
import { shellQuote } from "../../../base/shell.ts";
import { formatDuration } from "../../../base/units.ts";
import { isLive } from "../../../runs/judging/follow.ts";
import { html, type Markup } from "../../parts/html.ts";
import { badge } from "../../parts/tables.ts";
import type { KnownRun } from "../data/known-run.ts";

export const notice = (text: string | undefined): Markup | undefined =>
  text ? html`<p class="notice" role="status">${text}</p>` : undefined;

export const empty = (text: string, wayOut?: Markup): Markup =>
  html`<div class="panel empty"><p>${text}</p>${wayOut}</div>`;

export const ago = (seconds: number): string => `${formatDuration(Date.now() / 1000 - seconds)} ago`;

export const firstLine = (text: string): string => text.split("\n")[0] ?? "";

export const formatHours = (hours: number | undefined): string =>
  hours ? (hours < 0.01 ? "<0.01" : hours.toFixed(hours < 10 ? 2 : 0)) : "-";

export function stateOf(known: KnownRun): Markup {
  const staleness = known.isStale && html` <span class="stale">as of ${ago(known.heardAt / 1000)}</span>`;
  return html`${badge(known.status.state)}${staleness}`;
}

export function progressOf({ step, max_steps, state }: Status): Markup {
  const steps = step.toLocaleString("en");
  if (!max_steps) return html`${step > 0 ? steps : "-"}`;
  return html`<progress class="${state}" value="${step}" max="${max_steps}" aria-hidden="true"></progress>${steps}<span class="quiet"> / ${max_steps.toLocaleString("en")}</span>`;
}

export function heading(title: string, state: Markup, details: Markup): Markup {
  return html`<header><h1>${title} ${state}</h1><p>${details}</p></header>`;
}

/** Figures in a row of boxes. Those without a value are left out. */
export function facts(entries: readonly (readonly [string, Markup | string | false | undefined])[]): Markup {
  const boxes = entries.map(
    ([name, value]) => !!value && html`<div class="panel"><dt>${name}</dt><dd>${value}</dd></div>`,
  );
  return html`<dl class="facts">${boxes}</dl>`;
}

/** A menu whose choice is kept in the address under `name`. */
export function menu(
  name: string,
  label: string,
  options: readonly (readonly [string, string])[],
  chosen = "",
): Markup {
  const items = options.map(
    ([value, text]) => html`<option value="${value}" ${value === chosen && "selected"}>${text}</option>`,
  );
  return html`<label>${label} <select name="${name}" autocomplete="off">${items}</select></label>`;
}

export function command(...words: string[]): Markup {
  const line = ["recipe", ...words].map(shellQuote).join(" ");
  return html`<span class="command"><code>${line}</code><button type="button" data-copy="${line}" aria-label="Copy ${line}">Copy</button></span>`;
}

/** The view changes nothing, and shows the commands that would. `more` are those that do not depend on the state. */
export function commandsFor(name: string, state: State, ...more: (Markup | false)[]): Markup {
  const canResume = ["failed", "stopped", "cancelled"].includes(state);
  const canCancel = isLive(state) || state === "unknown";
  return html`<div class="commands">${canCancel && command("cancel", name)}${canResume && command("resume", name)}${more}</div>`;
}
