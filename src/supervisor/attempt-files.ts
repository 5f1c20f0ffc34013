import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { type ExitRecord, markers, type StopRequest } from "../../schemas/run.ts";
import { isDiskFull, unlessDiskFails } from "../base/disk-failure.ts";
import { codeOf } from "../base/errors.ts";
import { syncPath } from "../base/sync-to-disk.ts";
import { recordOutputs } from "../runs/reuse/outputs.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { recordText } from "../runs/store/records.ts";

const RESERVE_BYTES = 8192;
/** A worker that dies of a full disk often frees a little space as it goes. */
const PROBE_BYTES = 1 << 20;
const OFFSET_DIGITS = 20;

/** The supervisor's own files in one attempt's folder. All that follows `begin` also works on a full disk. */
export class AttemptFiles {
  constructor(
    private readonly run: RunFolder,
    private readonly attempt: number,
  ) {}

  /** No folder above is made, so a run that has been removed does not come back. */
  begin(): void {
    writeFileSync(this.#path(markers.exitReserve), " ".repeat(RESERVE_BYTES));
    writeFileSync(this.#path(markers.judged), "0".padEnd(OFFSET_DIGITS));
    for (const folder of ["events", markers.begun]) {
      if (!existsSync(this.#path(folder))) mkdirSync(this.#path(folder));
    }
  }

  /**
   * Records that the events up to `offset` have passed every callback, so that the trainer may prune older checkpoints.
   */
  noteJudged(offset: number): void {
    const text = String(offset).padEnd(OFFSET_DIGITS);
    unlessDiskFails(() => writeFileSync(this.#path(markers.judged), text, { flag: "r+" }));
  }

  /** For readers, and for the job's next start if this one is killed. A person's request is never overwritten. */
  noteStop(request: StopRequest): void {
    if (!this.run.stopRequest(this.attempt)) unlessDiskFails(() => this.run.requestStop(this.attempt, request));
  }

  recordExit(exit: ExitRecord, { replace }: { replace: boolean }): void {
    if (!replace && this.run.exit(this.attempt)) return;
    try {
      // The outcome rests on the events, so they reach the disk first.
      unlessDiskFails(() => syncPath(this.run.eventsFile(this.attempt)));
      if (exit.succeeded && this.run.record.identity) unlessDiskFails(() => recordOutputs(this.run, this.attempt));
      this.run.setExit(this.attempt, exit, { durable: true });
    } catch (error) {
      if (codeOf(error) === undefined) throw error;
      this.#recordInReserve(exit, error);
    }
  }

  /** Frees the disk space that was reserved for `exit.json`, or marks the attempt as having ended without one. */
  end(): void {
    unlessDiskFails(() => rmSync(this.#path(markers.exitReserve), { force: true }));
    if (!this.run.exit(this.attempt)) unlessDiskFails(() => writeFileSync(this.#path(markers.unrecorded), ""));
  }

  isDiskFull(): boolean {
    const probe = this.#path(".probe");
    try {
      writeFileSync(probe, Buffer.alloc(PROBE_BYTES, " "), { flush: true });
      return false;
    } catch (error) {
      return isDiskFull(error);
    } finally {
      unlessDiskFails(() => rmSync(probe, { force: true }));
    }
  }

  /** Overwrites blocks that are allocated already: the reserve's, or those of the record that it became. */
  #recordInReserve(exit: ExitRecord, cause: unknown): void {
    const [reserve, file] = [this.#path(markers.exitReserve), this.#path("exit.json")];
    const target = existsSync(reserve) ? reserve : file;
    if (!existsSync(target)) throw cause;
    const text = Buffer.from(recordText(exit));
    const bytes = text.length <= RESERVE_BYTES ? text : Buffer.from(recordText(shortened(exit)));
    const descriptor = openSync(target, "r+");
    try {
      const padded = Buffer.concat([bytes, Buffer.alloc(Math.max(0, RESERVE_BYTES - bytes.length), " ")]);
      if (writeSync(descriptor, padded) < padded.length) throw cause;
      fsyncSync(descriptor);
    } finally {
      closeSync(descriptor);
    }
    renameSync(target, file);
  }

  #path(name: string): string {
    return this.run.attemptPath(this.attempt, name);
  }
}

function shortened({ outcome, stop, message, ...rest }: ExitRecord): ExitRecord {
  const cut = (text: string): string => text.slice(0, 300);
  return {
    ...rest,
    message: message && cut(message),
    stop: stop && { ...stop, message: cut(stop.message) },
    outcome: outcome && { ...outcome, message: cut(outcome.message), checks: [], warnings: [] },
  };
}
