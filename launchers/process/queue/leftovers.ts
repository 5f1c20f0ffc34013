import { readdirSync, readFileSync } from "node:fs";
import type { QueueEntry } from "../../../schemas/queue.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { isAlive } from "../../../src/base/process-identity.ts";

/**
 * Whether processes that a killed run's workers started have yet to be ended. The reaper's own life is too coarse a sign:
 * it also waits for dead processes, which a container's first process may collect late or never.
 */
export function hasLeftovers({ reaper, workers }: QueueEntry): boolean {
  if (!reaper || !isAlive(reaper)) return false;
  if (process.platform !== "linux") return true;
  const groups = new Set(workers.map(({ pid }) => String(pid)));
  return readdirSync("/proc").some((name) => {
    const stat = (/^\d+$/.test(name) && unlessDiskFails(() => readFileSync(`/proc/${name}/stat`, "utf8"))) || "";
    const [state, , group = ""] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return state !== "Z" && groups.has(group);
  });
}
