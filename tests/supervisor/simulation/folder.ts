import type { StopRequest } from "../../../schemas/run.ts";
import type { Ending, EventSummary } from "../../../src/supervisor/protocol.ts";
import type { Supervisor } from "./supervisor.ts";
import type { Workers } from "./workers.ts";

export type Event = EventSummary & { step: number; reason?: string; failsCheck?: boolean };

/** One attempt's files. */
export class Attempt {
  isBegun = false;
  /** Space has been set aside, so the exit record can be written on a full disk. */
  hasReserve = false;
  readonly events: Event[] = [];
  stop: StopRequest | undefined;
  exit: Ending | undefined;

  // The rest is the truth about the attempt, which no supervisor sees.
  supervisor: Supervisor | undefined;
  workers: Workers | undefined;
  recordedBy: Supervisor | "resume" | undefined;

  /** An attempt that a person has asked for is not `isAutomatic`. */
  constructor(
    readonly number: number,
    readonly isAutomatic: boolean,
  ) {}
}

/** The run folder, and the disk that holds it. */
export class Folder {
  disk: "fine" | "full" | "read-only" = "fine";
  readonly attempts = [new Attempt(0, false)];
  checkpoints: { step: number; isGood: boolean }[] = [];
  /** The step of the newest checkpoint that the callbacks have passed. The program prunes those before it. */
  judgedStep = 0;
  /** The step of the newest good checkpoint that was ever saved. */
  bestStep = 0;

  get latest(): Attempt {
    return this.attempts[this.attempts.length - 1];
  }

  get isWritable(): boolean {
    return this.disk === "fine";
  }

  addAttempt(isAutomatic: boolean): Attempt {
    this.attempts.push(new Attempt(this.attempts.length, isAutomatic));
    return this.latest;
  }

  canRecord(attempt: Attempt): boolean {
    return this.isWritable || (this.disk === "full" && (attempt.hasReserve || attempt.exit !== undefined));
  }

  save(step: number, isGood: boolean): void {
    this.checkpoints = this.checkpoints.filter((checkpoint) => checkpoint.step >= this.judgedStep);
    this.checkpoints.push({ step, isGood });
    if (isGood) this.bestStep = Math.max(this.bestStep, step);
  }

  /** The step that the next attempt starts from. */
  resumeStep(): number {
    return this.checkpoints.findLast(({ isGood }) => isGood)?.step ?? 0;
  }
}
