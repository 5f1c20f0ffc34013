import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import { writePipeline } from "../../runs/store/pipelines.ts";
import { cancelRuns } from "../cancel.ts";
import { alone } from "./lock.ts";
import { neededByPipelines } from "./needs.ts";
import type { PipelineSession } from "./status.ts";

/** Stops the pipeline's runs and waits for them, apart from those that another pipeline needs. */
export async function cancelPipeline(session: PipelineSession, { force = false }: { force?: boolean }): Promise<void> {
  const { workspace, pipeline, launcher, access, dialog } = session;
  const runs = await alone(session, async () => {
    const statuses = await fetchStatuses(session.runs, launcher, access);
    const live = session.runs.filter((_, index) => isLive(statuses[index]?.state ?? "unknown"));
    if (live.length === 0) return session.runs;
    pipeline.cancelled = true;
    writePipeline(workspace, pipeline);
    const needed = await neededByPipelines(session, new Set(live.map(({ id }) => id)));
    for (const { name, id } of pipeline.stages) {
      const other = live.some((run) => run.id === id) && needed.get(id);
      if (other) dialog.notice(`The stage ${name} goes on, because the pipeline ${other} needs it.`);
    }
    // Once a run has been told to stop, no other launch joins it.
    const own = live.filter(({ id }) => !needed.has(id));
    if (own.length > 0) await launcher.stop(own, { reason: "cancelled", message: "", force });
    return session.runs.filter(({ id }) => !needed.has(id));
  });
  if (runs.length > 0) await cancelRuns({ ...session, runs }, { force }, { isTold: pipeline.cancelled });
}
