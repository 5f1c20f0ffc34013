import { execa } from "execa";

export interface Gpu {
  /** As CUDA_VISIBLE_DEVICES names it. */
  name: string;
  /** The same for everyone on the machine, although a container may number its GPUs afresh. */
  id: string;
  /** Undefined where nvidia-smi does not say, as for a MIG slice or a GPU that shares the host's memory. */
  gib?: number;
}

const CSV = "--format=csv,noheader,nounits";
/** The arguments with which nvidia-smi prints what `parseGpus` reads. */
export const GPU_QUERY = ["--query-gpu=index,uuid,memory.total", CSV];
const APPS_MILLISECONDS = 10_000;

export interface MachineGpus {
  present: Gpu[];
  /** Those that CUDA_VISIBLE_DEVICES leaves to workers. */
  visible: Gpu[];
  /** A sentence on why fewer are visible than the machine may have. */
  caveat?: string;
}

export async function gpusHere(): Promise<MachineGpus> {
  const { failed, all = "" } = await execa("nvidia-smi", GPU_QUERY, { reject: false, all: true });
  return machineGpus({ ok: !failed, text: all }, process.env.CUDA_VISIBLE_DEVICES);
}

/** From nvidia-smi's answer and the value of CUDA_VISIBLE_DEVICES. */
export function machineGpus({ ok, text }: { ok: boolean; text: string }, chosen: string | undefined): MachineGpus {
  const present = parseGpus(ok ? text : "");
  const visible = narrowGpus(present, chosen);
  const complaint = !ok && !text.includes("command not found") && text.trim().split("\n")[0];
  if (complaint) return { present, visible, caveat: `nvidia-smi fails there: ${complaint}` };
  if (visible.length >= present.length) return { present, visible };
  return { present, visible, caveat: `CUDA_VISIBLE_DEVICES=${chosen} hides the rest of its ${present.length} GPUs.` };
}

function parseGpus(listing: string): Gpu[] {
  return [...listing.matchAll(/^(\d+)(?:, *([^\s,]+))?(?:, *(\d+))?/gm)].map(([, name = "", id = name, mebibytes]) => ({
    name,
    id,
    gib: mebibytes === undefined ? undefined : Number(mebibytes) / 1024,
  }));
}

/** Those that a value of CUDA_VISIBLE_DEVICES leaves, in its order. */
export function narrowGpus(present: readonly Gpu[], chosen: string | undefined): Gpu[] {
  if (chosen === undefined || present.length === 0) return [...present];
  const gpus: Gpu[] = [];
  for (const name of chosen.split(",").map((word) => word.trim())) {
    const named = present.find((gpu) => gpu.name === name || (name.startsWith("GPU-") && gpu.id.startsWith(name)));
    const gpu = named ?? (name.startsWith("MIG-") ? { id: name } : undefined);
    // CUDA stops at the first entry that names no device.
    if (!gpu) break;
    if (!gpus.some(({ id }) => id === gpu.id)) gpus.push({ ...gpu, name });
  }
  return gpus;
}

/** The processes that are computing on this machine's GPUs. */
export async function computingProcesses(): Promise<{ gpu: string; pid: number }[]> {
  const options = { reject: false, timeout: APPS_MILLISECONDS };
  const { stdout = "" } = await execa("nvidia-smi", ["--query-compute-apps=gpu_uuid,pid", CSV], options);
  return [...stdout.matchAll(/^([^\s,]+), *(\S+)/gm)].map(([, gpu = "", pid]) => ({ gpu, pid: Number(pid) }));
}
