import { setTimeout as sleep } from "node:timers/promises";
import { markers, type Owner, type ProcessIdentity, type StopRequest } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { unlessDiskFails } from "../../src/base/disk-failure.ts";
import { messageOf } from "../../src/base/errors.ts";
import { thisProcess } from "../../src/base/process-identity.ts";
import type { CallbackAccess } from "../../src/runs/judging/callback-code.ts";
import { follow, isLive } from "../../src/runs/judging/follow.ts";
import type { Launch, Launcher } from "../../src/runs/launcher.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { Heartbeat } from "../../src/runs/store/heartbeat.ts";
import { policyFrom } from "../../src/supervisor/policy.ts";
import type { Observation } from "../../src/supervisor/protocol.ts";
import { Supervisor } from "../../src/supervisor/supervisor.ts";
import { LocalMeans } from "./means.ts";
import { Slots } from "./slots.ts";

/** The attempts of one launch, as plain data that can be handed to another process. */
export interface BatchRequest {
  launches: { dir: string; attempt: number; python: string; gpuCount: number; isConfined: boolean }[];
  gpus: string[];
  concurrentRuns: number;
  inPlace?: boolean;
  after: string[];
  /** The command whose end also ends these runs. */
  foreground?: ProcessIdentity;
}

interface Surroundings {
  dialog: Dialog;
  access: CallbackAccess;
  /** Reads the state of the runs that these wait for. */
  launcher: Launcher;
}

const PARENT_POLL_MILLISECONDS = 200;

/** Lets the runs of one launch wait for their parents and their turn, and gives each a supervisor. */
export class Batch {
  readonly done: Promise<void>;
  readonly #heartbeat = new Heartbeat();
  readonly #supervisors = new Set<Supervisor>();
  /** What concerns every run, also those that have yet to start. */
  readonly #announced: Observation[] = [];
  readonly #owner: Owner;

  constructor(
    private readonly request: BatchRequest,
    private readonly surroundings: Surroundings,
  ) {
    this.#owner = { ...thisProcess(), foreground: request.foreground };
    this.done = this.#superviseAll().finally(() => this.#heartbeat.stop());
  }

  stop(request: StopRequest): void {
    this.announce({ type: "request", request });
  }

  announce(observation: Observation): void {
    this.#announced.push(observation);
    for (const supervisor of this.#supervisors) supervisor.observe(observation);
  }

  async #superviseAll(): Promise<void> {
    const { launches, concurrentRuns, gpus } = this.request;
    const runs = launches.map(({ dir, attempt }) => ({ run: new RunFolder(dir), attempt }));
    for (const { run, attempt } of runs) this.#heartbeat.add(run.attemptPath(attempt, markers.heartbeat));
    const blocker = await this.#awaitParents(runs);
    const slots = new Slots(concurrentRuns, [...gpus]);
    const turns = launches.map(async ({ python, gpuCount, isConfined }, index) => {
      const slot = await slots.take(gpuCount);
      const { run, attempt } = runs[index] as Pick<Launch, "run" | "attempt">;
      const { inPlace } = this.request;
      const { dialog } = this.surroundings;
      const placement = { python, concurrentRuns, gpus: isConfined ? slot.gpus : undefined };
      const means = new LocalMeans({ ...placement, inPlace, owner: this.#owner, dialog, blocker });
      try {
        await this.#supervise({ run, attempt, plan: run.plan(attempt) }, means);
      } catch (error) {
        // One run whose folder cannot be read must not take the others with it.
        const message = `it could not be supervised: ${messageOf(error)}`;
        unlessDiskFails(() => run.setExit(attempt, { code: 1, time: Date.now() / 1000, cause: "lost", message }));
      } finally {
        means.close();
        slot.release();
      }
    });
    await Promise.all(turns);
  }

  async #supervise(launch: Launch, means: LocalMeans): Promise<void> {
    const supervisor = new Supervisor({
      launch,
      firstAttempt: launch.attempt,
      policy: policyFrom(launch.plan.launcher),
      means,
      access: this.surroundings.access,
      heartbeat: this.#heartbeat,
      storesStatus: true,
    });
    for (const observation of this.#announced) supervisor.observe(observation);
    this.#supervisors.add(supervisor);
    await supervisor.done;
    this.#supervisors.delete(supervisor);
  }

  /** Gives the reason not to start, if there is one. It also returns once nobody is left to wait. */
  async #awaitParents(runs: readonly Pick<Launch, "run" | "attempt">[]): Promise<string | undefined> {
    const parents = this.request.after.map((dir) => new RunFolder(dir));
    if (parents.length === 0) return undefined;
    const noteWaiting = (waiting: string | undefined): void => {
      for (const { run, attempt } of runs) unlessDiskFails(() => run.setOwner(attempt, { ...this.#owner, waiting }));
    };
    const { launcher, access } = this.surroundings;
    const over = new AbortController();
    const isAbandoned = (): boolean =>
      this.#announced.length > 0 || runs.every(({ run, attempt }) => run.stopRequest(attempt));
    noteWaiting(`waiting for ${parents.length > 1 ? "the runs" : "the run"} that it comes after`);
    try {
      // A parent whose state is unknown may only be out of sight, so it is asked about again.
      for (; !isAbandoned(); await sleep(PARENT_POLL_MILLISECONDS)) {
        let blocker: string | undefined;
        const statuses = await follow(parents, launcher, {
          library: access.library,
          trust: access.trust,
          signal: over.signal,
          onStatus(_, { id, state }) {
            const hasFailed = !isLive(state) && state !== "succeeded" && state !== "unknown";
            if (hasFailed) blocker = `${id}, which it was to run after, ended as ${state}`;
            if (hasFailed || isAbandoned()) over.abort();
          },
        });
        if (blocker !== undefined || statuses.every(({ state }) => state === "succeeded")) return blocker;
      }
      return "cancelled before it started";
    } catch (error) {
      return `the run that it was to run after could not be followed: ${messageOf(error)}`;
    } finally {
      noteWaiting(undefined);
    }
  }
}
