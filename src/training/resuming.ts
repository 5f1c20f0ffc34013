// What resuming needs to know of the built-in trainer. Each function that takes a plan accepts any plan.
import { join } from "node:path";
import type { Plan } from "../../schemas/plan.ts";
import { UsageError } from "../base/errors.ts";
import type { Host } from "../base/host.ts";
import { resealed } from "../plan/plan-file.ts";
import type { RuleInput } from "../recipe/types.ts";
import { type Checkpoint, listCheckpoints } from "./checkpoints.ts";
import { findMismatches } from "./checksums.ts";
import { deriveTraining } from "./derive.ts";
import { trainingRules } from "./rules/index.ts";
import { trainingOf } from "./training-plan.ts";

const CLEAR_STOP = "trainer.stop_on_step=null";

/** A checkpoint that a run might continue from. */
export interface Candidate {
  name: string;
  step: number;
  /** The attempt that saved it, if that is known. */
  attempt: number | undefined;
  /** Why it cannot be loaded, as far as names and sizes tell. `lost` is false if it never was finished, or is gone. */
  defect(): Promise<{ reason: string; lost: boolean } | undefined>;
  /** What reading all of it shows to be wrong. */
  damage?(): Promise<string | undefined>;
}

/** The checkpoints in a run's folder that are not superseded, newest first. */
export async function trainerCandidates(host: Host, runDir: string, runId: string): Promise<Candidate[]> {
  const checkpoints = (await listCheckpoints(host, runDir)).filter(({ superseded }) => !superseded);
  return checkpoints.reverse().map((checkpoint) => ({
    name: checkpoint.name,
    step: checkpoint.step,
    attempt: checkpoint.metadata?.attempt,
    async defect() {
      const reason = checkpoint.defect ?? whyNotOwn(checkpoint, runId);
      return reason === undefined ? undefined : { reason, lost: !checkpoint.unfinished };
    },
    async damage() {
      const [first] = await findMismatches(host, join(runDir, "checkpoints"), [checkpoint]);
      return first && `${first.file} ${first.missing ? "is missing" : "does not match its checksum"}`;
    },
  }));
}

function whyNotOwn({ name, metadata }: Checkpoint, runId: string): string | undefined {
  if (metadata?.run !== runId) return "it belongs to another run";
  return metadata.name === name.replace(/-last$/, "") ? undefined : "it is a copy under another name";
}

/** The plan without a `stop_on_step` that has been reached, as compiling its new overrides would give it. */
export function withoutReachedStop(plan: Plan, stepReached: number): Plan {
  const config = trainingOf(plan);
  if (!config || (config.trainer.stop_on_step ?? Number.POSITIVE_INFINITY) > stepReached) return plan;
  const trainer = { ...config.trainer, stop_on_step: null };
  // Only the save schedule depends on that key.
  const save_schedule = { ...(plan.derived.save_schedule as object), last_step: trainer.max_iter };
  return resealed({
    ...plan,
    overrides: [...plan.overrides, CLEAR_STOP],
    config: { ...config, trainer },
    derived: { ...plan.derived, save_schedule },
  });
}

/** The trainer's own rules and figures for a stored plan, as functions of new launcher settings. */
export function trainerOnLauncher(plan: Plan) {
  const config = trainingOf(plan);
  return (
    config && {
      rules: trainingRules.map(
        (rule) =>
          ({ launcher }: RuleInput) =>
            rule({ config, launcher }),
      ),
      derive: ({ launcher }: RuleInput) => ({ ...deriveTraining({ config, launcher }) }),
    }
  );
}

/** Refuses a plan that would end before the step that it starts from. */
export function checkLength(runId: string, plan: Plan, step: number): void {
  const { max_iter = step, stop_on_step } = trainingOf(plan)?.trainer ?? {};
  const done = `and ${runId} has done ${step} steps already.`;
  if (max_iter < step) throw new UsageError(`trainer.max_iter is ${max_iter}, ${done}`);
  if (stop_on_step != null && stop_on_step <= step) {
    throw new UsageError(`trainer.stop_on_step is ${stop_on_step}, ${done}`);
  }
}

/** Whether the plan ends at this step. Undefined for a program whose length only it knows. */
export function endsAt(plan: Plan, step: number): boolean | undefined {
  const config = trainingOf(plan);
  return config && config.trainer.max_iter === step;
}

/** How to give a finished run more to do. */
export function adviceOnFinished(plan: Plan): string | undefined {
  return trainingOf(plan) && "To train on, raise trainer.max_iter and add --allow-changes.";
}
