// Which runs the project's live pipelines still need.
import { isLive } from "../../runs/judging/follow.ts";
import { listPipelines, runsOfPipeline } from "../../runs/store/pipelines.ts";
import { surveyRuns } from "../list.ts";
import type { Session } from "../session.ts";

/** For each of these runs that is a stage of a pipeline which is still going, the id of that pipeline. */
export async function neededByPipelines(session: Session, ids: ReadonlySet<string>): Promise<Map<string, string>> {
  const { workspace } = session;
  const pipelines = listPipelines(workspace).filter(
    ({ cancelled, stages }) => !cancelled && stages.some(({ id }) => ids.has(id)),
  );
  const among = new Map(pipelines.flatMap((record) => runsOfPipeline(workspace, record)).map((run) => [run.id, run]));
  const surveyed = await surveyRuns(session, {}, { connect: true, among: [...among.values()] });
  const live = new Set(surveyed.filter(({ status }) => isLive(status.state)).map(({ run }) => run.id));
  const going = pipelines.filter(({ stages }) => stages.some(({ id }) => live.has(id)));
  return new Map(going.flatMap(({ id: pipeline, stages }) => stages.map(({ id }) => [id, pipeline])));
}
