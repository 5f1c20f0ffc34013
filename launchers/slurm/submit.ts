import { EnvironmentError } from "../../src/base/errors.ts";
import { shellQuote } from "../../src/base/shell.ts";
import { secretsOf } from "../../src/plan/late-values.ts";
import { syncRecords } from "../../src/runs/store/sync-records.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { runPath } from "../remote/paths.ts";
import { asPrivateAsRuns, runFiles } from "../remote/run-files.ts";
import { setupBeforeSbatch } from "../remote/setup-lines.ts";
import { LinkError } from "../remote/ssh/transport.ts";
import { packFiles, uploadCode } from "../remote/upload.ts";
import { jobOf, recordJob, withId } from "./handle.ts";
import { jobFiles } from "./job-files.ts";
import { optionWords } from "./options.ts";
import { loginNodeFunctions } from "./shell-source.ts";
import { jobRecords, type Submission } from "./submission.ts";

/** Sends the code and the run folders, and calls sbatch once for each job. Returns Slurm's ids. */
export async function submit(login: LoginNode, submission: Submission, node: string | undefined): Promise<string[]> {
  const { name, jobs } = submission;
  const entries = jobRecords(submission, node !== undefined);
  await uploadCode(
    login,
    new Map(jobs.map(({ codeHash, launches }) => [codeHash, launches[0].run.code().file])),
    jobs.flatMap((job) => job.launches),
  );

  // Recorded first, so that the job can be found even if this process never hears from sbatch.
  const unrecorded = entries.filter(({ launch }) => jobOf(launch.run)?.submission !== name);
  for (const { launch, job } of unrecorded) recordJob(launch.run, job);
  syncRecords(unrecorded.map(({ launch }) => launch));
  const archive = await packFiles([
    ...entries.flatMap(({ launch }) => runFiles(launch, name)),
    ...asPrivateAsRuns(
      entries.map(({ launch }) => launch),
      `jobs/${name}`,
      jobFiles(submission, login.cluster, node),
    ),
  ]);
  const parts = await login
    .ask("submit", submitScript(submission, login), { input: () => [archive], runsSetup: true })
    .catch((error) => {
      if (!(error instanceof LinkError)) throw error;
      const { record } = jobs[0]?.launches[0].run ?? {};
      const id = record?.sweep?.id ?? record?.id;
      throw new LinkError(`${error.message}\nThe job may have been submitted. To find out: recipe status ${id}`);
    });

  const printed = new Map(
    parts.filter(({ label }) => label[0] === "id").map(({ label, data }) => [label[2], `${data}`]),
  );
  const errors = `${parts.find(({ label }) => label[0] === "errors")?.data}`.trim();
  const refusal = `${login.name} refused the job: ${errors}`;
  for (const { launch, job } of entries) {
    const id = printed.get(String(job.part));
    if (id) recordJob(launch.run, withId(job, id));
    else launch.run.setExit(launch.attempt, { code: 1, time: Date.now() / 1000, cause: "lost", message: refusal });
  }
  if (printed.size < jobs.length) {
    const others = printed.size > 0 ? `\nThe jobs before it were submitted: ${[...printed.values()].join(", ")}` : "";
    throw new EnvironmentError(refusal + others);
  }
  if (errors) login.dialog.notice(errors);
  return jobs.map((_, part) => printed.get(String(part)) as string);
}

function submitScript({ name, jobs, inTurn }: Submission, { cluster }: LoginNode): string[] {
  const launches = jobs.flatMap((job) => job.launches);
  const secrets = new Set(launches.flatMap(({ plan }) => secretsOf(plan)));
  const resumed = launches.filter(({ attempt }) => attempt > 0);
  const calls = jobs.map(({ options }, part) => {
    const words = [shellQuote(`${options["job-name"]}`), ...optionWords(options)];
    const others = options.dependency ? `${options.dependency},` : "";
    if (inTurn && part > 0) words.push(`${shellQuote(`--dependency=${others}afterany:`)}"$previous"`);
    return `submit ${part} ${words.join(" ")} || return`;
  });
  return [
    loginNodeFunctions(),
    `recipe_submission=${name}`,
    `recipe_resumed=(${resumed.map(({ run, attempt }) => `${runPath(run.record)}/attempts/${attempt}`).join(" ")})`,
    "submit_all() (",
    // Slurm keeps sbatch's environment for the job, across requeues.
    ...[...secrets].map((secret) => `export ${shellQuote(`${secret}=${process.env[secret] ?? ""}`)}`),
    ...setupBeforeSbatch(cluster),
    "job=$recipe_dir/jobs/$recipe_submission", // A setup line may have used the name.
    ...calls,
    ")",
    "submit_once",
  ];
}
