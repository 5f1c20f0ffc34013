import type { Plan } from "../../../schemas/plan.ts";
import type { CompiledPipeline } from "../../pipeline/compile.ts";
import { planLine } from "../../plan/plan-file.ts";
import { planView } from "./plan-view.ts";
import { table } from "./table.ts";
import { style } from "./terminal.ts";

/** Each stage's plan, and then how the stages hang together. `plans` are in the order of the stages. */
export function pipelinePlanText({ name, stages }: CompiledPipeline, plans: readonly Plan[]): string {
  const rows = stages.map((stage) => [
    [stage.name, ...stage.varied].join(" "),
    stage.parents.map((parent) => parent.name).join(", ") || "-",
    stage.inputs?.join(" ") ?? "-",
  ]);
  const graph = table([["stage", "after", "inputs"].map(style.bold), ...rows], "  ");
  return [...plans.map(planView), `pipeline ${style.bold(name)}\n${graph}`].join("\n\n");
}

export function pipelinePlanJson({ name, stages }: CompiledPipeline, plans: readonly Plan[]): string {
  const entries = stages.map(({ name: stage, parents, inputs = null, varied }, index) => {
    const facts = JSON.stringify({ after: parents.map((parent) => parent.name), inputs, varied });
    // A plan has its own writer, which keeps whole floats and large integers.
    return `${JSON.stringify(stage)}:${facts.slice(0, -1)},"plan":${planLine(plans[index] as Plan)}}`;
  });
  return `{"recipe":${JSON.stringify(name)},"stages":{${entries.join(",")}}}`;
}
