import { statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { RUN_FORMAT, type RunRecord, type Status } from "../../../../schemas/run.ts";
import { bareStatus } from "../../../api/list.ts";
import { unlessDiskFails } from "../../../base/disk-failure.ts";
import { messageOf } from "../../../base/errors.ts";
import { isLive } from "../../../runs/judging/follow.ts";
import { RunFolder } from "../../../runs/store/folder.ts";
import { BACKUP_FILE } from "../../../runs/store/record-names.ts";
import { checkContained } from "./containment.ts";
import { gpuHours } from "./usage.ts";

/** A damaged folder is tried again this often. */
const MENDING_MILLISECONDS = 10_000;
const STALE_MILLISECONDS = 15_000;

const modified = (path: string): number | undefined =>
  unlessDiskFails(() => statSync(path, { throwIfNoEntry: false })?.mtimeMs);

/** What the view remembers of a run. Its folder is read again only when that has changed. */
export class KnownRun {
  run!: RunFolder;
  status!: Status;
  /** Why the folder cannot be read. Nothing more is taken from such a folder. */
  damage: string | undefined;
  /** When `status` was last known to be true, in milliseconds since 1970. */
  heardAt = 0;
  #version: string | undefined;
  #damagedAt = 0;
  #overrides: readonly string[] | undefined;
  #gpuHours: { status: Status; value: number | undefined } | undefined;

  /** `name` is its id, unless it is a copy of another run. */
  constructor(
    readonly name: string,
    readonly dir: string,
  ) {
    this.refresh();
  }

  /** Whether its status has to be asked of its launcher. */
  get isOpen(): boolean {
    return !this.damage && (isLive(this.status.state) || this.status.state === "unknown");
  }

  /** Whether the run may have moved on since its status was last polled. */
  get isStale(): boolean {
    return isLive(this.status.state) && Date.now() - this.heardAt > STALE_MILLISECONDS;
  }

  refresh(): void {
    const version = this.#currentVersion();
    if (version === this.#version && !(this.damage && Date.now() - this.#damagedAt > MENDING_MILLISECONDS)) return;
    [this.#version, this.damage] = [version, undefined];
    try {
      checkContained(this.dir, ["run.json", BACKUP_FILE, "status.json"]);
      const run = new RunFolder(this.dir);
      const { created } = run.record;
      this.run = run;
      this.status = run.storedStatus() ?? bareStatus(run, "pending", "its state has not been asked for yet");
      this.heardAt = modified(run.path("status.json")) ?? created * 1000;
    } catch (error) {
      this.run = new RunFolder(this.dir, standIn(this.name, this.dir));
      this.status = bareStatus(this.run, "unknown", "");
      this.markDamaged(error);
    }
  }

  /** Takes a status from the run's launcher. */
  hear(status: Status): void {
    [this.status, this.heardAt, this.#version] = [status, Date.now(), this.#currentVersion()];
  }

  /** The way to read more than the record and the status. A failure marks the run as damaged, and gives undefined. */
  read<T>(use: (run: RunFolder) => T): T | undefined {
    if (this.damage) return undefined;
    try {
      checkContained(this.dir, ["plan.json", "attempts"]);
      return use(this.run);
    } catch (error) {
      this.markDamaged(error);
      return undefined;
    }
  }

  markDamaged(error: unknown): void {
    [this.damage, this.#damagedAt] = [messageOf(error), Date.now()];
    if (isLive(this.status.state)) this.status = { ...this.status, state: "unknown" };
  }

  /** The recipe with a sweep's swept values, or with all the overrides of a single run. */
  label(): string {
    const { recipe, sweep } = this.run.record;
    this.#overrides ??= sweep?.varied ?? this.read((run) => run.plan(0).overrides);
    return [recipe, ...(this.#overrides ?? [])].join(" ");
  }

  gpuHours(): number | undefined {
    const { status } = this;
    if (this.#gpuHours?.status !== status)
      this.#gpuHours = { status, value: this.read((run) => gpuHours(run, status)) };
    return this.#gpuHours.value;
  }

  /** A resume adds an attempt before any status says so. */
  #currentVersion(): string {
    return `${modified(join(this.dir, "status.json"))} ${modified(join(this.dir, "attempts"))}`;
  }
}

/** Enough of a record to list a run whose own cannot be read. */
function standIn(id: string, dir: string): RunRecord {
  const code = { commit: null, dirty: false, code_hash: "", partial: false, source: null };
  const origin = { recipe: basename(dirname(dir)), project: "", created: (modified(dir) ?? 0) / 1000, sweep: null };
  return { format: RUN_FORMAT, id, launcher: { kind: "", place: "unknown" }, ...origin, ...code };
}
