import type { PipelineRecord } from "../../../schemas/pipeline.ts";
import type { Decision } from "../../api/pipeline/decide.ts";
import type { PipelineStatus } from "../../api/pipeline/status.ts";
import { stringifyJson } from "../../config/json.ts";
import { formatMetric, formatStep } from "../../runs/status-wording.ts";
import { paint } from "./status-view.ts";
import { table } from "./table.ts";
import { style } from "./terminal.ts";

const METRICS = ["loss", "val_loss", "result"];

export const stageLabel = ({ name, varied }: { name: string; varied: readonly string[] }): string =>
  [name, ...varied].join(" ");

export function decisionsText(decisions: readonly Decision[]): string {
  const verdict = ({ run, isLive, reason }: Decision): string => {
    if (!run) return `runs: ${reason.split("\n")[0]}`;
    return isLive ? `joins ${run.id}, which is still going` : `reuses ${run.id}`;
  };
  return table(decisions.map((decision) => [stageLabel(decision.stage), verdict(decision)]));
}

export function decisionsJson(decisions: readonly Decision[]): string {
  const stages = decisions.map(({ stage, run, reason }) => [
    stage.name,
    { id: run?.id ?? null, reused: run !== undefined, reason },
  ]);
  return stringifyJson({ stages: Object.fromEntries(stages) }, 2);
}

export function pipelineText({ id, recipe }: PipelineRecord, { state, stages }: PipelineStatus): string {
  const metrics = METRICS.filter((name) => stages.some(({ status }) => status && name in status.metrics));
  const rows = stages.map((stage) => {
    const { status } = stage;
    const remark = stage.state === "succeeded" ? "" : (stage.message.split("\n")[0] ?? "");
    return [
      ...[stageLabel(stage), stage.id, paint(stage.state)],
      status && (status.step > 0 || status.max_steps !== null) ? formatStep(status) : "-",
      ...metrics.map((name) => formatMetric(status?.metrics[name])),
      [stage.reused && "reused", remark].filter(Boolean).join("; "),
    ];
  });
  const header = ["stage", "run", "state", "step", ...metrics].map(style.bold);
  return `${table([header, ...rows])}\npipeline ${style.bold(recipe)} ${id}: ${paint(state)}`;
}

export function pipelineJson({ id, recipe }: PipelineRecord, { state, stages }: PipelineStatus): string {
  const entries = stages.map((stage) => {
    const { id, state, reused, message, varied, run } = stage;
    return [stage.name, { id, state, reused, message, dir: run?.dir ?? null, ...(varied.length > 0 && { varied }) }];
  });
  return stringifyJson({ id, state, recipe, stages: Object.fromEntries(entries) }, 2);
}
