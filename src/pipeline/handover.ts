// Whether each stage can be given what it asks of its parents.
import type { Problem } from "../config/problems.ts";
import { upstreamUses } from "../plan/upstream.ts";
import { checkpointRefusal, shapeMisfits } from "../training/handover.ts";
import type { CompiledStage } from "./compile.ts";

export function handoverProblems({ plan, parents }: CompiledStage): Problem[] {
  return upstreamUses(plan).flatMap(({ stage, value, setting }): Problem[] => {
    const parent = stage === undefined ? parents[0] : parents.find((each) => each.stage === stage);
    if (!parent || (stage === undefined && parents.length > 1)) {
      const message = `\${after:${value}} needs exactly one parent. Name the stage, as in \${stage:NAME.${value}}.`;
      return [{ ...setting, message }];
    }
    const refusal = value.endsWith("_checkpoint") && checkpointRefusal(parent.plan, value === "best_checkpoint");
    if (refusal) return [{ ...setting, message: `the stage ${parent.stage} ${refusal}` }];
    return setting.path === "checkpoint.load_from" ? shapeMisfits(plan, parent.plan, parent.stage) : [];
  });
}
