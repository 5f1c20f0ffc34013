import { constants } from "node:os";
import type { Readable } from "node:stream";
import { execa, type Options } from "execa";
import { type Reaper, startReaper } from "./reaper.ts";

export interface WorkerCommand {
  rank: number;
  program: string;
  args: string[];
  cwd: string;
  /** Added to this process's environment. Undefined removes a variable. */
  env: Record<string, string | undefined>;
}

/** An open file's descriptor, this process's own stream, nowhere, or a pipe to read from `Workers.started`. */
export type Output = number | "inherit" | "ignore" | "pipe";

export interface WorkerOptions {
  outputs(command: WorkerCommand): { stdout: Output; stderr: Output };
  stdin?: "inherit" | "ignore";
  /** Exit codes that leave the other ranks running, besides 0. */
  tolerated?: readonly number[];
  /** How long the other ranks get to follow one that left with a tolerated code. */
  toleratedGraceSeconds?: number;
  /** How long the other ranks get between TERM and KILL once one has failed. */
  failureGraceSeconds?: number;
}

export interface WorkersExit {
  /** The first failure's code, 128 + N for signal N; else a tolerated code if there was one; else 0. */
  code: number;
  rank?: number;
  /** Why the program could not be started. */
  message?: string;
  /** Set if that rank ended in answer to `warn`. */
  warned?: true;
}

/** The processes of one attempt on this machine, each in a process group of its own that ends with it. */
export class Workers {
  readonly started: { rank: number; stdout: Readable | null; stderr: Readable | null }[] = [];
  readonly exited: Promise<WorkersExit>;
  readonly reaper: Reaper = startReaper();
  readonly #living = new Set<number>();
  #result: WorkersExit = { code: 0 };
  #failed = false;
  /** Until when the workers are left to act on a signal that all of them got. */
  #warnedUntil = 0;
  #terminated = false;
  #deadlines: NodeJS.Timeout[] = [];

  constructor(
    commands: readonly WorkerCommand[],
    private readonly options: WorkerOptions,
  ) {
    this.exited = Promise.all(commands.map((command) => this.#run(command))).then(() => {
      for (const deadline of this.#deadlines) clearTimeout(deadline);
      this.reaper.dismiss();
      return this.#result;
    });
  }

  /** Signals every worker's whole process group, or with `leaders` only the processes that we started. */
  signal(signal: NodeJS.Signals, whom: "groups" | "leaders" = "groups"): void {
    for (const pid of this.#living) send(whom === "groups" ? -pid : pid, signal);
  }

  /** Signals every worker. For `seconds`, one that ends badly is taken to have obeyed, and the rest get no TERM for it. */
  warn(signal: NodeJS.Signals, whom: "groups" | "leaders", seconds: number): void {
    this.#warnedUntil = performance.now() + seconds * 1000;
    if (signal !== "SIGTERM" || !this.#terminated) this.signal(signal, whom);
    this.#terminated ||= signal === "SIGTERM";
  }

  /** Ends the workers because a rank has failed, here or on another node. */
  abort(): void {
    if (performance.now() >= this.#warnedUntil) this.warn("SIGTERM", "groups", 0);
    this.killAfter(this.options.failureGraceSeconds ?? 0.5);
  }

  killAfter(seconds: number): void {
    if (this.#living.size === 0) return;
    // Node fires a longer timer at once.
    this.#deadlines.push(setTimeout(() => this.signal("SIGKILL"), Math.min(seconds * 1000, 2 ** 31 - 1)));
  }

  async #run(command: WorkerCommand): Promise<void> {
    const { rank, program, args, cwd, env } = command;
    const { stdout, stderr } = this.options.outputs(command);
    // execa's types know descriptors only up to 9.
    const stdio = [this.options.stdin ?? "ignore", stdout, stderr] as Options["stdio"];
    const worker = execa(program, args, {
      cwd,
      env,
      stdio,
      detached: true,
      cleanup: false,
      reject: false,
      buffer: false,
    });
    const { pid } = worker;
    if (pid === undefined) {
      const { code } = (await worker) as { code?: string };
      return this.#ended({
        code: code === "ENOENT" ? 127 : 126,
        rank,
        message: `${program} could not be started (${code})`,
      });
    }
    this.#living.add(pid);
    this.reaper.watch(this.#living);
    this.started.push({ rank, stdout: worker.stdout, stderr: worker.stderr });

    // Not execa's promise, which would also wait for any descendant that holds a pipe open.
    const code = await new Promise<number>((resolve) => {
      worker.once("exit", (status, signal) => resolve(signal ? 128 + constants.signals[signal] : (status ?? 1)));
    });
    send(-pid, "SIGKILL");
    this.#living.delete(pid);
    this.reaper.watch(this.#living);
    this.#ended({ code, rank });
  }

  #ended(exit: WorkersExit): void {
    if (exit.code === 0 || this.#failed) return;
    const { tolerated, toleratedGraceSeconds = 0 } = this.options;
    this.#result = performance.now() < this.#warnedUntil ? { ...exit, warned: true } : exit;
    this.#failed = !tolerated?.includes(exit.code);
    if (this.#failed) this.abort();
    else this.killAfter(toleratedGraceSeconds);
  }
}

function send(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch {
    // It has ended already.
  }
}
