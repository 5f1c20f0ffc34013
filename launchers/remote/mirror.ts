import { closeSync, constants, openSync, readdirSync, statSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import type { ZodType } from "zod";
import { type ExitRecord, exitRecordSchema, stopRequestSchema } from "../../schemas/run.ts";
import { buildAtomically } from "../../src/base/atomic-folder.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { unlessMissing } from "../../src/base/missing.ts";
import { parseJson } from "../../src/config/json.ts";
import { planText } from "../../src/plan/plan-file.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { runPath } from "./paths.ts";
import type { Part } from "./ssh/parts.ts";

const EVENT_FILE = /^rank-\d+\.jsonl$/;

/** Copies what a run's folder on the cluster has gained: attempts, events, and stop and exit records. */
export class Mirror {
  attempt: number;
  /** The job's own exit record for `attempt`. It is stored only once it is known to be final. */
  exit: ExitRecord | undefined;

  isBegun = false;
  /** Whether some events could not be copied yet, so that asking again at once would be of no use. */
  isHeldUp = false;
  /** Whether the workers of `attempt` have stopped writing. */
  #isClosed = false;

  constructor(readonly run: RunFolder) {
    this.attempt = run.latestAttempt();
  }

  /** The call of `mirror` in `shell/run-folders.sh`. */
  request(index: number): string {
    const dir = this.run.attemptPath(this.attempt, "events");
    const files = (unlessMissing(() => readdirSync(dir)) ?? []).filter((name) => EVENT_FILE.test(name));
    const sizes = files.map((name) => `${name} ${statSync(join(dir, name)).size}`);
    return ["mirror", index, runPath(this.run.record), this.attempt, ...sizes].join(" ");
  }

  take({ label: [kind, , file = "", offset], data }: Part): void {
    const { run, attempt } = this;
    if (kind === "begun") {
      this.isBegun = true;
    } else if (kind === "closed") {
      this.#isClosed = true;
    } else if (kind === "events" && data.length > 0 && EVENT_FILE.test(file)) {
      // NFS can show zeros for a part of an open file that has yet to arrive, so that part is asked for again.
      const end = this.#isClosed || !data.includes(0) ? data.length : data.indexOf(0);
      writeAt(run.attemptPath(attempt, "events"), file, Number(offset), data.subarray(0, end));
      this.isHeldUp ||= end < data.length;
    } else if (kind === "stop") {
      run.requestStop(attempt, parsed(data, stopRequestSchema) ?? { reason: "cancelled", message: "", force: false });
    } else if (kind === "exit") {
      this.exit = parsed(data, exitRecordSchema);
    } else if (kind === "log" && this.exit) {
      const what = this.exit.message ?? `srun failed with code ${this.exit.code}`;
      this.exit.message = `${what}. The end of ${run.record.launcher.dir}/slurm.log:\n${data}`;
    } else if (kind === "attempt") {
      const plan = planText(run.plan(attempt));
      buildAtomically(run.attemptPath(attempt + 1), (dir) => writeFileSync(join(dir, "plan.json"), plan));
      // The exit record is written last. Any earlier, and the run would seem to have ended.
      if (this.exit) run.setExit(attempt, this.exit);
      this.attempt++;
      this.exit = undefined;
      [this.isBegun, this.#isClosed] = [false, false];
    }
  }
}

/** Undefined for a record that is damaged. */
function parsed<T>(data: Buffer, schema: ZodType<T>): T | undefined {
  try {
    return schema.parse(parseJson(`${data}`));
  } catch {
    return undefined;
  }
}

/** Writes at an offset instead of appending, so that two processes can follow the same run. */
function writeAt(dir: string, name: string, offset: number, data: Buffer): void {
  makeFolder(dir);
  const file = openSync(join(dir, name), constants.O_WRONLY | constants.O_CREAT);
  try {
    writeSync(file, data, 0, data.length, offset);
  } finally {
    closeSync(file);
  }
}
