import type { StopRequest } from "../../schemas/run.ts";
import { shellQuote } from "../../src/base/shell.ts";
import { launchSecrets } from "../../src/runs/audience.ts";
import type { Launch, LaunchOptions } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { type BaseJob, recordJobs } from "./handle.ts";
import type { LoginNode } from "./login-node.ts";
import { packFiles } from "./pack.ts";
import { runPath } from "./paths.ts";
import { asPrivateAsRuns, runFiles } from "./run-files.ts";
import type { Part } from "./ssh/parts.ts";
import { LinkError } from "./ssh/transport.ts";
import { uploadCode } from "./upload.ts";

export interface Delivery {
  /** Its folder in the cluster's `jobs/`. */
  name: string;
  entries: readonly { launch: Launch; job: BaseJob }[];
  /** The files of that folder, by name. */
  files: readonly (readonly [string, string])[];
  /** Bash that defines the functions of `shell/run-folders.sh`, and `submit_all`, which runs once the files are there. */
  definitions: readonly string[];
  /** Bash that runs last, also when the script is repeated. */
  afterwards?: readonly string[];
}

/** The snapshot that a launch will run. */
export function codeHashOf({ run }: Launch, { code }: LaunchOptions): string {
  return code?.files ? code.hash : run.code().code_hash;
}

/** The values of the secrets that these launches need, from this process's environment. */
export function secretValues(launches: readonly Launch[]): Record<string, string> {
  return Object.fromEntries(launchSecrets(launches).map((name) => [name, process.env[name] ?? ""]));
}

export function exportedSecrets(launches: readonly Launch[]): string[] {
  return Object.entries(secretValues(launches)).map(([name, value]) => `export ${shellQuote(`${name}=${value}`)}`);
}

/** Sends the code, the run folders and the submission's files, and runs `submit_all` once. `errors` is what that printed. */
export async function deliver(
  login: LoginNode,
  { name, entries, files, definitions, afterwards = [] }: Delivery,
): Promise<{ parts: Part[]; errors: string }> {
  const launches = entries.map(({ launch }) => launch);
  const snapshots = new Map(launches.map(({ run }) => [run.code().code_hash, run.code().file]));
  await uploadCode(login, snapshots, launches);
  recordJobs(entries);
  const archive = await packFiles([
    ...launches.flatMap((launch) => runFiles(launch, name)),
    ...asPrivateAsRuns(
      launches,
      `jobs/${name}`,
      files.map(([file, text]) => [`jobs/${name}/${file}`, Buffer.from(text)]),
    ),
  ]);
  const resumed = launches.filter(({ attempt }) => attempt > 0);
  const script = [
    ...definitions,
    `recipe_submission=${name}`,
    `recipe_resumed=(${resumed.map(({ run, attempt }) => `${runPath(run.record)}/attempts/${attempt}`).join(" ")})`,
    "submit_once",
    ...afterwards,
  ];
  const parts = await login.ask("submit", script, { input: () => [archive], runsSetup: true }).catch((error) => {
    if (!(error instanceof LinkError)) throw error;
    const { record } = launches[0]?.run ?? {};
    const id = record?.sweep?.id ?? record?.id;
    throw new LinkError(`${error.message}\nThe job may have been submitted. To find out: recipe status ${id}`);
  });
  return { parts, errors: `${parts.find(({ label }) => label[0] === "errors")?.data}`.trim() };
}

/** Lines of bash that record the request in each run's latest attempt on the cluster. */
export function stopRequests(runs: readonly RunFolder[], request: StopRequest): string[] {
  const calls = runs.map((run) => `request_stop ${runPath(run.record)} "$request"`);
  return [`request=${shellQuote(JSON.stringify(request))}`, ...calls];
}

/** Records it in the local folders too, once the cluster has it. */
export function noteStop(runs: readonly RunFolder[], request: StopRequest): void {
  for (const run of runs) {
    const attempt = run.latestAttempt();
    if (!run.stopRequest(attempt)) run.requestStop(attempt, request);
  }
}
