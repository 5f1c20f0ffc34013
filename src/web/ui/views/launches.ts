// The list of sweeps, searches and pipelines.
import type { State } from "../../../../schemas/run.ts";
import { countStates, overallState } from "../../../runs/status-wording.ts";
import { html } from "../../parts/html.ts";
import { badge, table } from "../../parts/tables.ts";
import type { KnownRun } from "../data/known-run.ts";
import type { View, Visit } from "./frame.ts";
import { paged } from "./pages.ts";
import { standingOf } from "./pipeline.ts";
import { ago, empty } from "./widgets.ts";

interface Launch {
  kind: "sweep" | "search" | "pipeline";
  id: string;
  recipe: string;
  created: number;
  state: State;
  runs: readonly KnownRun[];
}

const TITLE = "Sweeps and pipelines";

export async function launchesView({ project, address }: Visit): Promise<View> {
  const launches = new Map<string, Launch>();
  for (const runs of bySweep(project.runs)) {
    const { sweep, recipe, created } = (runs.at(-1) as KnownRun).run.record;
    const state = overallState(runs.map(({ status }) => status));
    if (sweep) launches.set(sweep.id, { kind: "sweep", id: sweep.id, recipe, created, state, runs });
  }
  for (const [id, search] of project.searches) {
    const { recipe, created } = search.record.template;
    const state = (await project.lookAt(search)).value?.state ?? "unknown";
    launches.set(id, { kind: "search", id, recipe, created, state, runs: launches.get(id)?.runs ?? [] });
  }
  for (const record of project.pipelines) {
    launches.set(record.id, { ...record, kind: "pipeline", ...standingOf(project, record) });
  }
  const { shown, pager } = paged(
    address,
    [...launches.values()].sort((a, b) => b.created - a.created),
  );
  const rows = shown.map(
    ({ kind, id, recipe, created, state, runs }) => html`<tr data-key="${id}">
<td class="name"><a href="${address.toItem(kind === "pipeline" ? "pipelines" : "sweeps", id)}">${recipe}<small>${id}</small></a></td>
<td>${kind}</td><td>${badge(state)}${runs.some(({ isStale }) => isStale) && html` <span class="stale">may be out of date</span>`}</td>
<td>${countStates(runs.map(({ status }) => status)) || "none yet"}</td><td class="quiet">${ago(created)}</td></tr>`,
  );
  const list =
    rows.length > 0
      ? table("list", ["Launch", "Kind", "State", "Runs", "Launched"], rows)
      : empty("This project has no sweep, search or pipeline yet. The flag -m of `recipe run` launches a sweep.");
  return { title: TITLE, body: html`<h1>${TITLE}</h1>${list}${pager}` };
}

/** Puts the points of each sweep together, where the first of them stood. Any other run is a group by itself. */
export function bySweep(runs: readonly KnownRun[]): KnownRun[][] {
  const groups = new Map<string | KnownRun, KnownRun[]>();
  for (const known of runs) {
    const key = known.run.record.sweep?.id ?? known;
    if (!groups.get(key)?.push(known)) groups.set(key, [known]);
  }
  return [...groups.values()];
}
