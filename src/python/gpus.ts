import { execa } from "execa";

/** The GPUs that workers may use, as CUDA_VISIBLE_DEVICES names them. */
export async function visibleGpus(): Promise<string[]> {
  const query = await execa("nvidia-smi", ["--query-gpu=index", "--format=csv,noheader"], { reject: false });
  const present = query.failed ? [] : query.stdout.split(/\s+/).filter(Boolean);
  const chosen = process.env.CUDA_VISIBLE_DEVICES?.split(",").map((name) => name.trim());
  if (!chosen || present.length === 0) return present;
  // CUDA stops at the first entry that names no device.
  const invalid = chosen.findIndex((name) => !present.includes(name) && !/^(GPU|MIG)-/.test(name));
  return invalid < 0 ? chosen : chosen.slice(0, invalid);
}
