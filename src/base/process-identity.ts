import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import type { ProcessIdentity } from "../../schemas/run.ts";

/** A process's id with its start time, so that a recycled id is never taken for it. */
export function identify(pid: number): ProcessIdentity {
  return { host: hostname(), pid, started: startTime(pid) ?? "" };
}

let self: ProcessIdentity | undefined;

export function thisProcess(): ProcessIdentity {
  self ??= identify(process.pid);
  return self;
}

/** Undefined for a process on another machine, of which we cannot know. */
export function isAlive({ host, pid, started }: ProcessIdentity): boolean | undefined {
  return host === hostname() ? startTime(pid) === started : undefined;
}

/** Undefined if the process has ended, even if its parent has not collected it yet. */
function startTime(pid: number): string | undefined {
  if (process.platform !== "linux") {
    const env = { ...process.env, LC_ALL: "C", TZ: "UTC" };
    const { stdout } = spawnSync("ps", ["-o", "stat=,lstart=", "-p", String(pid)], { encoding: "utf8", env });
    return /^\s*[^Z\s]\S*\s+(.+?)\s*$/.exec(stdout)?.[1];
  }
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields[0] === "Z" ? undefined : fields[19];
  } catch {
    return undefined;
  }
}
