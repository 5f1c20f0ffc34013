import { UsageError } from "../../src/base/errors.ts";
import { launchSecrets } from "../../src/runs/audience.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import { SKIP_ADVICE } from "../../src/runs/skip-preflight.ts";
import { checkRequestedGpus } from "../remote/requested-gpus.ts";
import type { Answer } from "../remote/survey.ts";
import { gpusInGres, gpusPerNode } from "./gpu-request.ts";
import { gpuJobWarnings } from "./gpu-warnings.ts";
import { judgeRequest } from "./limits.ts";
import type { SlurmLogin } from "./login.ts";
import type { Options } from "./options.ts";
import type { Resources } from "./resources.ts";
import type { Job } from "./submission.ts";
import type { SlurmAnswers } from "./survey.ts";

/** The checks of a job's GPUs that need nothing from the cluster. */
export function checkGpus(login: SlurmLogin, jobs: readonly Job[]): void {
  const requests = jobs.flatMap(({ resources: { sbatch }, launches }) => {
    const inGres = gpusInGres(String(sbatch.gres));
    if (inGres > 0 && inGres < gpusPerNode({ ...sbatch, gres: undefined }) && sbatch["gpus-per-node"]) {
      throw new UsageError(
        `The sbatch option gres=${sbatch.gres} asks for fewer GPUs than gpus_per_node=${sbatch["gpus-per-node"]}, and srun would fail. Remove one of the two.\n${SKIP_ADVICE}`,
      );
    }
    const onNode = sbatch.exclusive ? Number.POSITIVE_INFINITY : gpusPerNode(sbatch);
    return launches.map(({ plan }) => ({ plan, gpusPerNode: onNode }));
  });
  checkRequestedGpus(login, requests);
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
function trialsOf(resources: readonly Resources[], found: SlurmAnswers): [Resources, Answer][] {
  const asked = requestsOf(resources).map((options) => JSON.stringify(options));
  return resources.flatMap((one): [Resources, Answer][] => {
    const trial = found.requests[asked.indexOf(JSON.stringify(one.sbatch))];
    return trial ? [[one, trial]] : [];
  });
}

export function requestProblems(cluster: string, resources: readonly Resources[], found: SlurmAnswers): string[] {
  return [
    ...trialsOf(resources, found).flatMap(([{ sbatch }, trial]) => judgeRequest(sbatch, trial, found.site).problems),
    ...found.steps.filter(({ ok }) => !ok).map(({ text }) => stepProblem(cluster, text)),
  ];
}

export function warningsOf(resources: readonly Resources[], found: SlurmAnswers): string[] {
  const warnings = trialsOf(resources, found).flatMap(([one, trial]) => [
    ...judgeRequest(one.sbatch, trial, found.site).warnings,
    ...gpuJobWarnings(one, trial, found.site),
  ]);
  return [...new Set(warnings)];
}

export function secretWarnings({ name }: SlurmLogin, launches: readonly Launch[], { site }: SlurmAnswers): string[] {
  const secrets = launchSecrets(launches);
  if (secrets.length === 0 || !/job_env/.test(site.config.AccountingStoreFlags ?? "")) return [];
  return [
    `warning: ${name} stores each job's environment (AccountingStoreFlags=job_env), so its operators and your account's coordinators can read ${secrets.join(", ")} with sacct --env-vars. To avoid that, have your program read the secret from a file there.`,
  ];
}

function stepProblem(cluster: string, srunSaid: string): string {
  const [line] = srunSaid.split("\n");
  return line?.includes("--container-image")
    ? `${line}. ${cluster} seems not to have Pyxis. Set container.runtime to apptainer, or use no container.`
    : `${line}. Fix that option in the srun settings.`;
}
