import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { STOPPED_EXIT_CODE, type StopRequest } from "../../schemas/run.ts";
import { localHost } from "../../src/base/local-host.ts";
import { unlessMissing } from "../../src/base/missing.ts";
import type { CallbackAccess } from "../../src/runs/judging/callback-code.ts";
import { Monitor } from "../../src/runs/judging/monitor.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { killWorkers } from "./signals.ts";

const POLL_MILLISECONDS = 200;

/**
 * Judges the current attempt from inside its job, until the job's script says that the workers have ended.
 * A callback that fails on an event ends the workers. Returns the verdict, as `run_workers` in `shell/job.sh` reads it.
 */
export async function watchJob(run: RunFolder, jobId: string, library: CallbackAccess["library"]): Promise<string> {
  const attempt = run.latestAttempt();
  const monitor = new Monitor(run, { library, trust: true });
  const record = (request: StopRequest): void => {
    if (!run.stopRequest(attempt)) run.requestStop(attempt, request);
  };
  for (;;) {
    const ended = unlessMissing(() => readFileSync(run.attemptPath(attempt, "workers-ended"), "utf8"));
    await monitor.advance();
    const request = monitor.reasonToStop();
    if (ended) {
      const exit = { code: Number(ended), time: Date.now() / 1000, cause: "exited" as const };
      const status = await monitor.status({ phase: "ended", exit }, async () => ({ host: localHost, dir: run.dir }));
      if (request?.reason === "callback") record(request);
      const endedWell = exit.code === 0 || (exit.code === STOPPED_EXIT_CODE && status.reason !== null);
      if (endedWell && status.state === "failed") return JSON.stringify(status.message);
      return monitor.complete ? "passed" : "unjudged";
    }
    if (request) {
      record(request);
      spawnSync("bash", ["-c", killWorkers([jobId], request)], { stdio: "inherit" });
    }
    await sleep(request ? 1000 : POLL_MILLISECONDS);
  }
}
