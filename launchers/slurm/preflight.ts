import { join } from "node:path";
import { launcherSchema } from "../../schemas/launcher.ts";
import { UsageError } from "../../src/base/errors.ts";
import { expandHome } from "../../src/base/home.ts";
import { secretsOf } from "../../src/plan/late-values.ts";
import type { Finding, Launch, LaunchOptions } from "../../src/runs/launcher.ts";
import { type JobNode, provideNode } from "../remote/node.ts";
import { checkCluster, checkLaunches, finding, type OwnChecks } from "../remote/preflight.ts";
import { jobScript } from "./job-script.ts";
import { arraySize, jobCountProblem } from "./limits.ts";
import type { SlurmLogin } from "./login.ts";
import { checkGpus, requestProblems, requestsOf, secretWarnings, stepsOf, warningsOf } from "./request-checks.ts";
import { type Resources, resourcesOf } from "./resources.ts";
import { DEFAULT_ARRAY_SIZE, planSubmission } from "./submission.ts";
import { foldersNamedBy, type SlurmAnswers, surveySlurm } from "./survey.ts";

/** What a submission needs to know about the cluster. */
export interface Facts {
  arraySize: number;
  node: JobNode;
  /** The Python of the environment that new runs get if they name none. */
  python?: string;
}

/**
 * Throws one error for all that would keep these launches from running. With `skipPreflight`, it only gathers facts.
 */
export async function preflight(
  login: SlurmLogin,
  launches: readonly Launch[],
  options: LaunchOptions,
): Promise<Facts> {
  const submission = planSubmission(launches, options, login, DEFAULT_ARRAY_SIZE);
  checkOwnFolder(login, launches);
  for (const job of submission.jobs) {
    jobScript(job, submission, login.cluster, true);
    checkSecretsTravel(job.resources, job.launches);
  }
  if (!options.skipPreflight) checkGpus(login, submission.jobs);

  const resources = submission.jobs.map((job) => job.resources);
  const checks = slurmChecks(login, resources, launches.length, options.skipPreflight);
  const { found, python } = await checkLaunches(login, launches, options, checks);
  for (const warning of [...warningsOf(resources, found), ...secretWarnings(login, launches, found)])
    login.dialog.notice(warning);
  return { arraySize: arraySize(found.site), node: await provideNode(login, found.node), python };
}

/** The pre-flight of a one-node job with the cluster's own settings. */
export async function examine(login: SlurmLogin): Promise<Finding[]> {
  const resources = [resourcesOf(launcherSchema.parse({}), login.cluster)];
  const { found, findings } = await checkCluster(login, slurmChecks(login, resources, 1));
  return [
    finding("login", false, login.cluster.ssh?.host ?? "this machine"),
    ...findings,
    ...warningsOf(resources, found).map((message) => finding("limits", false, message)),
  ];
}

function checkOwnFolder({ name, cluster }: SlurmLogin, launches: readonly Launch[]): void {
  if (!cluster.ssh && launches.some(({ run }) => run.dir === join(expandHome(String(run.record.launcher.dir))))) {
    throw new UsageError(`The dir of ${name} would hold this project's own run folders. Give it a folder of its own.`);
  }
}

function checkSecretsTravel({ sbatch, srun }: Resources, launches: readonly Launch[]): void {
  if ([sbatch, srun].every((options) => String(options.export).startsWith("ALL"))) return;
  const [secret] = launches.flatMap(({ plan }) => secretsOf(plan));
  if (secret === undefined) return;
  throw new UsageError(
    `The secret ${secret} travels in the job's environment, so the option export must begin with ALL.`,
  );
}

function slurmChecks(
  login: SlurmLogin,
  resources: readonly Resources[],
  jobs: number,
  skipsTrials = false,
): OwnChecks<SlurmAnswers> {
  const tried = skipsTrials ? [] : resources;
  const images = resources.flatMap(({ container }) => container?.image ?? []).filter((path) => /^~?\//.test(path));
  return {
    ask: (questions) => surveySlurm(login, { ...questions, jobs, requests: requestsOf(tried), steps: stepsOf(tried) }),
    folders: [...images, ...resources.flatMap(({ sbatch }) => foldersNamedBy(sbatch))],
    isContained: resources.some(({ container }) => container),
    findings(found) {
      const version = /^SLURM_VERSION\s*= (\S+)/m.exec(found.config.text)?.[1];
      const accounting = /^AccountingStorageType\s*= \S*slurmdbd/m.test(found.config.text) ? "with" : "without";
      const works = found.config.ok || found.requests.some(({ ok }) => ok);
      const advice = /not found/.test(found.config.text)
        ? "\nFor a machine without Slurm, give it `kind: ssh` in recipe.yaml."
        : "";
      const trouble = `Slurm does not work on ${login.name}: ${found.config.text}${advice}`;
      const tooMany = jobCountProblem(jobs, found);
      return [
        finding("slurm", !works && trouble, `${version}, ${accounting} accounting`),
        ...(works ? requestProblems(login.name, resources, found) : []).map((problem) => finding("limits", problem)),
        ...(tooMany ? [finding("jobs", tooMany)] : []),
      ];
    },
  };
}
