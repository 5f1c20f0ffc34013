// One run.
import { shortPath } from "../../../base/short-path.ts";
import { formatDuration } from "../../../base/units.ts";
import { formatMetric } from "../../../runs/status-wording.ts";
import { html, type Markup } from "../../parts/html.ts";
import { badge, table } from "../../parts/tables.ts";
import type { KnownRun } from "../data/known-run.ts";
import { undeliveredOf } from "../data/undelivered.ts";
import { outlook } from "../data/usage.ts";
import { attemptsSection } from "./attempts.ts";
import { chartsSection } from "./charts.ts";
import { checkpointsSection } from "./checkpoints.ts";
import { configSection } from "./config.ts";
import type { View, Visit } from "./frame.ts";
import { failureOf, logSection } from "./log.ts";
import { GPU_HOURS, metricColumns } from "./run-table.ts";
import {
  ago,
  command,
  commandsFor,
  empty,
  facts,
  formatHours,
  heading,
  notice,
  progressOf,
  stateOf,
} from "./widgets.ts";

const TABS = ["Overview", "Charts", "Logs", "Config"];

export async function runView(visit: Visit, name: string): Promise<View> {
  const { project, address } = visit;
  const known = project.require(name);
  const tab = TABS.find((each) => each.toLowerCase() === address.get("tab")) ?? "Overview";
  const sections =
    known.read((run) => run.plan()) && (await sectionsOf(visit, known, tab).catch((error) => known.markDamaged(error)));
  const { status, damage } = known;
  const warnings = [...status.warnings, ...(await undeliveredOf(project, known))];
  const { recipe } = known.run.record;
  const links = TABS.map((each) => {
    const href = address.with({ tab: each === "Overview" ? undefined : each.toLowerCase() });
    return html`<a href="${href}" ${each === tab && html`aria-current="true"`}>${each}</a>`;
  });
  const body = html`${heading(recipe, stateOf(known), origin(visit, known))}
<div>${status.message && status.state !== "succeeded" && html`<p class="reason ${status.state}">${status.message}</p>`}
${warnings.map(notice)}</div>
${damage ? empty(`This run's folder cannot be read. ${damage}`) : html`<div class="tabs" id="tabs">${links}</div><div data-key="${tab}">${sections ?? undefined}</div>`}`;
  return { title: `${recipe} ${name}`, body };
}

async function sectionsOf(visit: Visit, known: KnownRun, tab: string): Promise<Markup> {
  if (tab === "Config") return configSection(visit, known.run.plan());
  if (tab === "Charts") return chartsSection(visit, [known]);
  if (tab === "Logs") return logSection(visit, known);
  const [preview, failure, checkpoints] = await Promise.all([
    chartsSection(visit, [known], { isPreview: true }),
    failureOf(visit, known),
    checkpointsSection(visit, known),
  ]);
  const { name, status, run } = known;
  const { needsConnection } = await visit.project
    .followerOf(run)
    .place.launcher()
    .catch(() => ({ needsConnection: false }));
  return html`${figures(known)}<section>${failure}</section><section>${preview}</section>${attemptsSection(visit, known)}
<div class="pair">${checksSection(known)}${checkpoints}</div>
<section><h2>Commands</h2>${commandsFor(name, status.state, command("rerun", name), needsConnection && command("pull", name), command("report", name))}</section>`;
}

/** Where and when it was launched, and what it is part of. */
function origin({ project, address }: Visit, { name, dir, run: { record } }: KnownRun): Markup {
  const { launcher, created, commit, dirty, sweep } = record;
  const pipelines = project.pipelines.filter(({ stages }) => stages.some(({ id }) => id === name));
  return html`<code title="${shortPath(dir)}">${name}</code> on ${launcher.place}, launched ${ago(created)}${!!commit && html` from <code>${commit.slice(0, 8)}</code>${dirty && " with changes"}`}
${sweep ? html` · <a href="${address.toItem("sweeps", sweep.id)}">Its sweep</a> <code>${sweep.varied.join(" ")}</code>` : ""}
${pipelines.slice(-3).map(({ id }) => html` · <a href="${address.toItem("pipelines", id)}">Pipeline ${id}</a>`)}`;
}

function figures(known: KnownRun): Markup {
  const { status } = known;
  const { left, silence } = status.state === "running" ? outlook(known.run, status) : {};
  const metrics = metricColumns(
    [known],
    "loss",
    "val_loss",
    ...(status.test_metrics?.slice(0, 3) ?? []),
    "result",
    "tokens_per_s",
  );
  return facts([
    ["Step", progressOf(status)],
    ["Time left", left !== undefined && formatDuration(left)],
    ["Last event", silence !== undefined && `${formatDuration(silence)} ago`],
    ...metrics.map((name) => [name, formatMetric(status.metrics[name])] as const),
    [GPU_HOURS, formatHours(known.gpuHours())],
  ]);
}

function checksSection({ status: { checks } }: KnownRun): Markup {
  const rows = checks.map(
    ({ name, result, message }) =>
      html`<tr><td>${name}</td><td>${badge(result)}</td><td class="prose">${message}</td></tr>`,
  );
  return html`<section><h2>Checks</h2>${rows.length > 0 ? table("verdicts", [], rows) : empty("No callback or check has judged this run.")}</section>`;
}
