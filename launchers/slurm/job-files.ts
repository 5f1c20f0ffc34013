import type { SlurmCluster } from "../../schemas/cluster.ts";
import type { JobSettings } from "../../schemas/job.ts";
import { shellPath, shellQuote } from "../../src/base/shell.ts";
import { processCount } from "../../src/runs/store/log-tail.ts";
import { workerEnv } from "../process/worker-env.ts";
import { jobLinks } from "../remote/job-links.ts";
import { inCluster, runPath } from "../remote/paths.ts";
import { codePath } from "../remote/stored.ts";
import { jobScript } from "./job-script.ts";
import type { Job, Submission } from "./submission.ts";

/** The files of a submission's folder on the cluster, by name. `node` is the supervisor's. */
export function jobFiles(submission: Submission, cluster: SlurmCluster, node: string | undefined): [string, string][] {
  const files = submission.jobs.flatMap((job, part): [string, string][] => {
    const settings = jobSettings(job, submission, cluster);
    return [
      [`${part}.sbatch`, jobScript(job, submission, cluster, node !== undefined)],
      [`${part}.runs`, lines(job.launches.map(({ run }) => runPath(run.record)))],
      node === undefined
        ? [`${part}.sh`, asShell(settings, job, cluster)]
        : [`${part}.json`, JSON.stringify(settings, null, 2)],
    ];
  });
  files.push(["after", lines(submission.after)]);
  if (node !== undefined) files.push(["node", node]);
  return files;
}

function jobSettings(
  { launches, resources, codeHash }: Job,
  submission: Submission,
  cluster: SlurmCluster,
): JobSettings {
  return {
    submission: submission.name,
    code: codePath(codeHash),
    links: jobLinks(launches[0].run, cluster),
    after: submission.after,
    python: resources.container ? "python3" : resources.python,
    env: Object.fromEntries(Object.entries(cluster.env ?? {}).map(([name, value]) => [name, String(value)])),
    grace_seconds: resources.graceSeconds,
    max_requeues: resources.maxRequeues,
    signal: resources.signal,
    signal_is_default: resources.signalIsDefault,
    ends_on_failure: Number(resources.srun["kill-on-bad-exit"]) !== 0,
  };
}

/** The variables that `shell/unguarded.sh` and its tasks work out for themselves. */
const KNOWN_ONLY_IN_THE_JOB = /^(MASTER_|RECIPE_ATTEMPT|TORCH_NCCL_|TORCHELASTIC_(RESTART_COUNT|RUN_ID))/;

/** The same settings for `shell/unguarded.sh`, with the environment that a supervisor would give the workers. */
function asShell(settings: JobSettings, { launches, resources }: Job, cluster: SlurmCluster): string {
  const [{ run, plan }] = launches;
  const env = workerEnv(run.record, plan.launcher, { masterAddress: "", masterPort: "", attempt: 0, restarts: 0 }, 0);
  const shared = inCluster(cluster, "shared/");
  return lines([
    `submission=${settings.submission} archive=${shellPath(inCluster(cluster, settings.code))} tasks=${processCount(plan)}`,
    `max_requeues=${settings.max_requeues} max_restarts=${resources.maxRestarts}`,
    `parents=(${settings.after.map(shellPath).join(" ")})`,
    "make_links() {",
    ...Object.entries(settings.links).flatMap(([name, target]) => [
      ...(target.startsWith(shared) ? [`  mkdir -p ${shellPath(target)}`] : []),
      `  make_link ${shellQuote(name)} ${shellPath(target)} || return`,
    ]),
    "  :\n}",
    "export TORCHELASTIC_RUN_ID=${RECIPE_RUN_DIR##*/}",
    ...Object.entries(env).flatMap(([name, value]) => {
      if (value === undefined) return `unset ${name}`;
      return KNOWN_ONLY_IN_THE_JOB.test(name) ? [] : `export ${name}=${shellQuote(value)}`;
    }),
  ]);
}

const lines = (texts: readonly string[]): string => texts.map((text) => `${text}\n`).join("");
