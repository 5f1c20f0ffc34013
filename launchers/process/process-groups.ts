import { type StdioOptions, spawn } from "node:child_process";
import type { Readable } from "node:stream";
import { codeOf } from "../../src/base/errors.ts";
import { signalExitCode } from "../../src/base/signals.ts";
import { type Reaper, startReaper } from "./reaper.ts";

export interface WorkerCommand {
  rank: number;
  program: string;
  args: string[];
  cwd: string;
  /** Added to this process's environment. Undefined removes a variable. */
  env: Record<string, string | undefined>;
}

export interface StartedWorker {
  /** Undefined if the program could not be started. */
  pid: number | undefined;
  stdout: Readable | null;
  stderr: Readable | null;
  /** The code is 128 + N for signal N. The message says why the program could not be started. */
  exited: Promise<{ code: number; rank: number; message?: string }>;
}

/** Workers on this machine, each in a process group of its own that ends with it, or with this process. */
export class ProcessGroups {
  readonly reaper: Reaper = startReaper();
  readonly living = new Set<number>();

  start({ rank, program, args, cwd, env }: WorkerCommand, stdio: StdioOptions): StartedWorker {
    const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, stdio, detached: true });
    const { pid, stdout, stderr } = child;
    if (pid !== undefined) this.reaper.watch(this.living.add(pid));
    const exited: StartedWorker["exited"] = new Promise((resolve) => {
      child.once("error", (error) => {
        const code = codeOf(error) === "ENOENT" ? 127 : 126;
        resolve({ code, rank, message: `${program} could not be started (${codeOf(error)})` });
      });
      // Not `close`, which would also wait for any descendant that holds a pipe open.
      child.once("exit", (status, signal) => {
        send(-(pid as number), "SIGKILL");
        this.living.delete(pid as number);
        this.reaper.watch(this.living);
        resolve({ code: signal ? signalExitCode(signal) : (status ?? 1), rank });
      });
    });
    return { pid, stdout, stderr, exited };
  }

  /** Signals every worker's whole process group, or with `leaders` only the processes that we started. */
  signal(signal: NodeJS.Signals, whom: "groups" | "leaders" = "groups"): void {
    for (const pid of this.living) send(whom === "groups" ? -pid : pid, signal);
  }
}

function send(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch {
    // It has ended already.
  }
}
