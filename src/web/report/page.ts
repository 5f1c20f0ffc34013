import chartStyle from "uplot/dist/uPlot.min.css" with { type: "text" };
import type { Plan } from "../../../schemas/plan.ts";
import type { Status } from "../../../schemas/run.ts";
import { eventsOf } from "../../runs/events/history.ts";
import { monitoredNames } from "../../runs/monitored.ts";
import { countStates, formatMetric, formatStep } from "../../runs/status-wording.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import script from "../browser/report.ts?bundled";
import { type Chart, chartFigure, stepsOf } from "../parts/chart.ts";
import { html, Markup } from "../parts/html.ts";
import style from "../parts/page.css" with { type: "text" };
import { settingsSection } from "../parts/settings.ts";
import { badge, runName, table } from "../parts/tables.ts";
import { chartsOf } from "./charts.ts";

interface Reported {
  run: RunFolder;
  status: Status | undefined;
}

interface Row extends Reported {
  index: number;
  plan: Plan;
  label: string;
}

/** The whole report: one HTML file that fetches nothing. */
export function reportPage(reported: readonly Reported[]): string {
  const sweeps = new Set(reported.map(({ run }) => run.record.sweep?.id));
  const sweep = sweeps.size === 1 && reported.length > 1 ? [...sweeps][0] : undefined;
  const rows = reported.map(({ run, status }, index): Row => {
    const label = (sweep && run.record.sweep?.varied.join(" ")) || run.id;
    return { run, status, index, plan: run.plan(), label };
  });
  const { charts, omitted } = chartsOf(rows.map(({ run }) => eventsOf(run)));
  const labels = rows.map(({ label }) => label);
  const data = JSON.stringify({ labels, charts, allSteps: stepsOf(charts) }).replaceAll("<", "\\u003c");
  const recipes = [...new Set(rows.map(({ run }) => run.record.recipe))].join(", ");
  const subject = sweep ? `sweep ${sweep}` : rows.length > 1 ? `${rows.length} runs` : `run ${rows[0]?.run.id}`;
  const written = new Date().toISOString().slice(0, 16).replace("T", " ");

  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>${recipes}: ${subject}</title>
<style>${new Markup(chartStyle + style)}</style>
</head>
<body>
<header>
<h1>${recipes}</h1>
<p>${subject} · ${countStates(rows.flatMap(({ status }) => status ?? []))} · as of ${written} UTC</p>
</header>
${runsTable(rows)}
${chartsSection(charts, omitted, labels)}
${rows.length > 1 ? settingsSection(rows) : overridesSection(rows[0] as Row)}
${verdictsSection(rows)}
<script id="data" type="application/json">${new Markup(data)}</script>
<script type="module">${new Markup(script)}</script>
</body>
</html>
`.text;
}

const name = ({ index, label }: Row): Markup => runName(index, label);

function runsTable(rows: readonly Row[]): Markup {
  const statuses = rows.map(({ status }) => status);
  const hasValLoss = statuses.some((status) => !status?.monitor || "val_loss" in status.metrics);
  const tested = statuses.flatMap((status) => status?.test_metrics?.slice(0, 3) ?? []);
  const columns = [...new Set(["loss", ...(hasValLoss ? ["val_loss"] : []), ...monitoredNames(statuses), ...tested])];
  const lines = rows.map((row) => {
    const { run, status, index, label } = row;
    const metrics = columns.map((metric) => html`<td>${formatMetric(status?.metrics[metric])}</td>`);
    return html`<tr>
<td><label><input type="checkbox" value="${index}" autocomplete="off" checked>${name(row)}</label></td>
<td class="quiet">${label === run.id ? run.record.recipe : run.id} on ${run.record.launcher.place}</td>
<td>${badge(status?.state ?? "unknown")}</td><td>${status ? formatStep(status) : "-"}</td>${metrics}
<td class="prose quiet">${[status?.message, ...(status?.warnings ?? [])].filter(Boolean).join("\n")}</td></tr>`;
  });
  const all = html`<label><input type="checkbox" id="all" autocomplete="off" checked>Run</label>`;
  const titles = columns.map((name) => (name === "loss" ? "Loss" : name === "val_loss" ? "Validation loss" : name));
  return table("runs", [all, "", "State", "Step", ...titles, ""], lines);
}

function chartsSection(charts: readonly Chart[], omitted: readonly string[], labels: readonly string[]): Markup {
  if (charts.length === 0) return html`<h2>Charts</h2><p>No step was reported, so there is nothing to draw.</p>`;
  const figures = charts.map((chart) => chartFigure(chart, labels));
  return html`<h2>Charts <small>by step. Drag to zoom, and double-click to come back.</small></h2>
<div class="charts">${figures}</div>
${omitted.length > 0 && html`<p>There was no room for: ${omitted.join(", ")}</p>`}
<div id="tip" hidden></div>`;
}

function overridesSection({ plan }: Row): Markup | undefined {
  if (plan.overrides.length === 0) return undefined;
  const lines = plan.overrides.map((override) => html`<tr><td class="prose"><code>${override}</code></td></tr>`);
  return html`<h2>Overrides</h2>${table("overrides", [], lines)}`;
}

/** For one run, each verdict with its message. For several, a line each, with the messages of those that did not pass. */
function verdictsSection(rows: readonly Row[]): Markup {
  const title = html`<h2>Verdicts</h2>`;
  if (!rows.some(({ status }) => status?.checks.length)) return html`${title}<p>No callback has judged.</p>`;
  const lines = rows.flatMap((row) => {
    const checks = row.status?.checks ?? [];
    if (rows.length === 1) {
      return checks.map(
        (check) =>
          html`<tr><td>${check.name}</td><td>${badge(check.result)}</td><td class="prose">${check.message}</td></tr>`,
      );
    }
    const marks = checks.map(
      (check) => html`<span title="${check.message}">${badge(check.result, check.name)}</span> `,
    );
    const others = checks.filter(({ result }) => result !== "passed");
    const notes = others.map((check) => html`<div>${check.name} ${check.result}: ${check.message}</div>`);
    return html`<tr><td>${name(row)}</td><td>${checks.length - others.length} of ${checks.length} passed</td><td class="prose">${marks}${notes}</td></tr>`;
  });
  return html`${title}${table("verdicts", [], lines)}`;
}
