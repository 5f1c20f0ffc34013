import type { QueueEntry } from "../../../schemas/queue.ts";

/** What a run asks for: a share of each of `count` among these GPUs. */
export type GpuNeed = Pick<QueueEntry, "count" | "share" | "gpus">;

/** Ten shares of 0.1 add up to a little more than 1. */
const FULL = 1 + 1e-6;

/** How much of each GPU is held, by its id. */
export function loadOf(entries: readonly QueueEntry[]): Map<string, number> {
  const load = new Map<string, number>();
  for (const { state, gpus, share } of entries) {
    for (const { id } of state === "holding" ? gpus : []) load.set(id, (load.get(id) ?? 0) + share);
  }
  return load;
}

/** Those of its GPUs that have room for the run. */
export function withRoom({ gpus, share }: GpuNeed, load: ReadonlyMap<string, number>): GpuNeed["gpus"] {
  return gpus.filter(({ id }) => (load.get(id) ?? 0) + share <= FULL);
}

/** Busy GPUs come last. Shares go to the fullest first, which leaves whole GPUs for those who need them. */
export function bestFirst(
  gpus: GpuNeed["gpus"],
  load: ReadonlyMap<string, number>,
  busy: ReadonlySet<string>,
): GpuNeed["gpus"] {
  const rank = (id: string): number => (busy.has(id) ? 1 : -(load.get(id) ?? 0));
  return gpus.toSorted((a, b) => rank(a.id) - rank(b.id));
}

export function countGpus({ count, share }: Pick<GpuNeed, "count" | "share">): string {
  if (share < 1) return count > 1 ? `${share} of each of ${count} GPUs` : `${share} of a GPU`;
  return count > 1 ? `${count} GPUs` : "a GPU";
}
