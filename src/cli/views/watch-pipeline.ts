import { once } from "node:events";
import type { Status } from "../../../schemas/run.ts";
import { readEvidence } from "../../api/evidence.ts";
import { waitForRuns } from "../../api/follow.ts";
import { cancelPipeline } from "../../api/pipeline/cancel.ts";
import { fetchPipelineStatus, type PipelineSession, type PipelineStatus } from "../../api/pipeline/status.ts";
import { isLive, type Watcher } from "../../runs/judging/follow.ts";
import { formatStep } from "../../runs/status-wording.ts";
import { pipelineJson, pipelineText } from "./pipeline-view.ts";
import { evidenceText } from "./status-view.ts";
import { dialog, print } from "./terminal.ts";
import type { WatchFlags } from "./watch.ts";

const INTERRUPTED = 130;

export async function printPipeline(
  session: PipelineSession,
  { json }: WatchFlags,
  known?: PipelineStatus,
): Promise<PipelineStatus> {
  const status = known ?? (await fetchPipelineStatus(session));
  print((json ? pipelineJson : pipelineText)(session.pipeline, status));
  return status;
}

/** Follows a pipeline that has just been started, unless it is detached. On this machine, Ctrl-C cancels it. */
export async function watchLaunchedPipeline(session: PipelineSession, flags: WatchFlags): Promise<void> {
  const { id } = session.pipeline;
  if (!flags.detach) return watchPipeline(session, flags, { cancels: !session.launcher.needsConnection });
  if (flags.json) await printPipeline(session, flags);
  else print(id);
  dialog.notice(`Started. Follow it with: recipe status ${id} --follow`);
}

/** Follows a pipeline to its end, shows the verdict, and sets the exit code. */
export async function watchPipeline(
  session: PipelineSession,
  flags: WatchFlags,
  { cancels = false } = {},
): Promise<void> {
  const { pipeline, launcher } = session;
  const leave = new AbortController();
  const onInterrupt = (): void => leave.abort();
  if (cancels) process.once("SIGINT", onInterrupt);
  const before = await fetchPipelineStatus(session);
  const runs = before.stages.flatMap(({ run, state }) => (run && isLive(state) ? run : []));
  if (runs.length > 0) {
    dialog.notice(`pipeline ${pipeline.id}. It goes on without this command.`);
    const following = waitForRuns({ ...session, runs: [...new Set(runs)] }, progressOf(session), leave.signal);
    await Promise.race([following, once(leave.signal, "abort")]).finally(() => dialog.progress(undefined));
  }
  process.off("SIGINT", onInterrupt);
  if (leave.signal.aborted) {
    dialog.notice("Asking the stages to save and stop.");
    await cancelPipeline(session, {});
  }

  const { state, stages } = await printPipeline(session, flags, runs.length > 0 ? undefined : before);
  const { name, run, status } = stages.find((stage) => stage.state === "failed") ?? {};
  const evidence = run && (await readEvidence(run, launcher, status as Status));
  if (evidence) dialog.notice(`The stage ${name} has failed:\n${evidenceText(evidence)}`);
  if (state !== "succeeded") dialog.notice(`Continue it with: recipe resume ${pipeline.id}`);
  process.exitCode = leave.signal.aborted ? INTERRUPTED : Number(state !== "succeeded");
}

function progressOf({ pipeline }: PipelineSession): Watcher {
  const names = new Map(pipeline.stages.map(({ id, name }) => [id, name]));
  const latest = new Map<string, Status>();
  return {
    onStatus({ id }, status) {
      const { state, message } = status;
      const isNews = latest.get(id)?.state !== state && state !== "pending";
      latest.set(id, status);
      if (isNews) dialog.notice(`${names.get(id)}  ${state}${isLive(state) ? "" : `: ${message}`}`);
      const running = [...latest].filter(([, each]) => each.state === "running");
      const waiting = [...latest].find(([, each]) => each.state === "pending");
      const lines = running.map(([run, each]) => `${names.get(run)} ${each.step > 0 ? formatStep(each) : ""}`.trim());
      dialog.progress(lines.join(", ") || (waiting && `${names.get(waiting[0])} is pending: ${waiting[1].message}`));
    },
  };
}
