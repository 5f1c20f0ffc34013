// The checks that every kind of cluster needs: its folder, setup lines, Python and Node, and a run's files and late values.
import type { Cluster } from "../../schemas/cluster.ts";
import type { Plan } from "../../schemas/plan.ts";
import { EnvironmentError, messageOf, UsageError } from "../../src/base/errors.ts";
import { checkLateValues, variablesOf } from "../../src/plan/late-values.ts";
import type { Finding, Launch, LaunchOptions } from "../../src/runs/launcher.ts";
import { SKIP_ADVICE } from "../../src/runs/skip-preflight.ts";
import { adviceOnMissing, dataFolderFor } from "../../src/training/requirements.ts";
import type { LoginNode } from "./login-node.ts";
import { expectedEnvironment, requiredFiles } from "./needs.ts";
import type { NodeFacts } from "./node.ts";
import type { PythonCheck } from "./python/check.ts";
import { checkForLaunches, checkForProject } from "./python/uses.ts";
import { settingWarnings } from "./settings.ts";
import { newCodeQuestions, rememberStored } from "./stored.ts";
import { type Answers, type Questions, survey } from "./survey.ts";

/** The checks that one kind of cluster adds to the common ones. */
export interface OwnChecks<Found extends Answers> {
  /** Asks these questions together with its own. */
  ask(questions: Questions): Promise<Found>;
  findings(found: Found): Finding[];
  /** Further paths that must exist there. */
  folders?: readonly string[];
  /** The workers run in a container, which the pre-flight cannot look into. */
  isContained?: boolean;
}

interface Checked<Found> {
  found: Found;
  findings: Finding[];
  /** The Python of the environment that new runs get if they name none. */
  python?: string;
}

export function finding(name: string, problem: string | false | undefined, fine = ""): Finding {
  return { name, ok: !problem, message: problem || fine };
}

/** Throws one error that lists every problem among these findings. */
export function refuseProblems(findings: readonly Finding[]): void {
  const problems = findings.filter(({ ok }) => !ok);
  if (problems.length === 0) return;
  const Failure = problems.every(({ name }) => name === "limits") ? UsageError : EnvironmentError;
  throw new Failure([...new Set(problems.map(({ message }) => message)), SKIP_ADVICE].join("\n"));
}

/**
 * Throws one error for all that would keep these launches from running. With `skipPreflight`, it only gathers facts.
 */
export async function checkLaunches<Found extends Answers>(
  login: LoginNode,
  launches: readonly Launch[],
  options: LaunchOptions,
  own: OwnChecks<Found>,
): Promise<Checked<Found>> {
  const { cluster } = login;
  const plans = launches.map(({ plan }) => plan);
  const { paths } = requiredFiles(launches, cluster, options.code?.files);
  // Looking for the code now saves the submission a remote command.
  const { code } = options;
  const scriptsWithoutEnv = code?.files && code.archive ? [newCodeQuestions(code.hash, code.archive)] : [];
  const questions = {
    paths,
    scriptsWithoutEnv,
    variables: variablesOf(plans),
    ignoresSetupFailure: options.skipPreflight,
  };
  const checked = await check(login, checkForLaunches(login, launches, options), own, questions);
  const { found, findings } = checked;
  rememberStored(login, found.parts);
  // Secrets and the cluster's vars come from this machine, so this check cannot be wrong, and is never skipped.
  const checkOwnLateValues = (plan: Plan): void =>
    checkLateValues(plan, { env: expectedEnvironment(plan, found.variables, true), clusterVars: cluster.vars });
  if (options.skipPreflight) {
    plans.forEach(checkOwnLateValues);
    return checked;
  }

  const ofFiles = found.setupFailure ? [] : await fileProblems(login, launches, options, found, own.isContained);
  refuseProblems([...findings, ...ofFiles]);
  for (const plan of plans) {
    const env = expectedEnvironment(plan, found.variables, own.isContained ?? false);
    try {
      checkLateValues(plan, { env, clusterVars: cluster.vars });
    } catch (error) {
      checkOwnLateValues(plan);
      // A compute node may have a variable that the login node lacks.
      throw new UsageError(`${messageOf(error)}\n${SKIP_ADVICE}`);
    }
  }
  return checked;
}

/** The pre-flight for `recipe doctor`, which checks the cluster without a particular run. */
export async function checkCluster<Found extends Answers>(
  login: LoginNode,
  own: OwnChecks<Found>,
): Promise<Checked<Found>> {
  const { found, findings } = await check(login, await checkForProject(login), own, {});
  const warnings = settingWarnings(login.cluster).map((message) => finding("dir", false, message));
  return { found, findings: [...findings, ...warnings] };
}

async function check<Found extends Answers>(
  login: LoginNode,
  pythonCheck: PythonCheck,
  own: OwnChecks<Found>,
  questions: Questions,
): Promise<Checked<Found>> {
  const { name, cluster } = login;
  const folders = [...new Set([...Object.values(cluster.links), ...(own.folders ?? [])])];
  const paths = [...new Set([...(questions.paths ?? []), ...folders])];
  const found = await own.ask({ ...questions, paths, scripts: [pythonCheck.lines] });
  const python = pythonCheck.read(found.parts);
  for (const notice of python.notices) login.dialog.notice(notice);
  if (found.setupFailure) {
    return { found, findings: [finding("setup", `A setup line of ${name} failed: ${found.setupFailure}`)] };
  }
  const dirProblem = `${cluster.dir} cannot be made on ${name}: ${found.dir.text} is not a folder that you may write to.`;
  const nodeProblem = `${cluster.node} does not run as Node 20 or later on ${name}. Fix the cluster's node setting, or leave it out.`;
  const findings = [
    ...own.findings(found),
    finding("dir", !found.dir.ok && dirProblem, `${cluster.dir} is writable`),
    ...folders
      .filter((path) => found.missingPaths.has(path))
      .map((path) => finding("files", `${path} does not exist on ${name}.`)),
    ...python.findings,
    finding(
      "node",
      typeof cluster.node === "string" && !found.node.found && nodeProblem,
      describeNode(cluster, found.node),
    ),
  ];
  return { found, findings, python: python.chosen };
}

async function fileProblems(
  login: LoginNode,
  launches: readonly Launch[],
  { code }: LaunchOptions,
  found: Answers,
  isContained = false,
): Promise<Finding[]> {
  const asked = requiredFiles(launches, login.cluster, code?.files).paths;
  const { paths, lacking } = requiredFiles(launches, login.cluster, code?.files, found.variables);
  // Paths that depend on the cluster's environment cost another command, and so do folders in place of shards.
  const unasked = paths.filter((path) => !asked.includes(path));
  const insteadOf = (path: string) => launches.map(({ plan }) => dataFolderFor(plan, path)).find(Boolean) ?? [];
  unasked.push(...paths.filter((path) => unasked.includes(path) || found.missingPaths.has(path)).flatMap(insteadOf));
  const later = unasked.length > 0 ? await survey(login, { paths: unasked }) : undefined;
  const isMissing = (path: string) => found.missingPaths.has(path) || later?.missingPaths.has(path);
  const absent = paths.filter((path) => [path, insteadOf(path)].flat().every(isMissing));
  for (const path of isContained ? absent : []) {
    login.dialog.notice(`${path} does not exist on ${login.name}, unless the container has it.`);
  }
  const needed = absent.map((path) => ({
    path,
    problem: `${path} does not exist on ${login.name}, and the run needs it.`,
  }));
  return [...lacking, ...(isContained ? [] : needed)].flatMap(({ path, problem }) => {
    const advice = launches.flatMap(({ plan }) => adviceOnMissing(plan, path));
    return [problem, ...new Set(advice)].map((message) => finding("files", message));
  });
}

function describeNode({ node, kind = "slurm" }: Cluster, { found, unusable }: NodeFacts): string {
  if (found) return `${found.version} at ${found.path}: callbacks run in the job`;
  if (node === false) return "none, as the node setting says: jobs run unguarded";
  if (unusable.length > 0)
    return `none, and the one that was sent did not run: jobs may ${kind === "slurm" ? "run unguarded" : "be refused"}`;
  return "none yet: the first submission sends one";
}
