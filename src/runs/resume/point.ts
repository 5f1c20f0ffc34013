import { join } from "node:path";
import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { listCheckpoints } from "../../training/checkpoints.ts";
import { trainingOf } from "../../training/training-plan.ts";
import { EventReader } from "../events/event-reader.ts";
import type { Launcher } from "../launcher.ts";
import type { RunFolder } from "../store/folder.ts";

/** What a new attempt would continue from. */
export interface ResumePoint {
  step: number;
  /** The plan under which the checkpoint was made, or the latest if there is none. */
  plan: Plan;
  checkpoint?: string;
}

/** The worker makes the final choice. This foresees it, for the guard, and to refuse before a job has queued. */
export async function resumePoint(run: RunFolder, launcher: Launcher): Promise<ResumePoint> {
  const latest = run.plan();
  const reported = lastReportedCheckpoint(run);
  if (!trainingOf(latest)) {
    return reported ? { ...reported, plan: run.plan(reported.attempt) } : { step: 0, plan: latest };
  }
  const { host, dir } = await launcher.home(run);
  const all = await listCheckpoints(host, dir);
  const usable = all.findLast(({ defect, metadata }) => !defect && (metadata?.run ?? run.id) === run.id);
  if (usable?.metadata) return { step: usable.step, plan: run.plan(usable.metadata.attempt), checkpoint: usable.name };
  // A first save that was cut short is no loss: there never was a checkpoint.
  if (!reported && all.every(({ unfinished }) => unfinished)) return { step: 0, plan: latest };

  const reasons = all.map(({ name, defect }) => `\n  ${name}: ${defect ?? "it belongs to another run"}`).join("");
  const gone = run.record.cleaned ? " `recipe clean` removed them." : ` ${join(dir, "checkpoints")} is empty.`;
  throw new UsageError(
    `${run.id} has saved checkpoints, but none is usable.${reasons || gone}\n` +
      `Nothing was changed. Restore one, or start again from step 0 with: recipe rerun ${run.id}`,
  );
}

function lastReportedCheckpoint(run: RunFolder): { step: number; attempt: number; checkpoint: string } | undefined {
  for (let attempt = run.latestAttempt(); attempt >= 0; attempt--) {
    let last: { step: number; name: string } | undefined;
    for (const event of new EventReader(run.eventsFile(attempt)).read()) {
      if (event.type === "checkpoint" && event.resumable) last = event;
    }
    if (last) return { step: last.step, attempt, checkpoint: last.name };
  }
  return undefined;
}
