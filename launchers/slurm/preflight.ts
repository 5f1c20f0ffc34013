import { join } from "node:path";
import type { Cluster } from "../../schemas/cluster.ts";
import { launcherSchema } from "../../schemas/launcher.ts";
import { EnvironmentError, UsageError } from "../../src/base/errors.ts";
import { expandHome } from "../../src/base/home.ts";
import { checkLateValues, secretsOf } from "../../src/plan/late-values.ts";
import type { Finding, Launch, LaunchOptions } from "../../src/runs/launcher.ts";
import { adviceOnMissing } from "../../src/training/requirements.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { expectedEnvironment, requiredFiles, variablesOf } from "../remote/needs.ts";
import { type JobNode, type NodeFacts, provideNode } from "../remote/node.ts";
import { jobScript } from "./job-script.ts";
import { arraySize, jobCountProblem, requestProblems } from "./limits.ts";
import type { Options } from "./options.ts";
import { checkForLaunches, checkForProject } from "./python/uses.ts";
import { type Resources, resourcesOf } from "./resources.ts";
import { DEFAULT_ARRAY_SIZE, planSubmission } from "./submission.ts";
import { type Answers, foldersNamedBy, type Questions, survey } from "./survey.ts";

/** What a submission needs to know about the cluster. */
export interface Facts {
  arraySize: number;
  node: JobNode;
  /** The Python of the environment that new runs get if they name none. */
  python?: string;
}

/** Throws for all that would keep these from running, at once. */
export async function preflight(login: LoginNode, launches: readonly Launch[], options: LaunchOptions): Promise<Facts> {
  const { cluster } = login;
  const submission = planSubmission(launches, options, login, DEFAULT_ARRAY_SIZE);
  for (const job of submission.jobs) {
    jobScript(job, submission, cluster, true);
    checkWithoutCluster(login, job.resources, job.launches);
  }

  const plans = launches.map(({ plan }) => plan);
  const resources = submission.jobs.map((job) => job.resources);
  const files = requiredFiles(launches, cluster, options.code?.files);
  const pythonCheck = checkForLaunches(login, launches, options);
  const found = await surveyFor(login, resources, {
    lines: pythonCheck.lines,
    paths: files.paths,
    variables: variablesOf(plans),
    jobs: launches.length,
  });
  const python = pythonCheck.read(found.parts);
  for (const notice of python.notices) login.dialog.notice(notice);
  const findings = findingsOf(login, resources, found, python.findings);
  const problems = findings.filter(({ ok }) => !ok);

  if (!found.setupFailure) {
    const contained = resources.some(({ container }) => container);
    const all = requiredFiles(launches, cluster, options.code?.files, found.variables);
    const absent = await missingPaths(login, all.paths, files.paths, found);
    if (contained) {
      for (const path of absent)
        login.dialog.notice(`${path} does not exist on ${login.name}, unless the container has it.`);
    }
    const needed = (path: string) => ({
      path,
      problem: `${path} does not exist on ${login.name}, and the run needs it.`,
    });
    for (const { path, problem } of [...all.lacking, ...(contained ? [] : absent.map(needed))]) {
      const advice = plans.flatMap((plan) => adviceOnMissing(plan, path));
      problems.push(...[problem, ...new Set(advice)].map((message) => ({ name: "files", ok: false, message })));
    }

    const tooMany = jobCountProblem(launches.length, found);
    if (tooMany) problems.push({ name: "jobs", ok: false, message: tooMany });
    for (const plan of problems.length > 0 ? [] : plans) {
      checkLateValues(plan, { env: expectedEnvironment(plan, found.variables, contained), clusterVars: cluster.vars });
    }
  }
  if (problems.length > 0) {
    const Failure = problems.every(({ name }) => name === "limits") ? UsageError : EnvironmentError;
    throw new Failure([...new Set(problems.map(({ message }) => message))].join("\n"));
  }
  return { arraySize: arraySize(found), node: await provideNode(login, found.node), python: python.chosen };
}

/** The pre-flight of a one-node job with the cluster's own settings. */
export async function examine(login: LoginNode): Promise<Finding[]> {
  const resources = [resourcesOf(launcherSchema.parse({}), login.cluster)];
  const pythonCheck = await checkForProject(login);
  const found = await surveyFor(login, resources, { lines: pythonCheck.lines, paths: [], variables: [], jobs: 1 });
  const python = pythonCheck.read(found.parts);
  for (const notice of python.notices) login.dialog.notice(notice);
  const tooMany = jobCountProblem(1, found);
  return [
    ...findingsOf(login, resources, found, python.findings),
    ...(tooMany ? [{ name: "jobs", ok: false, message: tooMany }] : []),
  ];
}

/** Paths that depend on the cluster's environment were not among those `asked` about, and cost another command. */
async function missingPaths(
  login: LoginNode,
  paths: string[],
  asked: readonly string[],
  found: Answers,
): Promise<string[]> {
  const unasked = paths.filter((path) => !asked.includes(path));
  const later = unasked.length > 0 ? await survey(login, { paths: unasked, variables: [], requests: [] }) : undefined;
  return paths.filter((path) => found.missingPaths.has(path) || later?.missingPaths.has(path));
}

function checkWithoutCluster(
  { name, cluster }: LoginNode,
  { sbatch, srun, nodes }: Resources,
  launches: readonly Launch[],
): void {
  const gpus = nodes * Number(sbatch["gpus-per-node"] ?? 0);
  const countable = !["gres", "gpus", "gpus-per-task", "exclusive"].some((option) => sbatch[option]);
  for (const { plan, run } of launches) {
    const { min_gpus } = plan.launcher.requires;
    if (countable && gpus < min_gpus) {
      throw new UsageError(
        `launcher.requires.min_gpus is ${min_gpus}, and the job asks for ${gpus}. Set launcher.gpus_per_node.`,
      );
    }
    const secrets = secretsOf(plan);
    if (secrets.length > 0 && ![sbatch, srun].every((options) => String(options.export).startsWith("ALL"))) {
      throw new UsageError(
        `The secret ${secrets[0]} travels in the job's environment, so the option export must begin with ALL.`,
      );
    }
    if (!cluster.ssh && run.dir === join(expandHome(String(run.record.launcher.dir)))) {
      throw new UsageError(
        `The dir of ${name} would hold this project's own run folders. Give it a folder of its own.`,
      );
    }
  }
}

function surveyFor(
  login: LoginNode,
  resources: readonly Resources[],
  { lines, paths, variables, jobs }: Omit<Questions, "requests">,
): Promise<Answers> {
  return survey(login, {
    jobs,
    lines,
    paths: [...new Set([...paths, ...foldersOf(login, resources)])],
    variables: [...variables, "SBATCH_PARTITION"],
    requests: requestsOf(resources),
    steps: distinct(resources.map(({ srun }) => srun)),
  });
}

function foldersOf({ cluster }: LoginNode, resources: readonly Resources[]): string[] {
  const images = resources.flatMap(({ container }) => container?.image ?? []);
  const absolute = [...Object.values(cluster.links), ...images].filter((path) => /^~?\//.test(path));
  return [...new Set([...absolute, ...resources.flatMap(({ sbatch }) => foldersNamedBy(sbatch))])];
}

function requestsOf(resources: readonly Resources[]): Options[] {
  return distinct(resources.map(({ sbatch }) => sbatch));
}

function distinct(sets: readonly Options[]): Options[] {
  return [...new Map(sets.map((options) => [JSON.stringify(options), options])).values()];
}

function findingsOf(login: LoginNode, resources: readonly Resources[], found: Answers, python: Finding[]): Finding[] {
  const { name, cluster } = login;
  const finding = (topic: string, problem: string | false | undefined, fine = ""): Finding => ({
    name: topic,
    ok: !problem,
    message: problem || fine,
  });
  if (found.setupFailure) return [finding("setup", `A setup line of ${name} failed: ${found.setupFailure}`)];

  const version = /^SLURM_VERSION\s*= (\S+)/m.exec(found.config.text)?.[1];
  const accounting = /^AccountingStorageType\s*= \S*slurmdbd/m.test(found.config.text) ? "with" : "without";
  const limits = found.config.ok
    ? [
        ...requestsOf(resources).flatMap((options, index) => requestProblems(options, found.requests[index], found)),
        ...found.steps.filter(({ ok }) => !ok).map(({ text }) => `${text.split("\n")[0]}. Mend it under srun.`),
      ]
    : [];
  const missing = foldersOf(login, resources).filter((path) => found.missingPaths.has(path));
  const dirProblem = `${cluster.dir} cannot be made on ${name}: ${found.dir.text} is not a folder that you may write to.`;
  return [
    finding(
      "slurm",
      !found.config.ok && `Slurm does not work on ${name}: ${found.config.text}`,
      `${version}, ${accounting} accounting`,
    ),
    ...limits.map((problem) => finding("limits", problem)),
    finding("dir", !found.dir.ok && dirProblem, `${cluster.dir} is writable`),
    ...missing.map((path) => finding("files", `${path} does not exist on ${name}.`)),
    ...python,
    finding(
      "node",
      typeof cluster.node === "string" &&
        !found.node.found &&
        `${cluster.node} does not run as Node 20 or later on ${name}. Mend the cluster's node setting, or leave it out.`,
      describeNode(cluster, found.node),
    ),
  ];
}

function describeNode({ node }: Cluster, { found, unusable }: NodeFacts): string {
  if (found) return `${found.version} at ${found.path}: callbacks run in the job`;
  if (node === false) return "none, as the node setting says: jobs run unguarded";
  if (unusable.length > 0) return "none, and the one that was sent did not run: jobs may run unguarded";
  return "none yet: the first submission sends one";
}
