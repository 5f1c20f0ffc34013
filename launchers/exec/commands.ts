import type { WorkerCommand } from "../process/process-groups.ts";
import { torchrunEnv } from "../process/torchrun-env.ts";
import type { ExecJob, NodeAssignment } from "./job.ts";
import { FORWARDED_SIGNALS } from "./signals.ts";

/** This node's workers for one attempt, by local rank. */
export function workerCommands(job: ExecJob, place: NodeAssignment, restarts: number): WorkerCommand[] {
  const [program, ...args] = job.python === undefined ? job.argv : [job.python, "-u", ...job.argv];
  return Array.from({ length: job.ranksPerNode }, (_, localRank) => {
    const rank = place.firstRank + localRank;
    const env = {
      ...torchrunEnv({ ...job, ...place, runId: job.id, restarts }, localRank),
      // Nodes may differ in their number of workers.
      RANK: String(rank),
      ROLE_RANK: String(rank),
      WORLD_SIZE: String(place.worldSize),
      ROLE_WORLD_SIZE: String(place.worldSize),
      ROLE_NAME: job.role,
      TORCHELASTIC_USE_AGENT_STORE: "False",
      TORCHELASTIC_SIGNALS_TO_HANDLE: FORWARDED_SIGNALS.join(","),
      ...(job.ranksPerNode > 1 && { OMP_NUM_THREADS: process.env.OMP_NUM_THREADS ?? "1" }),
    };
    return { rank, program: program as string, args, cwd: process.cwd(), env };
  });
}
