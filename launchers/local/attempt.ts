import { closeSync, openSync } from "node:fs";
import { toSeconds } from "../../schemas/duration.ts";
import { DEFAULT_GRACE_SECONDS } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { STOPPED_EXIT_CODE, type StopRequest } from "../../schemas/run.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { identify, thisProcess } from "../../src/base/process-identity.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import { logPath } from "../../src/runs/store/log-tail.ts";
import { reservePort } from "../process/port.ts";
import { Workers, type WorkersExit } from "../process/workers.ts";
import { type Placement, workerCommands } from "./commands.ts";

const STOP_POLL_MILLISECONDS = 50;
const STACK_DUMP_SECONDS = 1;

/** Runs one attempt's workers to their end, obeying any stop request. Undefined if that came before they began. */
export async function runAttempt(
  launch: Launch,
  placement: Omit<Placement, "port">,
  stopRequest: () => StopRequest | undefined,
): Promise<WorkersExit | undefined> {
  const { run, attempt, plan } = launch;
  // The logs folder tells other processes that the attempt has begun. Making it before looking for a
  // request means that they never take for cancelled an attempt that then runs.
  makeFolder(run.attemptPath(attempt, "logs"));
  if (stopRequest()) return undefined;

  const { port, release } = await reservePort();
  const logs: number[] = [];
  let workers: Workers | undefined;
  let watch: NodeJS.Timeout | undefined;
  try {
    const commands = workerCommands(launch, { ...placement, port });
    for (const { rank } of commands) logs.push(openSync(logPath(run.dir, attempt, rank), "a"));
    const started = new Workers(commands, {
      outputs: ({ rank }) => ({ stdout: logs[rank] as number, stderr: logs[rank] as number }),
      tolerated: [STOPPED_EXIT_CODE],
      toleratedGraceSeconds: graceOf(plan),
    });
    workers = started;
    if (started.reaper.pid) run.setOwner(attempt, { ...thisProcess(), reaper: identify(started.reaper.pid) });

    let obeyed: StopRequest | undefined;
    watch = setInterval(() => {
      const request = stopRequest();
      if (!request || (obeyed && obeyed.force >= request.force)) return;
      obeyed = request;
      obey(started, request, plan);
    }, STOP_POLL_MILLISECONDS);
    return await started.exited;
  } finally {
    clearInterval(watch);
    workers?.signal("SIGKILL");
    for (const log of logs) closeSync(log);
    release();
  }
}

function obey(workers: Workers, { reason, force }: StopRequest, plan: Plan): void {
  if (reason === "stalled") {
    // The worker prints every thread's Python stack on this signal, and other programs ignore it.
    workers.signal("SIGURG");
    workers.killAfter(STACK_DUMP_SECONDS);
  } else if (force) {
    // No TERM first: a run that failed a callback must not save over its last good checkpoint.
    workers.signal("SIGKILL");
  } else {
    // A data loader's processes would die of TERM before their rank had saved. A command may be a wrapper, though.
    workers.signal("SIGTERM", plan.task?.kind === "command" ? "groups" : "leaders");
    workers.killAfter(graceOf(plan));
  }
}

function graceOf({ launcher }: Plan): number {
  return toSeconds(launcher.grace ?? DEFAULT_GRACE_SECONDS);
}
