// The list of all runs.
import { setImmediate as nextTurn } from "node:timers/promises";
import { states } from "../../../../schemas/run.ts";
import { counted } from "../../../base/wording.ts";
import { metricNames, metricOf, ranked } from "../../../runs/compare/metrics.ts";
import { countStates } from "../../../runs/status-wording.ts";
import { html, type Markup } from "../../parts/html.ts";
import { table } from "../../parts/tables.ts";
import type { Address } from "../address.ts";
import type { KnownRun } from "../data/known-run.ts";
import type { View, Visit } from "./frame.ts";
import { bySweep } from "./launches.ts";
import { paged } from "./pages.ts";
import { GPU_HOURS, metricColumns, runHeader, runRow } from "./run-table.ts";
import { command, empty, menu } from "./widgets.ts";

/** When runs are grouped, each sweep shows this many of its first. */
const SHOWN_POINTS = 5;

export async function runsView({ project, address }: Visit): Promise<View> {
  const { runs } = project;
  if (runs.length === 0) {
    const text = "This project has no runs yet. They will appear here as they are launched. To see its recipes:";
    return { title: "Runs", body: html`<h1>Runs</h1>${empty(text, command("list"))}` };
  }
  const [state, sort, isGrouped] = [address.get("state"), address.get("sort"), address.get("group") !== undefined];
  const matching = filtered(runs, address);
  const listed = await inOrder(
    matching.filter(({ status }) => (state ?? status.state) === status.state),
    address,
  );
  const { shown, pager } = paged(address, isGrouped ? bySweep(listed) : listed.map((known) => [known]));
  const metrics = metricColumns(shown.flat(), sort);
  const header = runHeader(metrics, (text, key) => sortLink(address, text, key));
  const chosen = address.all("run");
  const rows = shown.flatMap((group) => [
    ...(isGrouped ? groupRow(address, group, header.length) : []),
    ...group
      .slice(0, SHOWN_POINTS)
      .map((known) => runRow(address, known, metrics, { isChosen: chosen.includes(known.name) })),
  ]);
  const places = [...new Set(runs.map(({ run }) => run.record.launcher.place))].sort();
  const sortable = new Set(["step", GPU_HOURS, ...metricNames(runs.map(({ status }) => status)).sort()]);
  const same = (name: string): [string, string] => [name, name];
  const body = html`<h1>Runs</h1>
<div class="controls">
<input type="search" name="q" value="${address.get("q")}" placeholder="Filter by id, recipe or swept value" aria-label="Filter" autocomplete="off">
${menu("place", "Place", [["", "any"], ...places.map(same)], address.get("place"))}
${menu("sort", "Sort by", [["", "launch time"], ...[...sortable].map(same)], sort)}
<label><input type="checkbox" name="group" value="sweep" autocomplete="off" ${isGrouped && "checked"}>Group by sweep</label>
<span class="end">${comparison(address, chosen)}</span></div>
${stateTabs(address, matching)}
${rows.length > 0 ? table("list", header, rows) : empty("No run matches.", html`<a href="${address.to("/")}">Show all runs</a>`)}
${pager}`;
  return { title: "Runs", body };
}

function filtered(runs: readonly KnownRun[], address: Address): KnownRun[] {
  const [place, words] = [address.get("place"), address.get("q")?.toLowerCase().split(/\s+/)];
  return runs.filter(({ name, run: { record } }) => {
    const text = words && [name, record.recipe, ...(record.sweep?.varied ?? [])].join(" ").toLowerCase();
    return (
      (place ?? record.launcher.place) === record.launcher.place && (words ?? []).every((word) => text?.includes(word))
    );
  });
}

/** Newest first, the most GPU-hours first, or the best value of a metric first. */
async function inOrder(runs: KnownRun[], address: Address): Promise<KnownRun[]> {
  const [sort, reverse] = [address.get("sort"), address.get("reverse") !== undefined];
  const statuses = runs.map(({ status }) => status);
  if (sort === GPU_HOURS) {
    const hours = new Map<KnownRun, number>();
    for (const known of runs) {
      // The first time, this reads each run's plan, and other pages must not wait for that.
      if (hours.set(known, known.gpuHours() ?? 0).size % 200 === 0) await nextTurn();
    }
    runs.sort((a, b) => Number(hours.get(b)) - Number(hours.get(a)));
  } else if (sort && ["step", ...metricNames(statuses)].includes(sort)) {
    return ranked(runs, ({ status }) => metricOf(status, sort), { statuses, sort, reverse });
  }
  return reverse ? runs.reverse() : runs;
}

function sortLink(address: Address, text: string, key: string | undefined): Markup {
  const [isSorted, isReversed] = [address.get("sort") === key, address.get("reverse") !== undefined];
  const href = address.with({ sort: key, reverse: isSorted && !isReversed ? 1 : undefined, page: undefined });
  return html`<a href="${href}" ${isSorted && html`aria-current="true"`}>${text}${isSorted && (isReversed ? " ↑" : " ↓")}</a>`;
}

function stateTabs(address: Address, runs: readonly KnownRun[]): Markup {
  const tabs = [undefined, ...states].map((state) => {
    const count = runs.filter(({ status }) => (state ?? status.state) === status.state).length;
    const isCurrent = address.get("state") === state;
    if (count === 0 && !isCurrent && state) return undefined;
    return html`<a data-key="${state ?? "all"}" href="${address.with({ state, page: undefined })}" ${isCurrent && html`aria-current="true"`}>${state ?? "all"} <b class="${state}">${count.toLocaleString("en")}</b></a>`;
  });
  return html`<div class="tabs" id="states">${tabs}</div>`;
}

function comparison(address: Address, chosen: readonly string[]): Markup {
  if (chosen.length === 0) return html`<span class="quiet">Tick runs to compare them</span>`;
  return html`<a href="${address.with({ run: undefined })}">Clear</a>
<a class="button" href="${address.to("/compare", { run: chosen })}">Compare ${counted(chosen.length, "run")}</a>`;
}

function groupRow(address: Address, group: readonly KnownRun[], columns: number): Markup[] {
  const { sweep, recipe, id } = (group[0] as KnownRun).run.record;
  const title = sweep ? html`<a href="${address.toItem("sweeps", sweep.id)}">Sweep ${sweep.id}</a>` : "Single run";
  const more = group.length > SHOWN_POINTS && `, of which the first ${SHOWN_POINTS} are shown`;
  return [
    html`<tr class="group" data-key="group ${sweep?.id ?? id}"><td colspan="${columns}">${title} <span class="quiet">${recipe} · ${countStates(group.map(({ status }) => status))}${more}</span></td></tr>`,
  ];
}
