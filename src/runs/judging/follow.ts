import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { EventOf, RunEvent } from "../../../schemas/events.ts";
import type { State, Status } from "../../../schemas/run.ts";
import type { JobState, Launcher } from "../launcher.ts";
import type { RunFolder } from "../store/folder.ts";
import type { CallbackAccess } from "./callback-code.ts";
import { reviveCallbacks } from "./callback-code.ts";
import { Monitor } from "./monitor.ts";

export interface Watcher {
  onEvent?(run: RunFolder, event: RunEvent, attempt: number): void;
  /** After every poll, for each run that has not been reported as ended. */
  onStatus?(run: RunFolder, status: Status, error: EventOf<"error"> | undefined): void | Promise<void>;
}

export interface FollowOptions extends CallbackAccess, Watcher {
  /** Ends the following, and leaves the jobs alone. */
  signal?: AbortSignal;
  /** Judge ended runs afresh, and leave their stored status as it is. */
  replay?: boolean;
}

export function isLive(state: State): boolean {
  return state === "pending" || state === "running";
}

/** Judges runs until all have ended, and ends those that a callback fails or that stall. */
export async function follow(
  runs: readonly RunFolder[],
  launcher: Launcher,
  options: FollowOptions,
): Promise<Status[]> {
  const survey = new Survey(runs, launcher, options);
  for (;;) {
    const statuses = await survey.poll();
    if (!statuses.some(({ state }) => isLive(state))) return statuses;
    await sleep(launcher.pollMilliseconds, undefined, { signal: options.signal }).catch(() => undefined);
    if (options.signal?.aborted) return statuses;
  }
}

/** The true status of runs, now. */
export async function fetchStatuses(
  runs: readonly RunFolder[],
  launcher: Launcher,
  options: FollowOptions,
): Promise<Status[]> {
  const known: (Status | undefined)[] = [];
  for (const run of runs) known.push(options.replay ? undefined : await settledStatus(run, options));
  const open = runs.filter((_, index) => !known[index]);
  const fresh = (open.length > 0 ? await new Survey(open, launcher, options).poll() : []).values();
  return known.map((status) => status ?? (fresh.next().value as Status));
}

/** The stored status of a run that has ended, unless its events have changed since. */
function finalStatus(run: RunFolder): Status | undefined {
  const status = run.storedStatus();
  if (!status || isLive(status.state) || status.state === "unknown") return undefined;
  const size = statSync(run.eventsFile(status.attempt), { throwIfNoEntry: false })?.size ?? 0;
  return size === status.events_bytes ? status : undefined;
}

/** A stored verdict of code that we may not run is shown as skipped, but the state that it led to stands. */
async function settledStatus(run: RunFolder, access: CallbackAccess): Promise<Status | undefined> {
  const status = finalStatus(run);
  if (!status) return undefined;
  const revived = await reviveCallbacks(run, run.plan(status.attempt), access);
  const checks = status.checks.map((check) => {
    const callback = revived.find(({ name }) => name === check.name);
    if (!callback || !("unavailable" in callback)) return check;
    return { name: check.name, result: "skipped" as const, message: callback.unavailable };
  });
  return { ...status, checks };
}

const STORE_MILLISECONDS = 1000;

interface Watched {
  run: RunFolder;
  monitor?: Monitor;
  status?: Status;
  storedAt: number;
}

class Survey {
  readonly #watched: Watched[];

  constructor(
    runs: readonly RunFolder[],
    private readonly launcher: Launcher,
    private readonly options: FollowOptions,
  ) {
    this.#watched = runs.map((run) => ({ run, storedAt: 0 }));
  }

  async poll(): Promise<Status[]> {
    const live = this.#watched.filter(({ status }) => !status || isLive(status.state));
    const jobs = await this.launcher.poll(live.map(({ run }) => run));
    for (const [index, watched] of live.entries()) await this.#update(watched, jobs[index] as JobState);
    return this.#watched.map(({ status }) => status as Status);
  }

  async #update(watched: Watched, job: JobState): Promise<void> {
    const { run, status: before } = watched;
    const { launcher, options } = this;
    if (job.phase === "pending" && before?.state === "pending" && before.message === (job.detail ?? "")) return;

    const monitor = watched.monitor ?? new Monitor(run, options);
    await monitor.advance(options.onEvent && ((event, attempt) => options.onEvent?.(run, event, attempt)));
    const judged = await monitor.status(job, () => launcher.home(run));
    // What a callback that we may not run has decided before still stands.
    const earlier = monitor.complete ? undefined : finalStatus(run);
    const status = earlier?.state === "failed" ? { ...judged, state: earlier.state, message: earlier.message } : judged;
    watched.status = status;
    watched.monitor = status.state === "running" || status.attempt > 0 ? monitor : undefined;

    const request = status.state === "running" ? monitor.reasonToStop() : undefined;
    if (request && !run.stopRequest(status.attempt)) await launcher.stop([run], request);
    const due = status.state !== before?.state || Date.now() - watched.storedAt > STORE_MILLISECONDS;
    if (due && !options.replay && monitor.complete) {
      run.storeStatus(status);
      watched.storedAt = Date.now();
    }
    await options.onStatus?.(run, status, monitor.error);
  }
}
