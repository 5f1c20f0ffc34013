// The part of the launcher that runs on the box. It treats runs as the local launcher treats its own.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Readable } from "node:stream";
import type { JobSettings } from "../../schemas/job.ts";
import type { LauncherSettings } from "../../schemas/launcher.ts";
import { markers, stopRequestSchema } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { unlessDiskFails } from "../../src/base/disk-failure.ts";
import { messageOf } from "../../src/base/errors.ts";
import { expandHome } from "../../src/base/home.ts";
import type { CallbackAccess } from "../../src/runs/judging/callback-code.ts";
import type { JobState } from "../../src/runs/launcher.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { Batch, type BatchRequest } from "../process/machine/batch.ts";
import { jobState } from "../process/machine/job-state.ts";
import { stopHere } from "../process/machine/stop.ts";
import { serveBatch, spawnSupervisor } from "../process/machine/supervisor-process.ts";
import { makeQueueDir, queueDir } from "../process/queue/entries.ts";
import { openJobFolder } from "../remote/job/preparation.ts";

/** `jobs/NAME/request.json`, in which folders are relative to the box's `dir`. Only the version that wrote it reads it. */
export interface BoxRequest extends BatchRequest {
  submission: string;
  /** What each run's working folder is made of, by the run's id. */
  folders: Record<string, Pick<JobSettings, "code" | "links">>;
  vars: Record<string, string>;
  grace: LauncherSettings["grace"];
}

/** In `jobs/NAME/`. A profile or a setup line may name the queue's folder, and neither runs when a run is asked about. */
const QUEUE_FILE = "queue";

/** Hands a submission to a supervisor in a session of its own, which the end of the login does not reach. */
export async function startOnBox(file: string): Promise<void> {
  const dir = resolve(file, "../../..");
  const written: BoxRequest = JSON.parse(readFileSync(file, "utf8"));
  const inDir = (paths: string[]): string[] => paths.map((path) => join(dir, path));
  const request = {
    ...written,
    launches: written.launches.map((one) => ({
      ...one,
      dir: join(dir, one.dir),
      python: expandHome(one.python),
      after: inDir(one.after),
    })),
    after: inDir(written.after),
  };
  if (request.launches.some(({ need }) => need.isShared)) {
    makeQueueDir();
    writeFileSync(resolve(file, "..", QUEUE_FILE), queueDir());
  }
  const launches = request.launches.map(({ dir, attempt }) => ({ run: new RunFolder(dir), attempt }));
  await spawnSupervisor(launches, request, ["job.mjs", "box", "supervise", dir]);
}

export function superviseOnBox(dir: string, input: Readable, dialog: Dialog, access: CallbackAccess): Promise<void> {
  const begin = (request: BoxRequest): Batch => {
    const { folders, vars: clusterVars, grace, submission } = request;
    return new Batch(request, {
      ...{ dialog, access, clusterVars, grace, hasProject: false },
      attemptFiles: { [markers.submission]: submission },
      openFolder: (run) => openJobFolder(run, dir, folders[run.id] as BoxRequest["folders"][string]),
    });
  };
  // This process has no terminal, so a SIGTERM comes from a shutdown, and is not a request from the user.
  return serveBatch(input, begin, "leave");
}

/** The state of each run, given as `PATH/attempts/N`. It is null if the box does not have that attempt. */
export function statesOnBox(dir: string, attempts: readonly string[]): Promise<(JobState | null)[]> {
  const read = (...path: string[]): string => readFileSync(join(dir, ...path), "utf8").trim();
  const queueOf = (attempt: string): string | undefined =>
    unlessDiskFails(() => read("jobs", read(attempt, markers.submission), QUEUE_FILE));
  const stateOf = async (attempt: string): Promise<JobState | null> =>
    existsSync(join(dir, attempt)) ? jobState(new RunFolder(join(dir, attempt, "../..")), queueOf(attempt)) : null;
  // One run whose folder cannot be read must not hide the others.
  const unknown = (error: unknown): JobState => ({ phase: "unknown", detail: messageOf(error) });
  return Promise.all(attempts.map((attempt) => stateOf(attempt).catch(unknown)));
}

export function stopOnBox(dir: string, request: string, paths: readonly string[]): void {
  for (const path of paths.map((each) => join(dir, each)).filter(RunFolder.isAt)) {
    stopHere(new RunFolder(path), stopRequestSchema.parse(JSON.parse(request)));
  }
}
