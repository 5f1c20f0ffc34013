import { STOPPED_EXIT_CODE } from "../../../schemas/run.ts";
import type { Process } from "./clock.ts";
import type { Attempt, Event } from "./folder.ts";
import type { World } from "./world.ts";

export const BAD_NODE = "node1";
export const EXIT_CODES = { SIGTERM: 143, SIGUSR1: 138, SIGKILL: 137 };

/** The ranks of one attempt. They train in step with each other, and exit one by one. */
export class Workers implements Process {
  /** Whether the program is still making progress. Ranks that hang or are exiting live on without it. */
  isAlive = true;
  frozenUntil = 0;
  readonly living: number[] = [];
  /** What first ended the training, or kept it from going on. */
  fate: "finished" | "saved" | "crashed" | "refused" | "hung" | "signalled" | "lost" | undefined;
  /** All the steps were done, and every rank exited 0. */
  isWorkDone = false;
  hasNaN = false;
  /** KILL does not end them, as when they wait for a device that has failed. */
  isUnkillable = false;
  /** Some rank has gone with its node, perhaps after its work was done. */
  hasVanished = false;
  readonly startedAt: number;
  readonly startStep: number;
  step: number;
  goneAt: number | undefined;
  /** The signal that they are about to save on, and when it came. */
  stopping: { signal: string; at: number } | undefined;
  /** When the supervisor killed them although they were about to save. */
  cutShortAt: number | undefined;
  #isTraining = false;
  #cleanExits = 0;

  constructor(
    private readonly world: World,
    private readonly attempt: Attempt,
    readonly nodes: readonly string[],
    /** The code is undefined if the rank vanished with its node. */
    private readonly onExit: (rank: number, code: number | undefined) => void,
  ) {
    const { program, folder, clock } = world;
    for (let rank = 0; rank < program.ranks; rank++) this.living.push(rank);
    this.startedAt = clock.now;
    this.startStep = folder.resumeStep();
    this.step = this.startStep;
    attempt.workers = this;
    clock.after(program.startSeconds, () => this.#begin(), this);
  }

  nodeOf(rank: number): string {
    return this.nodes[rank % this.nodes.length];
  }

  livingOn(node: string): number[] {
    return this.living.filter((rank) => this.nodeOf(rank) === node);
  }

  signal(signal: "SIGTERM" | "SIGUSR1"): void {
    const { onSignal } = this.world.program;
    if (this.fate === "finished" || this.fate === "saved" || this.isUnkillable || onSignal === "ignores") return;
    const hasHandler = onSignal !== "dies" && (this.#isTraining || onSignal === "saves early");
    if (hasHandler) this.stopping ??= { signal, at: this.world.clock.now };
    // The warning is ignored until the program has a handler for it.
    else if (signal === "SIGTERM" || onSignal === "dies") this.#exitAll("signalled", EXIT_CODES[signal]);
  }

  /** Kills every rank, or those on one node. */
  kill(node?: string): void {
    const ranks = node ? this.livingOn(node) : [...this.living];
    this.#halt("signalled");
    if (!this.isUnkillable) for (const rank of ranks) this.#exit(rank, EXIT_CODES.SIGKILL);
  }

  /** One rank fails. The others wait for it until they are ended. */
  crash(rank = this.world.random.pick(this.living)): void {
    this.#halt("crashed");
    this.#exit(rank, 1);
  }

  hang(): void {
    this.#halt("hung");
  }

  loseNode(node: string): void {
    const ranks = this.livingOn(node);
    if (ranks.length === 0) return;
    this.hasVanished = true;
    this.#halt("lost");
    for (const rank of ranks) this.#exit(rank, undefined);
  }

  #begin(): void {
    if (this.world.program.flaw === "bad config") {
      this.#exitAll("refused", this.world.program.reports ? 1 : 2);
    } else if (this.#report("train_start")) {
      this.#isTraining = true;
      this.#afterRecording();
    }
  }

  #afterRecording(): void {
    const { program, clock } = this.world;
    const signal = this.stopping?.signal;
    if (this.step >= program.steps) this.#end("finished", "finished", 0);
    else if (signal) this.#end("saved", signal, program.onSignal === "saves and exits 0" ? 0 : STOPPED_EXIT_CODE);
    else clock.after(program.stepSeconds, () => this.#train(), this);
  }

  #train(): void {
    const { program, clock } = this.world;
    const badRank = program.flaw === "bad node" ? this.nodes.indexOf(BAD_NODE) : -1;
    if (this.living.includes(badRank)) {
      this.crash(badRank);
      return;
    }
    this.step++;
    const diverges = program.flaw === "NaN" && this.step >= program.flawedStep;
    if (!this.#report("step", undefined, diverges)) return;
    this.hasNaN = diverges;
    const isDue = this.stopping || this.step % program.saveEvery === 0 || this.step === program.steps;
    if (isDue) clock.after(program.saveSeconds, () => this.#save(), this);
    else this.#afterRecording();
  }

  #save(): void {
    if (!this.#report("checkpoint")) return;
    this.world.folder.save(this.step, !this.hasNaN);
    this.#afterRecording();
  }

  #end(fate: Workers["fate"], reason: string, code: number): void {
    if (this.#report("train_end", reason)) this.#exitAll(fate, code);
  }

  /** A write that fails is a crash. */
  #report(type: Event["type"], reason?: string, failsCheck?: boolean): boolean {
    const { folder, program, clock } = this.world;
    if (!folder.isWritable && (program.reports || type === "checkpoint")) {
      this.crash(this.living[0]);
      return false;
    }
    if (program.reports) {
      this.attempt.events.push({ type, time: clock.now, step: this.step, reason, failsCheck });
      this.attempt.supervisor?.wake();
    }
    return true;
  }

  #exitAll(fate: Workers["fate"], code: number): void {
    const { clock, random } = this.world;
    this.#halt(fate);
    for (const rank of this.living) clock.after(random.lag(), () => this.#exit(rank, code));
  }

  #halt(fate: Workers["fate"]): void {
    if (this.isAlive) this.world.onTurningPoint();
    this.isAlive = false;
    this.fate ??= fate;
  }

  #exit(rank: number, code: number | undefined): void {
    const index = this.living.indexOf(rank);
    if (index < 0) return;
    this.living.splice(index, 1);
    if (this.world.trace) this.world.log("workers", `rank ${rank} ${this.fate}: exit code ${code}`);
    if (code === 0) this.#cleanExits++;
    this.isWorkDone = this.fate === "finished" && this.#cleanExits === this.world.program.ranks;
    if (this.living.length === 0) this.goneAt = this.world.clock.now;
    this.onExit(rank, code);
  }
}
