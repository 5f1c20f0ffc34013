// All that runs on a cluster, as one bundled file: node job.mjs box|pod|driver ..., or else a Slurm job's supervisor.
import { messageOf } from "../base/errors.ts";
import { notice } from "./unattended.ts";

const [program = "", ...words] = process.argv.slice(2);

async function main(): Promise<number> {
  if (program === "box") return (await import("./box.ts")).runOnBox(words);
  if (program === "pod" || program === "driver") return (await import("./pod.ts")).runInPod(program, words);
  return (await import("./slurm-job.ts")).superviseSlurmJob([program, ...words]);
}

// A callback may have left a timer or a socket open.
process.exit(
  await main().catch((error) => {
    notice(`error: ${messageOf(error)}`);
    return 1;
  }),
);
