import { join } from "node:path";
import { toSeconds } from "../../../schemas/duration.ts";
import type { Status } from "../../../schemas/run.ts";
import { isRecipeError, messageOf } from "../../../src/base/errors.ts";
import { scratchFolder } from "../../../src/base/scratch.ts";
import { counted } from "../../../src/base/wording.ts";
import { withoutAudience } from "../../../src/runs/audience.ts";
import { follow } from "../../../src/runs/judging/follow.ts";
import { launchRuns } from "../../../src/runs/launch.ts";
import type { Finding, Launch, Launcher, TrialRequest } from "../../../src/runs/launcher.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import { gpusPerNode } from "../gpu-request.ts";
import { jobOf } from "../handle.ts";
import type { SlurmLogin } from "../login.ts";
import { resourcesOf } from "../resources.ts";
import { gatherEvidence } from "./evidence.ts";
import { trialFindings } from "./findings.ts";
import { trialPlan } from "./plan.ts";
import { removeTrial } from "./remove.ts";

/** Slurm ends a job at its time limit, unless its node or the controller has stopped answering. */
const OVERTIME_SECONDS = 120;

/** Launches the trial as any run is launched, reads what its ranks have found, and removes it again. */
export async function runTrial(login: SlurmLogin, launcher: Launcher, request: TrialRequest): Promise<Finding[]> {
  const plan = await trialPlan(login, request.overrides);
  const scratch = scratchFolder();
  // None of the project's code is sent, and the run is kept out of its list of runs.
  const workspace = {
    ...withoutAudience(request.workspace),
    hasProjectRoot: false,
    runsDir: join(scratch.dir, "runs"),
  };
  let launch: Launch | undefined;
  const onCreated = ([run]: readonly RunFolder[]): void => {
    request.signal.throwIfAborted();
    launch = { run: run as RunFolder, attempt: 0, plan };
  };

  const findings: Finding[] = [];
  try {
    const { nodes, gpus_per_node: gpus } = plan.launcher;
    login.dialog.notice(
      `Trying a job on ${counted(nodes, "node")}${gpus ? `, with ${counted(gpus, "GPU")} on each` : ""}.`,
    );
    await launchRuns({ workspace, launcher, dialog: login.dialog }, { plans: [plan], detach: true, onCreated });
    if (launch) findings.push(...(await watch(login, launcher, launch, request)));
  } catch (error) {
    if (error === request.signal.reason) return findings;
    if (!isRecipeError(error)) throw error;
    const advice = `The trial takes its settings from ${login.name} in recipe.yaml, and -o changes them, as in -o launcher.nodes=1.`;
    findings.push({ name: "job", ok: false, message: `${error.message}\n${advice}` });
  } finally {
    if (launch) findings.push(...(await remove(login, launch)));
    scratch.discard();
  }
  return findings;
}

async function watch(login: SlurmLogin, launcher: Launcher, launch: Launch, request: TrialRequest): Promise<Finding[]> {
  const { name, cluster, dialog } = login;
  const { status, hasStarted } = await followWithDeadlines(login, launcher, launch, request);
  dialog.progress(undefined);
  if (request.signal.aborted) return [];
  if (status.state === "pending" && !hasStarted) {
    const message = `The trial had not started after ${request.waitSeconds} s (${status.message}). Wait longer with --wait, set another \`partition\`, \`qos\` or \`account\` for ${name} in recipe.yaml, or ask for less with -o launcher.nodes=1.`;
    return [{ name: "job", ok: false, message }];
  }
  const { sbatch, signal } = resourcesOf(launch.plan.launcher, cluster);
  const wantsGpus = gpusPerNode(sbatch) > 0;
  return trialFindings(
    { name, dir: cluster.dir, signal: `SIG${signal}`, wantsGpus },
    await gatherEvidence(launcher, launch, status),
  );
}

/** Follows until the run ends, or has stayed in the queue or on its nodes for too long. */
async function followWithDeadlines(
  { dialog }: SlurmLogin,
  launcher: Launcher,
  { run, plan }: Launch,
  { signal, waitSeconds, access }: TrialRequest,
): Promise<{ status: Status; hasStarted: boolean }> {
  const ending = new AbortController();
  let [phase, since, hasStarted] = ["", Date.now(), false];
  const onStatus = (_: unknown, { state, attempt, message }: Status): void => {
    if (phase !== `${state} ${attempt}`) {
      [phase, since] = [`${state} ${attempt}`, Date.now()];
      if (state === "running") dialog.notice(attempt === 0 ? "The trial is running." : "The trial has started again.");
      if (state === "pending" && hasStarted) dialog.notice("The trial has stopped, and waits for its second start.");
    }
    hasStarted ||= state === "running" || attempt > 0 || message.includes("was requeued");
    dialog.progress(`${state}: ${message}`);
  };
  // A timer, since a job that stays pending for one reason gives no new status.
  const timer = setInterval(() => {
    const limit = phase.startsWith("running") ? toSeconds(plan.launcher.time ?? 0) + OVERTIME_SECONDS : waitSeconds;
    if (signal.aborted || Date.now() - since > limit * 1000) ending.abort();
  }, 250);
  try {
    const [status] = await follow([run], launcher, { ...access, onStatus, signal: ending.signal });
    return { status: status as Status, hasStarted };
  } finally {
    clearInterval(timer);
  }
}

async function remove(login: SlurmLogin, { run }: Launch): Promise<Finding[]> {
  try {
    await removeTrial(login, run);
    return [];
  } catch (error) {
    const message = `${messageOf(error)}\nOn ${login.name}, run \`scancel --name=${jobOf(run)?.name}\` and remove ${run.record.launcher.dir}.`;
    return [{ name: "clean-up", ok: false, message }];
  }
}
