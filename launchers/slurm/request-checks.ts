import type { Plan } from "../../schemas/plan.ts";
import { UsageError } from "../../src/base/errors.ts";
import { secretsOf } from "../../src/plan/late-values.ts";
import { SKIP_ADVICE } from "../../src/runs/skip-preflight.ts";
import { gpuMisfit } from "../../src/training/gpu-fit.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { gpusInGres, gpusPerNode } from "./gpu-request.ts";
import { gpuJobWarnings } from "./gpu-warnings.ts";
import { judgeRequest } from "./limits.ts";
import type { Options } from "./options.ts";
import type { Resources } from "./resources.ts";
import type { Job } from "./submission.ts";
import type { Answer, Answers } from "./survey.ts";

/** The checks of a job's GPUs that need nothing from the cluster. */
export function checkGpus({ cluster, dialog }: LoginNode, jobs: readonly Job[]): void {
  const refuse = (problem: string) => new UsageError(`${problem}\n${SKIP_ADVICE}`);
  const onGpus: Plan[] = [];
  const warnings = new Set<string>();
  for (const {
    resources: { sbatch, nodes, ranksPerNode },
    launches,
  } of jobs) {
    const [onNode, inGres] = [gpusPerNode(sbatch), gpusInGres(String(sbatch.gres))];
    if (inGres > 0 && inGres < gpusPerNode({ ...sbatch, gres: undefined }) && sbatch["gpus-per-node"]) {
      throw refuse(
        `The sbatch option gres=${sbatch.gres} asks for fewer GPUs than gpus_per_node=${sbatch["gpus-per-node"]}, and srun would fail. Remove one of the two.`,
      );
    }
    if (onNode > 0 && onNode < ranksPerNode && !sbatch.exclusive) {
      warnings.add(
        `warning: each node has more ranks (${ranksPerNode}) than GPUs (${onNode}), so LOCAL_RANK names no GPU for some of them. Lower launcher.nproc_per_node, or ask for more GPUs.`,
      );
    }
    const gpus = nodes * onNode;
    const needed = Math.max(...launches.map(({ plan }) => plan.launcher.requires.min_gpus));
    // A whole node comes with all its GPUs.
    if (gpus < needed && !sbatch.exclusive) {
      throw refuse(
        `launcher.requires.min_gpus is ${needed}, and the job asks for ${gpus}. Set launcher.gpus_per_node.`,
      );
    }
    if (gpus > 0 || sbatch.exclusive) onGpus.push(...launches.map(({ plan }) => plan));
  }
  for (const warning of warnings) dialog.notice(warning);
  const misfit = cluster.gpu_memory === undefined ? undefined : gpuMisfit(onGpus, cluster.gpu_memory);
  if (misfit?.isRefused) throw refuse(misfit.message);
  if (misfit) dialog.notice(`warning: ${misfit.message}`);
}

export function requestsOf(resources: readonly Resources[]): Options[] {
  return distinct(resources.map(({ sbatch }) => sbatch));
}

/** The options for srun to parse. It knows `container-image` only where Pyxis is installed. */
export function stepsOf(resources: readonly Resources[]): Options[] {
  return distinct(
    resources.map(({ srun, container }) => ({
      ...srun,
      "container-image": container?.runtime === "pyxis" && container.image,
    })),
  );
}

function distinct(sets: readonly Options[]): Options[] {
  return [...new Map(sets.map((options) => [JSON.stringify(options), options])).values()];
}

/** Each distinct request, with what `sbatch --test-only` said of it. */
function trialsOf(resources: readonly Resources[], found: Answers): [Resources, Answer][] {
  const asked = requestsOf(resources).map((options) => JSON.stringify(options));
  return resources.flatMap((one): [Resources, Answer][] => {
    const trial = found.requests[asked.indexOf(JSON.stringify(one.sbatch))];
    return trial ? [[one, trial]] : [];
  });
}

export function requestProblems(cluster: string, resources: readonly Resources[], found: Answers): string[] {
  return [
    ...trialsOf(resources, found).flatMap(([{ sbatch }, trial]) => judgeRequest(sbatch, trial, found.site).problems),
    ...found.steps.filter(({ ok }) => !ok).map(({ text }) => stepProblem(cluster, text)),
  ];
}

export function warningsOf(resources: readonly Resources[], found: Answers): string[] {
  const warnings = trialsOf(resources, found).flatMap(([one, trial]) => [
    ...judgeRequest(one.sbatch, trial, found.site).warnings,
    ...gpuJobWarnings(one, trial, found.site),
  ]);
  return [...new Set(warnings)];
}

export function secretWarnings({ name }: LoginNode, plans: readonly Plan[], { site }: Answers): string[] {
  const secrets = [...new Set(plans.flatMap(secretsOf))];
  if (secrets.length === 0 || !/job_env/.test(site.config.AccountingStoreFlags ?? "")) return [];
  return [
    `warning: ${name} stores each job's environment (AccountingStoreFlags=job_env), so its operators and your account's coordinators can read ${secrets.join(", ")} with sacct --env-vars. To avoid that, have your program read the secret from a file there.`,
  ];
}

function stepProblem(cluster: string, srunSaid: string): string {
  const [line] = srunSaid.split("\n");
  return line?.includes("--container-image")
    ? `${line}. ${cluster} seems not to have Pyxis. Set container.runtime to apptainer, or use no container.`
    : `${line}. Mend it under srun.`;
}
