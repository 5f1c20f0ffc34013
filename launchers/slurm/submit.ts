import { EnvironmentError } from "../../src/base/errors.ts";
import { shellQuote } from "../../src/base/shell.ts";
import { noteSubmitted, recordLoss } from "../remote/handle.ts";
import { setupBeforeSbatch } from "../remote/setup-lines.ts";
import { deliver, exportedSecrets } from "../remote/submit.ts";
import { withId } from "./handle.ts";
import { jobFiles } from "./job-files.ts";
import { loginNodeFunctions, type SlurmLogin } from "./login.ts";
import { optionWords } from "./options.ts";
import { jobRecords, type Submission } from "./submission.ts";

/** Sends the code and the run folders, and calls sbatch once for each job. Returns Slurm's ids. */
export async function submit(login: SlurmLogin, submission: Submission, node: string | undefined): Promise<string[]> {
  const { name, jobs } = submission;
  const entries = jobRecords(submission, node !== undefined);
  const { parts, errors } = await deliver(login, {
    name,
    entries,
    files: jobFiles(submission, login.cluster, node),
    definitions: [loginNodeFunctions(), ...submitAll(submission, login)],
    afterwards: [`send_ids ${name}`],
  });

  const printed = new Map(
    parts.filter(({ label }) => label[0] === "id").map(({ label, data }) => [label[2], `${data}`]),
  );
  const refusal = `${login.name} refused the job: ${errors}`;
  for (const { launch, job } of entries) {
    const id = printed.get(String(job.part));
    if (id) noteSubmitted(launch.run, withId(job, id));
    else recordLoss(launch.run, launch.attempt, refusal);
  }
  if (printed.size < jobs.length) {
    const others = printed.size > 0 ? `\nThe jobs before it were submitted: ${[...printed.values()].join(", ")}` : "";
    throw new EnvironmentError(refusal + others);
  }
  if (errors) login.dialog.notice(errors);
  return jobs.map((_, part) => printed.get(String(part)) as string);
}

function submitAll({ jobs, inTurn }: Submission, { cluster }: SlurmLogin): string[] {
  const calls = jobs.map(({ options }, part) => {
    const words = [shellQuote(`${options["job-name"]}`), ...optionWords(options)];
    const others = options.dependency ? `${options.dependency},` : "";
    if (inTurn && part > 0) words.push(`${shellQuote(`--dependency=${others}afterany:`)}"$previous"`);
    return `submit ${part} ${words.join(" ")} || return`;
  });
  return [
    "submit_all() (",
    "leave_allocation",
    // Slurm keeps sbatch's environment for the job, across requeues.
    ...exportedSecrets(jobs.flatMap((job) => job.launches)),
    ...setupBeforeSbatch(cluster),
    "job=$recipe_dir/jobs/$recipe_submission", // A setup line may have used the name.
    ...calls,
    ")",
  ];
}
