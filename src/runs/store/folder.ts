import { existsSync, readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { RESUME_FILE, type ResumeRecord, resumeRecordSchema } from "../../../schemas/checkpoint.ts";
import type { CodeRecord } from "../../../schemas/code.ts";
import type { Plan } from "../../../schemas/plan.ts";
import {
  type ExitRecord,
  exitRecordSchema,
  markers,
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
import { isDiskFull, unlessDiskFails } from "../../base/disk-failure.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import { isAlive, thisProcess } from "../../base/process-identity.ts";
import type { Durability } from "../../base/sync-to-disk.ts";
import { planText, readPlan } from "../../plan/plan-file.ts";
import { rebuildRecord } from "./rebuild.ts";
import { BACKUP_FILE, CLEANING_FILE, PLAN_BACKUP_FILE } from "./record-names.ts";
import { readRecord, recordText, writeRecord } from "./records.ts";

const formatSchema = z.looseObject({ format: z.int() });

interface AttemptOptions extends Durability {
  allowChanges: boolean;
  /** Further files that the attempt begins with, by name. */
  files?: Record<string, string>;
}

/** The files of one run. A damaged record is read from its copy, or else taken for missing, and noted in `damage`. */
export class RunFolder {
  /** What was found damaged so far, by file. */
  readonly damage = new Map<string, string>();
  #record: RunRecord | undefined;

  /** `record` is given for a folder that is yet to be made. */
  constructor(
    readonly dir: string,
    record?: RunRecord,
  ) {
    this.#record = record;
  }

  static isAt(dir: string): boolean {
    const has = (path: string): boolean => existsSync(join(dir, path));
    if (has("run.json")) return has("attempts") || has(BACKUP_FILE);
    return has(BACKUP_FILE) || (has("attempts/0/plan.json") && has("attempts/0/exit.json"));
  }

  get record(): RunRecord {
    this.#record ??= this.#readOwnRecord("run.json") ?? this.#recoverRecord();
    return this.#record;
  }

  get id(): string {
    return this.record.id;
  }

  /** Without `backup` the copy is left as it is, which suits a change that can be learnt again. */
  update(changes: Partial<RunRecord>, { backup = true, durable = true } = {}): void {
    this.#record = undefined;
    this.#record = { ...this.record, ...changes };
    writeRecord(this.path("run.json"), this.#record, { durable });
    if (backup) writeRecord(this.path(BACKUP_FILE), this.#record, { durable });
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

  hasMarker(attempt: number, marker: keyof typeof markers): boolean {
    return existsSync(this.attemptPath(attempt, markers[marker]));
  }

  latestAttempt(): number {
    const attempts = (unlessMissing(() => readdirSync(this.path("attempts"))) ?? []).filter((name) =>
      /^\d+$/.test(name),
    );
    return Math.max(0, ...attempts.map(Number));
  }

  plan(attempt = this.latestAttempt()): Plan {
    const file = this.attemptPath(attempt, "plan.json");
    try {
      return readPlan(file);
    } catch (error) {
      if (!isRecipeError(error) || /Upgrade recipe-run/.test(error.message)) throw error;
      const copy = attempt === 0 ? this.path("plan.json") : this.attemptPath(attempt, PLAN_BACKUP_FILE);
      const plan = unlessDiskFails(() => readPlan(copy));
      if (!plan && attempt === 0) throw error;
      const standIn = plan ? "Its copy" : "The plan of the attempt before";
      this.damage.set(file, `${error.message.replace(/\.$/, "")}. ${standIn} is used in its place.`);
      return plan ?? this.plan(attempt - 1);
    }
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

  /** Claims an attempt for this process. Of two that try at once, one is refused, as is one that meets a `clean`. */
  addAttempt(attempt: number, plan: Plan, { allowChanges, files = {}, durable = true }: AttemptOptions): void {
    const text = planText(plan);
    const made = buildAtomically(
      this.attemptPath(attempt),
      (dir) => {
        writeAttempt(dir, text);
        const all = { [PLAN_BACKUP_FILE]: text, ...(allowChanges && { [markers.allowChanges]: "" }), ...files };
        for (const [name, content] of Object.entries(all)) writeFileSync(join(dir, name), content);
      },
      { durable },
    );
    if (!made) throw new UsageError(`Another process has just resumed ${this.id}. See: recipe status ${this.id}`);
    // `clean` writes its marker and then looks for this attempt, so at least one of the two sees the other.
    const refusal = this.refusalIfCleaned();
    if (!refusal) return;
    rmSync(this.attemptPath(attempt), { recursive: true, force: true });
    // If `clean` had finished already, the claim has made these two folders again.
    if (!RunFolder.isAt(this.dir)) unlessDiskFails(() => [rmdirSync(this.path("attempts")), rmdirSync(this.dir)]);
    throw refusal;
  }

  /** Why the run cannot be resumed, if `clean` is at work on it or has removed it. */
  refusalIfCleaned(): UsageError | undefined {
    const cleaner = this.#readLeniently(this.path(CLEANING_FILE), ownerSchema);
    if (!(cleaner && isAlive(cleaner) !== false) && RunFolder.isAt(this.dir)) return undefined;
    return new UsageError(
      `${this.id} was not resumed, because \`recipe clean\` is removing its files. Start a new run instead.`,
    );
  }

  /** What `recipe resume` announced for this attempt, unless that is damaged. */
  resumeRecord(attempt: number): ResumeRecord | undefined {
    return unlessDiskFails(() => readRecord(this.attemptPath(attempt, RESUME_FILE), resumeRecordSchema));
  }

  owner(attempt: number): Owner | undefined {
    return this.#readLeniently(this.attemptPath(attempt, "owner.json"), ownerSchema);
  }

  setOwner(attempt: number, owner: Owner): void {
    writeRecord(this.attemptPath(attempt, "owner.json"), owner);
  }

  exit(attempt: number): ExitRecord | undefined {
    return this.#readLeniently(this.attemptPath(attempt, "exit.json"), exitRecordSchema);
  }

  setExit(attempt: number, exit: ExitRecord, durability?: Durability): void {
    writeRecord(this.attemptPath(attempt, "exit.json"), exit, durability);
  }

  /** A file that cannot be read is a cancellation, since an empty one is all that can be made on a full disk. */
  stopRequest(attempt: number): StopRequest | undefined {
    const file = this.attemptPath(attempt, "stop.json");
    if (!existsSync(file)) return undefined;
    const request = unlessDiskFails(() => readRecord(file, stopRequestSchema));
    return request ?? { reason: "cancelled", message: "", force: false };
  }

  requestStop(attempt: number, request: StopRequest): void {
    const file = this.attemptPath(attempt, "stop.json");
    try {
      writeRecord(file, request);
    } catch (error) {
      if (!isDiskFull(error) || !["cancelled", "interrupted"].includes(request.reason)) throw error;
      writeFileSync(file, "");
    }
  }

  /** The stored judgement, unless it is damaged or a later attempt has outdated it. */
  storedStatus(): Status | undefined {
    const status = unlessDiskFails(() => readRecord(this.path("status.json"), statusSchema));
    return status && !existsSync(this.attemptPath(status.attempt + 1)) ? status : undefined;
  }

  /** It is only a cache, and a read-only or full disk must not hide the status itself. */
  storeStatus(status: Status): void {
    unlessDiskFails(() => writeRecord(this.path("status.json"), status));
  }

  #readOwnRecord(name: string): RunRecord | undefined {
    const file = this.path(name);
    const record = this.#readLeniently(file, runRecordSchema);
    const format = record ? record.format : (unlessDiskFails(() => readRecord(file, formatSchema))?.format ?? 0);
    if (format <= RUN_FORMAT) return record;
    throw new UsageError(
      `${file} cannot be read: this run has format ${format}, and this version reads up to ${RUN_FORMAT}. Upgrade recipe-run.`,
    );
  }

  #recoverRecord(): RunRecord {
    if (!RunFolder.isAt(this.dir))
      throw new UsageError(
        `${this.dir} is not a run folder: it has no run.json. \`recipe runs\` lists the project's runs.`,
      );
    const file = this.path("run.json");
    const fault = this.damage.get(file) ?? `${file} is missing`;
    const copy = this.#readOwnRecord(BACKUP_FILE);
    const recipe = copy ? copy.recipe : unlessDiskFails(() => this.plan(0).recipe);
    if (recipe === undefined) throw new UsageError(fault);
    const remedy = `. ${copy ? "Its copy is used" : "The other files are used"} in its place.`;
    this.damage.set(file, fault.endsWith(remedy) ? fault : fault + remedy);
    return copy ?? rebuildRecord(this.dir, recipe);
  }

  #readLeniently<T>(file: string, schema: z.ZodType<T>): T | undefined {
    try {
      return readRecord(file, schema);
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      this.damage.set(file, error.message);
      return undefined;
    }
  }
}

export function writeAttempt(dir: string, plan: string): void {
  makeFolder(dir);
  writeFileSync(join(dir, "plan.json"), plan);
  writeFileSync(join(dir, "owner.json"), recordText(thisProcess()));
}
