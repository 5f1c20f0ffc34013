import { spawnSync } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import type { ProcessIdentity } from "../../schemas/run.ts";
import { digest } from "./digest.ts";

/** A process's id with its start time, machine, boot and PID namespace, so that no other process is ever taken for it. */
export function identify(pid: number): ProcessIdentity {
  return { host: hostname(), pid, started: inspect(pid)?.started ?? "", ...thisSystem() };
}

let self: ProcessIdentity | undefined;

export function thisProcess(): ProcessIdentity {
  self ??= identify(process.pid);
  return self;
}

/** Undefined for a process that cannot be seen from here: one on another machine, in another container or of another boot. */
export function processState(identity: ProcessIdentity): "running" | "suspended" | "gone" | undefined {
  const { host, pid, started, boot, namespace } = identity;
  const here = thisSystem();
  if (boot !== undefined && (boot !== here.boot || namespace !== here.namespace)) return undefined;
  const found = inspect(pid);
  if (found?.started === started) return found.suspended ? "suspended" : "running";
  // Older records have no boot, and only their host's name says where to look.
  return boot !== undefined || host === hostname() ? "gone" : undefined;
}

export function isAlive(identity: ProcessIdentity): boolean | undefined {
  const state = processState(identity);
  return state && state !== "gone";
}

/** Whether the process ran here before this machine was restarted. Cloned machines share an id, so the name counts too. */
export function isOfEarlierBoot({ host, machine, boot }: ProcessIdentity): boolean {
  const here = thisSystem();
  return machine !== undefined && machine === here.machine && host === hostname() && boot !== here.boot;
}

type SystemIdentity = Pick<ProcessIdentity, "boot" | "namespace" | "machine">;
let known: SystemIdentity | undefined;

function thisSystem(): SystemIdentity {
  if (known) return known;
  const isLinux = process.platform === "linux";
  const text = (file: string): string | undefined => unlessUnreadable(() => readFileSync(file, "utf8").trim());
  const machine = isLinux ? text("/etc/machine-id") : output("sysctl", ["-n", "kern.uuid"]);
  known = {
    boot:
      (isLinux ? text("/proc/sys/kernel/random/boot_id") : output("sysctl", ["-n", "kern.bootsessionuuid"])) ||
      undefined,
    namespace: isLinux ? unlessUnreadable(() => readlinkSync("/proc/self/ns/pid")) : undefined,
    // The id itself is not meant to leave the machine.
    machine: machine ? digest(`recipe ${machine}`) : undefined,
  };
  return known;
}

/** Undefined if the process has ended, even if its parent has not collected it yet. */
function inspect(pid: number): { started: string; suspended: boolean } | undefined {
  let [state, started]: (string | undefined)[] = [];
  if (process.platform === "linux") {
    const stat = unlessUnreadable(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "";
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    [state, started] = [fields[0], fields[19]];
  } else {
    [, state, started] = /^(\S)\S*\s+(.+)$/.exec(output("ps", ["-o", "stat=,lstart=", "-p", String(pid)])) ?? [];
  }
  return started === undefined || state === "Z" ? undefined : { started, suspended: state === "T" };
}

function output(program: string, args: string[]): string {
  const env = { ...process.env, LC_ALL: "C", TZ: "UTC" };
  return spawnSync(program, args, { encoding: "utf8", env }).stdout?.trim() ?? "";
}

function unlessUnreadable(read: () => string): string | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
