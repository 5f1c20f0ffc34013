import type { Box } from "../../schemas/cluster.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { MachineGpus } from "../../src/python/gpus.ts";
import { type Launch, type LaunchOptions, parentsOf } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { batchRequest } from "../process/machine/batch.ts";
import { asksForGpus, checkOneMachine } from "../process/machine/gpu-needs.ts";
import { submissionName } from "../remote/handle.ts";
import { jobLinks } from "../remote/job-links.ts";
import { dirAssignment, exportedEnv, type LoginNode, setupLines } from "../remote/login-node.ts";
import { jobProgram } from "../remote/node.ts";
import { runPath } from "../remote/paths.ts";
import { withKeptPython } from "../remote/python/environments.ts";
import { checkParentsOn, pythonOn, refuseContainer, submittedSettings } from "../remote/settings.ts";
import { codePath, packagePath } from "../remote/stored.ts";
import { codeHashOf } from "../remote/submit.ts";
import type { BoxRequest } from "./on-box.ts";

/** One launch on a box: a script that starts one supervisor for all its runs, and that supervisor's request. */
export interface Submission {
  name: string;
  script: string[];
  request: BoxRequest;
}

/** What the pre-flight has found out. */
export interface Facts {
  node: string;
  gpus: MachineGpus;
}

export function checkSettings(login: LoginNode<Box>, launches: readonly Launch[], options: LaunchOptions): void {
  checkParentsOn(login, parentsOf(launches, options));
  for (const { plan } of launches) {
    checkOneMachine(plan, login.name);
    refuseContainer(plan, login.name);
    pythonOn(login.cluster, submittedSettings(plan.launcher, login.cluster));
  }
  if (new Set(launches.map(({ plan }) => JSON.stringify(plan.launcher.setup ?? []))).size > 1) {
    throw new UsageError(
      `On ${login.name} the setup lines run once for a whole launch, and its runs differ in launcher.setup. Give them all the same launcher.setup, or launch them separately.`,
    );
  }
}

export function planSubmission(
  { cluster }: LoginNode<Box>,
  launches: readonly Launch[],
  options: LaunchOptions & { respectsOthers: boolean },
  { node, gpus }: Facts,
): Submission {
  const name = submissionName(launches);
  const own = ({ plan }: Launch) => submittedSettings(plan.launcher, cluster);
  const batch = batchRequest(launches, gpus, {
    pythons: launches.map((launch) => pythonOn(withKeptPython(launch, cluster), own(launch))),
    maxParallel: options.maxParallel,
    sharedBy: options.sharedBy,
    isPacked: asksForGpus,
    usesQueue: options.queue !== false,
  });
  const paths = launches.map(({ run }) => runPath(run.record));
  const pathsOf = (runs: readonly RunFolder[] = []): string[] => runs.map(({ record }) => runPath(record));
  const request: BoxRequest = {
    ...batch,
    launches: batch.launches.map((launch, index) => ({
      ...launch,
      dir: paths[index] as string,
      after: pathsOf(launches[index]?.after),
    })),
    after: pathsOf(options.after),
    respectsOthers: options.respectsOthers,
    submission: name,
    folders: Object.fromEntries(
      launches.map((launch) => [
        launch.run.id,
        { code: codePath(codeHashOf(launch, options)), links: jobLinks(launch.run, cluster) },
      ]),
    ),
    vars: cluster.vars,
    grace: cluster.grace,
  };
  const setup = [...cluster.setup, ...(own(launches[0] as Launch).setup ?? [])];
  const script = [
    dirAssignment(cluster),
    `export RECIPE_PACKAGE_DIR=$recipe_dir/${packagePath()}`,
    ...setupLines({ setup }, '{ echo "a setup line failed: $BASH_COMMAND" >&2; exit 1; }'),
    ...exportedEnv(cluster),
    `${jobProgram(node)} box start "$recipe_dir/jobs/${name}/request.json"`,
  ];
  return { name, script, request };
}
