import { execa } from "execa";

const QUERY = ["--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"];

/**
 * The GiB of the largest of these GPUs, which are named as in CUDA_VISIBLE_DEVICES.
 * Undefined where nvidia-smi does not say, as for a MIG slice or a GPU that shares the host's memory.
 */
export async function gpuMemory(gpus: readonly string[]): Promise<number | undefined> {
  const { stdout = "" } = await execa("nvidia-smi", QUERY, { reject: false });
  const sizes = [...stdout.matchAll(/^(\d+), (\S+), (\d+)$/gm)]
    .filter(([, index, uuid]) => gpus.some((name) => name === index || uuid?.startsWith(name)))
    .map(([, , , mebibytes]) => Number(mebibytes) / 1024);
  return sizes.length > 0 ? Math.max(...sizes) : undefined;
}
