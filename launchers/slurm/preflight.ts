import { join } from "node:path";
import type { Cluster } from "../../schemas/cluster.ts";
import { launcherSchema } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { EnvironmentError, messageOf, UsageError } from "../../src/base/errors.ts";
import { expandHome } from "../../src/base/home.ts";
import { checkLateValues, secretsOf } from "../../src/plan/late-values.ts";
import type { Finding, Launch, LaunchOptions } from "../../src/runs/launcher.ts";
import { SKIP_ADVICE } from "../../src/runs/skip-preflight.ts";
import { adviceOnMissing } from "../../src/training/requirements.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { expectedEnvironment, requiredFiles, variablesOf } from "../remote/needs.ts";
import { type JobNode, type NodeFacts, provideNode } from "../remote/node.ts";
import { jobScript } from "./job-script.ts";
import { arraySize, jobCountProblem } from "./limits.ts";
import { checkForLaunches, checkForProject } from "./python/uses.ts";
import { checkGpus, requestProblems, requestsOf, secretWarnings, stepsOf, warningsOf } from "./request-checks.ts";
import { type Resources, resourcesOf, settingWarnings } from "./resources.ts";
import { DEFAULT_ARRAY_SIZE, planSubmission } from "./submission.ts";
import { type Answers, foldersNamedBy, type Questions, survey } from "./survey.ts";

/** What a submission needs to know about the cluster. */
export interface Facts {
  arraySize: number;
  node: JobNode;
  /** The Python of the environment that new runs get if they name none. */
  python?: string;
}

/** Throws for all that would keep these from running, at once. With `skipPreflight`, it only gathers the facts. */
export async function preflight(login: LoginNode, launches: readonly Launch[], options: LaunchOptions): Promise<Facts> {
  const { cluster } = login;
  const { skipPreflight } = options;
  const submission = planSubmission(launches, options, login, DEFAULT_ARRAY_SIZE);
  for (const job of submission.jobs) {
    jobScript(job, submission, cluster, true);
    checkWithoutCluster(login, job.resources, job.launches);
  }
  if (!skipPreflight) checkGpus(login, submission.jobs);

  const plans = launches.map(({ plan }) => plan);
  const resources = submission.jobs.map((job) => job.resources);
  const files = requiredFiles(launches, cluster, options.code?.files);
  const pythonCheck = checkForLaunches(login, launches, options);
  const found = await surveyFor(login, resources, {
    lines: pythonCheck.lines,
    paths: files.paths,
    variables: variablesOf(plans),
    jobs: launches.length,
    ...(skipPreflight && { requests: [], steps: [], ignoresSetupFailure: true }),
  });
  const python = pythonCheck.read(found.parts);
  for (const notice of python.notices) login.dialog.notice(notice);
  const findings = findingsOf(login, resources, found, python.findings);
  const problems = findings.filter(({ ok }) => !ok);

  if (skipPreflight) for (const plan of plans) checkOwnLateValues(plan, found, cluster);
  if (!found.setupFailure && !skipPreflight) {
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
      const env = expectedEnvironment(plan, found.variables, contained);
      try {
        checkLateValues(plan, { env, clusterVars: cluster.vars });
      } catch (error) {
        checkOwnLateValues(plan, found, cluster);
        // A compute node may have a variable that the login node lacks.
        throw new UsageError(`${messageOf(error)}\n${SKIP_ADVICE}`);
      }
    }
  }
  if (problems.length > 0 && !skipPreflight) {
    const Failure = problems.every(({ name }) => name === "limits") ? UsageError : EnvironmentError;
    throw new Failure([...new Set(problems.map(({ message }) => message)), SKIP_ADVICE].join("\n"));
  }
  for (const warning of [...warningsOf(resources, found), ...secretWarnings(login, plans, found)])
    login.dialog.notice(warning);
  return { arraySize: arraySize(found.site), node: await provideNode(login, found.node), python: python.chosen };
}

/** Secrets and the cluster's vars come from this machine, so this check cannot be wrong, and is never skipped. */
function checkOwnLateValues(plan: Plan, { variables }: Answers, { vars }: Cluster): void {
  checkLateValues(plan, { env: expectedEnvironment(plan, variables, true), clusterVars: vars });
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
    ...settingWarnings(login.cluster).map((message) => ({ name: "dir", ok: true, message })),
    ...warningsOf(resources, found).map((message) => ({ name: "limits", ok: true, message })),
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
  { sbatch, srun }: Resources,
  launches: readonly Launch[],
): void {
  for (const { plan, run } of launches) {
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
  { paths, ...others }: Omit<Questions, "requests">,
): Promise<Answers> {
  return survey(login, {
    paths: [...new Set([...paths, ...foldersOf(login, resources)])],
    requests: requestsOf(resources),
    steps: stepsOf(resources),
    ...others,
  });
}

function foldersOf({ cluster }: LoginNode, resources: readonly Resources[]): string[] {
  const images = resources.flatMap(({ container }) => container?.image ?? []);
  const absolute = [...Object.values(cluster.links), ...images].filter((path) => /^~?\//.test(path));
  return [...new Set([...absolute, ...resources.flatMap(({ sbatch }) => foldersNamedBy(sbatch))])];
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
  const works = found.config.ok || found.requests.some(({ ok }) => ok);
  const limits = works ? requestProblems(name, resources, found) : [];
  const missing = foldersOf(login, resources).filter((path) => found.missingPaths.has(path));
  const dirProblem = `${cluster.dir} cannot be made on ${name}: ${found.dir.text} is not a folder that you may write to.`;
  return [
    finding(
      "slurm",
      !works && `Slurm does not work on ${name}: ${found.config.text}`,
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
