import type { StopRequest } from "../../../schemas/run.ts";
import type { Action, Policy, SchedulerView, WorkerSignal } from "../../../src/supervisor/protocol.ts";
import { Clock } from "./clock.ts";
import { Folder } from "./folder.ts";
import { Random } from "./random.ts";
import { choosePolicy, chooseProgram, type Program } from "./scenario.ts";
import type { Supervisor } from "./supervisor.ts";

/** Faults by name. Each returns false if it had nothing to strike. */
export type Faults = Record<string, () => boolean>;

/** Where a run runs. A model of another scheduler implements this, and is listed in `schedule.ts`. */
export interface Platform {
  readonly name: string;
  readonly faults: Faults;
  launch(): void;
  /** What a person does about a run that hangs with no limit set. */
  endHungRun?(): void;
  /** Starts the workers of the supervisor's attempt. */
  start(supervisor: Supervisor): void;
  signal(supervisor: Supervisor, signal: WorkerSignal): void;
  /** The supervisor has exited, or has been killed. */
  release(supervisor: Supervisor, code: number): void;
  /** What `recipe status` shows for the latest attempt, or undefined while that has not ended. */
  finalState(): string | undefined;
  isShownRunning?(): boolean;
  /** Nothing is running, and nothing is queued. */
  readonly isOver: boolean;
  readonly scheduler?: {
    readonly allowsRequeue: boolean;
    /** What became of a job that waits for this one, if there is such a job. */
    readonly dependent: "waiting" | "started" | "cancelled" | undefined;
    ask(supervisor: Supervisor, answer: (view: SchedulerView | undefined) => void): void;
    requeue(supervisor: Supervisor, action: Extract<Action, { type: "requeue" }>, done: () => void): void;
    withdraw(supervisor: Supervisor, done: () => void): void;
  };
}

/** All that one schedule consists of. */
export class World {
  readonly clock = new Clock();
  readonly folder = new Folder();
  readonly random: Random;
  readonly program: Program;
  readonly policy: Policy;
  platform!: Platform;
  /** One for each allocation, oldest first. */
  readonly supervisors: Supervisor[] = [];
  /** What has really happened, and under which supervisor. The invariants are stated in these terms. */
  readonly facts: { what: string; under: Supervisor | undefined }[] = [];
  /** When a person's request to end the run took effect. A later resume takes it back. */
  cancelledAt: number | undefined;
  /** Called at the moments around which a fault is most likely to do harm. */
  onTurningPoint = (): void => {};

  constructor(
    readonly seed: number,
    readonly trace?: string[],
  ) {
    this.random = new Random(seed);
    this.program = chooseProgram(this.random);
    this.policy = choosePolicy(this.random);
  }

  get supervisor(): Supervisor | undefined {
    return this.supervisors[this.supervisors.length - 1];
  }

  log(who: string, what: string, detail?: unknown): void {
    const text = detail === undefined || !this.trace ? "" : ` ${JSON.stringify(detail)}`;
    this.trace?.push(`${this.clock.now.toFixed(2).padStart(9)}  ${who.padEnd(13)} ${what}${text}`);
  }

  note(what: string, under = this.supervisor): true {
    this.log("FACT", what);
    this.facts.push({ what, under });
    return true;
  }

  /** Whether any of these has happened, under this supervisor if one is given. The first also answers for what came before. */
  saw(kinds: readonly string[], supervisor?: Supervisor): boolean {
    const [first] = this.supervisors;
    return this.facts.some(({ what, under = first }) => (!supervisor || under === supervisor) && kinds.includes(what));
  }

  /** Writes `stop.json`, as `recipe cancel` does. By then, the attempt that it chose may not be the latest. */
  requestStop(force: boolean, then: () => void): boolean {
    const attempt = this.folder.latest;
    const request: StopRequest = { reason: "cancelled", message: "", force };
    this.clock.after(this.random.between(0, 0.1), () => {
      const isResumed = attempt !== this.folder.latest && !this.folder.latest.isAutomatic;
      if (!this.folder.isWritable || isResumed || this.platform.finalState()) return;
      attempt.stop = { ...request, force: force || (attempt.stop?.reason === "cancelled" && attempt.stop.force) };
      this.note(force ? "cancel --force" : "cancel");
      this.cancelledAt ??= this.clock.now;
      this.supervisor?.wake();
      then();
    });
    return true;
  }
}
