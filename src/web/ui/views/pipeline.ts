// A pipeline as its graph.
import type { PipelineRecord } from "../../../../schemas/pipeline.ts";
import type { State } from "../../../../schemas/run.ts";
import { pipelineStatus, type StageStatus } from "../../../api/pipeline/status.ts";
import { UsageError } from "../../../base/errors.ts";
import { formatStep } from "../../../runs/status-wording.ts";
import { html, type Markup } from "../../parts/html.ts";
import { badge, table } from "../../parts/tables.ts";
import type { Address } from "../address.ts";
import type { KnownRun } from "../data/known-run.ts";
import type { LiveProject } from "../data/project.ts";
import type { View, Visit } from "./frame.ts";
import { metricColumns, runHeader, runRow } from "./run-table.ts";
import { ago, command, commandsFor, empty, heading } from "./widgets.ts";

const [BOX_WIDTH, BOX_HEIGHT, GAP_ACROSS, GAP_DOWN, MARGIN] = [230, 66, 70, 22, 24];

interface Pipeline {
  state: State;
  stages: StageStatus[];
  runs: KnownRun[];
}

/** A stage's run is looked up by its id, so a path in a pipeline's record leads nowhere else. */
export function standingOf(project: LiveProject, pipeline: PipelineRecord): Pipeline {
  const runs = [...new Set(pipeline.stages.flatMap(({ id }) => project.find(id) ?? []))];
  const statuses = runs.map(({ status }) => status);
  return { runs, ...pipelineStatus({ pipeline, runs: runs.map(({ run }) => run) }, statuses) };
}

export async function pipelineView({ project, address }: Visit, id: string): Promise<View> {
  const record = project.pipelines.find((each) => each.id === id);
  if (!record) throw new UsageError(`This project has no pipeline called ${id}. It may have been removed.`);
  const { state, stages, runs } = standingOf(project, record);
  const metrics = metricColumns(runs, "result");
  const rows = runs.map((known) => runRow(address, known, metrics, {}));
  const reused = stages.filter((stage) => stage.reused).length;
  const details = html`<code>${id}</code>, launched ${ago(record.created)}. ${reused} of ${stages.length} stages were reused.`;
  const body = html`${heading(`${record.recipe} pipeline`, badge(state), details)}
<div class="panel">${graph(address, stages)}</div>
<section><h2>Runs</h2>${rows.length > 0 ? table("list", runHeader(metrics), rows) : empty("Its runs have all been removed.")}</section>
<section><h2>Commands</h2>${commandsFor(id, state, command("status", id))}</section>`;
  return { title: `${record.recipe} pipeline ${id}`, body };
}

/** Each stage stands one column to the right of the last of its parents. */
function graph(address: Address, stages: readonly StageStatus[]): Markup {
  const nodes: { stage: StageStatus; column: number; x: number; y: number }[] = [];
  const edges: Markup[] = [];
  for (const stage of stages) {
    const parents = nodes.filter((node) => stage.run?.record.after?.some(({ id }) => id === node.stage.id));
    const column = Math.max(-1, ...parents.map((parent) => parent.column)) + 1;
    const row = nodes.filter((node) => node.column === column).length;
    const [x, y] = [MARGIN + column * (BOX_WIDTH + GAP_ACROSS), MARGIN + row * (BOX_HEIGHT + GAP_DOWN)];
    nodes.push({ stage, column, x, y });
    for (const parent of parents) {
      const [fromX, fromY, toY] = [parent.x + BOX_WIDTH, parent.y + BOX_HEIGHT / 2, y + BOX_HEIGHT / 2];
      // A line that passes a column dips into the gap below its own row, where no box hides it.
      const [dip, bend] = [fromY + (BOX_HEIGHT + GAP_DOWN) / 2, GAP_ACROSS / 2];
      const detour =
        column > parent.column + 1 &&
        `C${fromX + bend} ${fromY} ${fromX + bend} ${dip} ${fromX + GAP_ACROSS} ${dip}H${x - GAP_ACROSS}`;
      edges.push(
        html`<path d="M${fromX} ${fromY}${detour}C${x - bend} ${detour ? dip : fromY} ${x - bend} ${toY} ${x} ${toY}m-7 -4l7 4l-7 4"/>`,
      );
    }
  }
  const boxes = nodes.map(({ stage, x, y }) => {
    const { name, varied, state, status, reused, id, message } = stage;
    const label = [name, ...varied].join(" ");
    const step = status && status.step > 0 && html`<span class="quiet">step ${formatStep(status)}</span>`;
    return html`<foreignObject x="${x}" y="${y}" width="${BOX_WIDTH}" height="${BOX_HEIGHT}"><a class="stage ${reused && "reused"}" href="${address.toItem("runs", id)}" title="${label}: ${message}">
<b>${label}</b>${badge(state)} ${reused ? badge("reused") : step}</a></foreignObject>`;
  });
  const [width, height] = [Math.max(0, ...nodes.map(({ x }) => x)), Math.max(0, ...nodes.map(({ y }) => y))];
  return html`<svg id="graph" width="${width + BOX_WIDTH + MARGIN}" height="${height + BOX_HEIGHT + MARGIN}"><g>${edges}</g>${boxes}</svg>`;
}
