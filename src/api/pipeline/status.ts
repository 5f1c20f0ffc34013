import type { PipelineRecord } from "../../../schemas/pipeline.ts";
import type { State, Status } from "../../../schemas/run.ts";
import { fetchStatuses } from "../../runs/judging/follow.ts";
import { overallState } from "../../runs/status-wording.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import type { RunSession } from "../session.ts";

export interface PipelineSession extends RunSession {
  pipeline: PipelineRecord;
}

export const isPipelineSession = (session: RunSession): session is PipelineSession => session.pipeline !== undefined;

export type StageStatus = PipelineRecord["stages"][number] &
  Pick<Status, "state" | "message"> & { run?: RunFolder; status?: Status };

export interface PipelineStatus {
  state: State;
  stages: StageStatus[];
}

export async function fetchPipelineStatus(session: PipelineSession): Promise<PipelineStatus> {
  return pipelineStatus(session, await fetchStatuses(session.runs, session.launcher, session.access));
}

/** `statuses` are those of the session's runs. */
export function pipelineStatus(
  { pipeline, runs }: Pick<PipelineSession, "pipeline" | "runs">,
  statuses: readonly Status[],
): PipelineStatus {
  const byId = new Map(runs.map((run, index) => [run.id, { run, status: statuses[index] as Status }]));
  const stages = pipeline.stages.map((stage): StageStatus => {
    const found = byId.get(stage.id);
    const { state, message } = found?.status ?? { state: "unknown", message: "its run has been removed" };
    return { ...stage, ...found, state, message };
  });
  const state = overallState(stages);
  // A stage that another pipeline needs goes on after this one has been cancelled.
  return { state: pipeline.cancelled && state !== "succeeded" ? "cancelled" : state, stages };
}
