import type { KubernetesCluster, SlurmCluster } from "../../schemas/cluster.ts";
import { ranksPerNode } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { UsageError } from "../../src/base/errors.ts";
import { SKIP_ADVICE } from "../../src/runs/skip-preflight.ts";
import { gpuMisfit } from "../../src/training/gpu-fit.ts";
import type { LoginNode } from "./login-node.ts";

/** Checks what each run asks a scheduler for against what its plan needs. A whole node comes with infinitely many GPUs. */
export function checkRequestedGpus(
  { cluster, dialog }: LoginNode<SlurmCluster | KubernetesCluster>,
  requests: readonly { plan: Plan; gpusPerNode: number }[],
): void {
  const refuse = (problem: string) => new UsageError(`${problem}\n${SKIP_ADVICE}`);
  const warnings = new Set<string>();
  for (const { plan, gpusPerNode } of requests) {
    const { nodes, requires } = plan.launcher;
    const ranks = ranksPerNode(plan.launcher);
    if (gpusPerNode > 0 && gpusPerNode < ranks) {
      warnings.add(
        `warning: each node has more ranks (${ranks}) than GPUs (${gpusPerNode}), so some ranks have no GPU with the index LOCAL_RANK. Lower launcher.nproc_per_node, or ask for more GPUs.`,
      );
    }
    if (nodes * gpusPerNode < requires.min_gpus) {
      throw refuse(
        `launcher.requires.min_gpus is ${requires.min_gpus}, and the job asks for ${nodes * gpusPerNode}. Set launcher.gpus_per_node.`,
      );
    }
  }
  for (const warning of warnings) dialog.notice(warning);
  const onGpus = requests.filter(({ gpusPerNode }) => gpusPerNode > 0).map(({ plan }) => plan);
  const misfit = cluster.gpu_memory === undefined ? undefined : gpuMisfit(onGpus, cluster.gpu_memory);
  if (misfit?.isRefused) throw refuse(misfit.message);
  if (misfit) dialog.notice(`warning: ${misfit.message}`);
}
