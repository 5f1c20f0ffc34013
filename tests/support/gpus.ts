import { chmodSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "./cli.ts";

const NVIDIA_SMI = `#!/bin/sh
case $1 in
  --query-gpu=index,uuid,memory.total) cat "\${0%/*}/gpus" ;;
  --query-compute-apps=gpu_uuid,pid) cat "\${0%/*}/apps" ;;
  *) exit 2 ;;
esac
`;

export const gpuUuid = (index) => `GPU-${String(index).repeat(8)}-0000-0000-0000-000000000000`;

/** Puts in `dir` a stand-in for the `nvidia-smi` of a machine with this many GPUs. */
export function pretendGpus(dir, count) {
  const rows = Array.from({ length: count }, (_, index) => `${index}, ${gpuUuid(index)}, 81559\n`);
  writeFiles(dir, { "nvidia-smi": NVIDIA_SMI, gpus: rows.join(""), apps: "" });
  chmodSync(join(dir, "nvidia-smi"), 0o755);
  return {
    /** From now on, another program computes on these GPUs, and on no others. */
    computeOn(indices, pid = process.pid) {
      writeFileSync(join(dir, "apps.new"), indices.map((index) => `${gpuUuid(index)}, ${pid}\n`).join(""));
      renameSync(join(dir, "apps.new"), join(dir, "apps"));
    },
  };
}

/** The recipe `hold`, which writes its GPUs into the run's file `gpus`, and ends once there is a file `go`. */
export const HOLD = {
  "hold.sh": `cd "$RECIPE_RUN_DIR"; echo "$CUDA_VISIBLE_DEVICES" >gpus.new; mv gpus.new gpus
until [ -e go ] || [ ! -e gpus ]; do sleep 0.1; done`,
  "recipes/hold.ts": `import { command, defineRecipe } from "recipe-run";
export default defineRecipe({
  task: command(["sh", "\${script}"]),
  config: { script: "hold.sh", point: 0 },
  launcher: { mode: "node" },
});`,
};
