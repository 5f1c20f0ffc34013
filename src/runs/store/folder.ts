import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import type { CodeRecord } from "../../../schemas/code.ts";
import type { Plan } from "../../../schemas/plan.ts";
import {
  type ExitRecord,
  exitRecordSchema,
  type Owner,
  ownerSchema,
  RUN_FORMAT,
  type RunRecord,
  runRecordSchema,
  type Status,
  type StopRequest,
  statusSchema,
  stopRequestSchema,
} from "../../../schemas/run.ts";
import { buildAtomically } from "../../base/atomic-folder.ts";
import { codeOf, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { thisProcess } from "../../base/process-identity.ts";
import { planText, readPlan } from "../../plan/plan-file.ts";
import { readRecord, recordText, writeRecord } from "./records.ts";

/** In an attempt's folder, tells the worker that it may resume although its data has changed. */
export const ALLOW_CHANGES_FILE = "allow-changes";

const readableRecord = z
  .looseObject({
    format: z.int().max(RUN_FORMAT, {
      error: ({ input }) =>
        `this run has format ${input}, and this version reads up to ${RUN_FORMAT}. Upgrade recipe-run.`,
    }),
  })
  .pipe(runRecordSchema);

interface AttemptOptions {
  allowChanges: boolean;
  /** Further files that the attempt begins with, by name. */
  files?: Record<string, string>;
}

/** The files of one run. */
export class RunFolder {
  #record: RunRecord | undefined;

  /** `record` is given for a folder that is yet to be made. */
  constructor(
    readonly dir: string,
    record?: RunRecord,
  ) {
    this.#record = record;
  }

  static isAt(dir: string): boolean {
    return existsSync(join(dir, "run.json")) && existsSync(join(dir, "attempts"));
  }

  get record(): RunRecord {
    this.#record ??= readRecord(this.path("run.json"), readableRecord);
    if (!this.#record) throw new UsageError(`${this.dir} is not a run folder: it has no run.json.`);
    return this.#record;
  }

  get id(): string {
    return this.record.id;
  }

  update(changes: Partial<RunRecord>): void {
    this.#record = undefined;
    this.#record = { ...this.record, ...changes };
    writeRecord(this.path("run.json"), this.#record);
  }

  path(...parts: string[]): string {
    return join(this.dir, ...parts);
  }

  attemptPath(attempt: number, ...parts: string[]): string {
    return this.path("attempts", String(attempt), ...parts);
  }

  eventsFile(attempt: number, rank = 0): string {
    return this.attemptPath(attempt, "events", `rank-${rank}.jsonl`);
  }

  latestAttempt(): number {
    const attempts = readdirSync(this.path("attempts")).filter((name) => /^\d+$/.test(name));
    return Math.max(0, ...attempts.map(Number));
  }

  plan(attempt = this.latestAttempt()): Plan {
    return readPlan(this.attemptPath(attempt, "plan.json"));
  }

  /** The snapshot that the run was launched from. */
  firstCode(): CodeRecord & { file: string } {
    const { commit, dirty, code_hash, partial, source } = this.record;
    return { commit, dirty, code_hash, partial, source, file: this.path("code.tar") };
  }

  /** The snapshot that the latest attempt runs. */
  code(): CodeRecord & { file: string } {
    const later = this.record.later_code;
    return later ? { ...later, file: this.laterCodeFile(later.code_hash) } : this.firstCode();
  }

  laterCodeFile(hash: string): string {
    return this.path(`code-${hash.slice(0, 12)}.tar`);
  }

  /** Claims an attempt for this process. Of two that try at once, one is refused. */
  addAttempt(attempt: number, plan: Plan, { allowChanges, files = {} }: AttemptOptions): void {
    const made = buildAtomically(this.attemptPath(attempt), (dir) => {
      writeAttempt(dir, planText(plan));
      if (allowChanges) writeFileSync(join(dir, ALLOW_CHANGES_FILE), "");
      for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
    });
    if (!made) throw new UsageError(`Another process has just resumed ${this.id}. See: recipe status ${this.id}`);
  }

  owner(attempt: number): Owner | undefined {
    return readRecord(this.attemptPath(attempt, "owner.json"), ownerSchema);
  }

  setOwner(attempt: number, owner: Owner): void {
    writeRecord(this.attemptPath(attempt, "owner.json"), owner);
  }

  exit(attempt: number): ExitRecord | undefined {
    return readRecord(this.attemptPath(attempt, "exit.json"), exitRecordSchema);
  }

  setExit(attempt: number, exit: ExitRecord): void {
    writeRecord(this.attemptPath(attempt, "exit.json"), exit);
  }

  stopRequest(attempt: number): StopRequest | undefined {
    return readRecord(this.attemptPath(attempt, "stop.json"), stopRequestSchema);
  }

  requestStop(attempt: number, request: StopRequest): void {
    writeRecord(this.attemptPath(attempt, "stop.json"), request);
  }

  /** The stored judgement, unless it is damaged or a later attempt has outdated it. */
  storedStatus(): Status | undefined {
    try {
      const status = readRecord(this.path("status.json"), statusSchema);
      return status && !existsSync(this.attemptPath(status.attempt + 1)) ? status : undefined;
    } catch {
      return undefined;
    }
  }

  storeStatus(status: Status): void {
    try {
      writeRecord(this.path("status.json"), status);
    } catch (error) {
      // It is only a cache, and a read-only or full disk must not hide the status itself.
      if (codeOf(error) === undefined) throw error;
    }
  }
}

export function writeAttempt(dir: string, plan: string): void {
  makeFolder(dir);
  writeFileSync(join(dir, "plan.json"), plan);
  writeFileSync(join(dir, "owner.json"), recordText(thisProcess()));
}
