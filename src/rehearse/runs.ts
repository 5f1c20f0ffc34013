import { existsSync, readdirSync, rmdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { openLauncher } from "../../launchers/registry.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { Status } from "../../schemas/run.ts";
import { cancelRuns } from "../api/cancel.ts";
import { readEvidence } from "../api/evidence.ts";
import { waitForRuns } from "../api/follow.ts";
import { type Placement, startRuns } from "../api/launch.ts";
import { resumeRuns } from "../api/resume.ts";
import { type RunSession, type Session, withLauncher } from "../api/session.ts";
import { silentDialog } from "../base/dialog.ts";
import { unlessDiskFails } from "../base/disk-failure.ts";
import { messageOf } from "../base/errors.ts";
import type { Snapshot } from "../runs/code/snapshot.ts";
import { storeDir } from "../runs/code/store.ts";
import { snapshotFor } from "../runs/launch.ts";
import { removalOfRun, unusedLocalSnapshots } from "../runs/store/clean.ts";
import { RunFolder } from "../runs/store/folder.ts";
import { readAttempts } from "./attempts.ts";
import type { Ended } from "./verdict.ts";

export interface RunSettings extends Pick<Placement, "on" | "skipPreflight"> {
  /** Ends the rehearsal. The method that was waiting throws the signal's reason. */
  signal: AbortSignal;
}

/** A rehearsal's runs, which go one after another. Each works in its own copy of one snapshot. */
export class RehearsalRuns {
  readonly #dirs: string[] = [];
  readonly #hadRunsDir: boolean;

  private constructor(
    private readonly session: Session,
    private readonly snapshot: Snapshot,
    private readonly settings: RunSettings,
  ) {
    this.#hadRunsDir = existsSync(session.workspace.runsDir);
  }

  static async open(session: Session, plan: Plan, settings: RunSettings): Promise<RehearsalRuns> {
    const launcher = await openLauncher(settings.on, session);
    const snapshot = await snapshotFor({ ...session, launcher }, [plan], launcher.canRunInPlace).finally(() =>
      launcher.close(),
    );
    // Without a recipe to compile again, a resume keeps the rehearsal's plan.
    return new RehearsalRuns(session, { ...snapshot, record: { ...snapshot.record, source: null } }, settings);
  }

  /** Opened afresh, since a resume changes a run's record. */
  get all(): RunFolder[] {
    return this.#dirs.filter((dir) => RunFolder.isAt(dir)).map((dir) => new RunFolder(dir));
  }

  /** Starts a new run, and waits for its end. */
  async start(plan: Plan): Promise<Ended> {
    const { on, skipPreflight, signal } = this.settings;
    signal.throwIfAborted();
    const started = await startRuns(
      this.session,
      {
        plans: [plan],
        snapshot: { ...this.snapshot, discard: undefined },
        onCreated: (runs) => this.#dirs.push(...runs.map(({ dir }) => dir)),
      },
      { on, skipPreflight },
    );
    return this.#wait(started).finally(() => started.launcher.close());
  }

  /** Resumes the latest run as `recipe resume` would, and waits for its end. */
  resume(): Promise<Ended> {
    const { skipPreflight, signal } = this.settings;
    signal.throwIfAborted();
    return withLauncher(this.session, { runs: this.all.slice(-1) }, async (open) => {
      await resumeRuns(open, [], { skipPreflight });
      return this.#wait(open);
    });
  }

  /** Ends whatever still runs, and removes all but the runs to keep. */
  async close(keep: readonly RunFolder[]): Promise<void> {
    for (const run of this.all.filter(({ dir }) => !keep.some((kept) => kept.dir === dir))) {
      await this.#remove(run).catch((error) =>
        this.session.dialog.notice(
          `warning: ${run.id} could not be removed: ${messageOf(error)}\nRun \`recipe cancel --force ${run.id}\`, and then \`recipe clean ${run.id}\`.`,
        ),
      );
    }
    this.snapshot.discard?.();
    if (this.#dirs.length > 0 && this.all.length === 0) await this.#removeTraces();
  }

  async #wait(open: RunSession): Promise<Ended> {
    const { runs, launcher, dialog } = open;
    const { signal } = this.settings;
    const onStatus = (_: RunFolder, { state, step, message }: Status): void =>
      dialog.progress(state === "running" ? `step ${step}` : `${state}: ${message}`);
    const [status] = (await waitForRuns(open, { onStatus }, signal).finally(() => dialog.progress(undefined))) as [
      Status,
    ];
    // Closing a launcher waits for the jobs that it supervises.
    if (signal.aborted) await launcher.stop(runs, { reason: "cancelled", message: "", force: true });
    signal.throwIfAborted();
    const run = runs[0] as RunFolder;
    const attempts = readAttempts(run);
    const evidence = attempts.at(-1)?.killedFor ? undefined : await readEvidence(run, launcher, status);
    return { attempts, status, evidence };
  }

  #remove(run: RunFolder): Promise<void> {
    return withLauncher(this.session, { runs: [run] }, async (open) => {
      const [{ attempt }] = (await cancelRuns({ ...open, dialog: silentDialog }, { force: true })) as [Status];
      await (await removalOfRun(run, attempt, open.launcher)).carryOut();
    });
  }

  /** The stored snapshot, and the folders that were made for these runs alone. */
  async #removeTraces(): Promise<void> {
    const { workspace } = this.session;
    const unused = await unusedLocalSnapshots(workspace, new Set()).catch(() => undefined);
    const own = unused?.snapshots.find(({ path }) => basename(path) === `${this.snapshot.record.code_hash}.tar`);
    if (own) rmSync(own.path, { force: true });
    // Each of these fails, as it should, if the folder holds anything else.
    for (const dir of [dirname(this.#dirs[0] as string), storeDir(workspace.runsDir)])
      unlessDiskFails(() => rmdirSync(dir));
    if (this.#hadRunsDir) return;
    const left = readdirSync(workspace.runsDir, { withFileTypes: true });
    if (left.some((entry) => !entry.isFile() || !entry.name.startsWith("."))) return;
    for (const { name } of left) rmSync(join(workspace.runsDir, name));
    unlessDiskFails(() => rmdirSync(workspace.runsDir));
  }
}
