// Chosen runs on the same charts, beside the settings in which they differ.
import { counted, some } from "../../../base/wording.ts";
import { html } from "../../parts/html.ts";
import { settingsSection } from "../../parts/settings.ts";
import { table } from "../../parts/tables.ts";
import { chartsSection, labelsOf } from "./charts.ts";
import type { View, Visit } from "./frame.ts";
import { metricColumns, runHeader, runRow } from "./run-table.ts";
import { empty, notice } from "./widgets.ts";

const MOST_RUNS = 50;

export async function compareView(visit: Visit): Promise<View> {
  const { project, address } = visit;
  const names = address.all("run");
  const runs = names.slice(0, MOST_RUNS).flatMap((name) => project.find(name) ?? []);
  const gone = names.filter((name) => !project.find(name));
  const notices = html`<div>${gone.length > 0 && notice(`This project has no run called ${some(gone)}.`)}
${names.length > MOST_RUNS && notice(`Only the first ${MOST_RUNS} of ${names.length} runs are compared.`)}</div>`;
  const choose = html`<a href="${address.to("/", { run: runs.map(({ name }) => name) })}">Choose runs in the list</a>`;
  if (runs.length === 0)
    return { title: "Compare", body: html`<h1>Compare</h1>${notices}${empty("No run is chosen.", choose)}` };

  const [labels, metrics] = [labelsOf(runs), metricColumns(runs)];
  const planned = runs.flatMap(
    (known, index) => known.read((run) => ({ index, label: labels[index] as string, plan: run.plan() })) ?? [],
  );
  const rows = runs.map((known, line) => runRow(address, known, metrics, { line }));
  const title = `Compare ${counted(runs.length, "run")}`;
  const body = html`<header><h1>${title}</h1><p>${choose}</p></header>${notices}
<div class="beside"><aside>${planned.length > 1 && settingsSection(planned)}</aside>${await chartsSection(visit, runs)}</div>
<h2>Runs</h2>${table("list", runHeader(metrics), rows)}`;
  return { title, body };
}
