import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { EventOf, RunEvent } from "../../../schemas/events.ts";
import type { State, Status } from "../../../schemas/run.ts";
import type { JobState, JobWatcher } from "../launcher.ts";
import type { RunFolder } from "../store/folder.ts";
import type { CallbackAccess } from "./callback-code.ts";
import { reviveCallbacks } from "./callback-code.ts";
import { Monitor } from "./monitor.ts";

export interface Watcher {
  onEvent?(run: RunFolder, event: RunEvent, attempt: number): void;
  /** After every poll, for each run that has not been reported as ended. */
  onStatus?(run: RunFolder, status: Status, error: EventOf<"error"> | undefined): void | Promise<void>;
  /** Before that, for a running job that has no supervisor, with the callback that has failed if one has. */
  onUnguarded?(run: RunFolder, status: Status, failedCallback: string | undefined): Promise<void>;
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

/** Reports on runs until all have ended. It never changes what a job does. */
export async function follow(
  runs: readonly RunFolder[],
  launcher: JobWatcher,
  options: FollowOptions,
): Promise<Status[]> {
  const poller = new StatusPoller(runs, launcher, options);
  for (;;) {
    const statuses = await poller.poll();
    if (!statuses.some(({ state }) => isLive(state))) return statuses;
    await sleep(launcher.pollMilliseconds, undefined, { signal: options.signal }).catch(() => undefined);
    if (options.signal?.aborted) return statuses;
  }
}

/** The true status of runs, now. */
export async function fetchStatuses(
  runs: readonly RunFolder[],
  launcher: JobWatcher,
  options: FollowOptions,
): Promise<Status[]> {
  const known: (Status | undefined)[] = [];
  for (const run of runs) {
    const status = options.replay ? undefined : finalStatus(run);
    known.push(status && (await withoutUntrusted(run, status, options)));
  }
  const open = runs.filter((_, index) => !known[index]);
  const fresh = (open.length > 0 ? await new StatusPoller(open, launcher, options).poll() : []).values();
  return known.map((status) => status ?? (fresh.next().value as Status));
}

/** The stored status of a run that has ended, unless its events have changed since. */
function finalStatus(run: RunFolder): Status | undefined {
  const status = run.storedStatus();
  if (!status || isLive(status.state) || status.state === "unknown") return undefined;
  const size = statSync(run.eventsFile(status.attempt), { throwIfNoEntry: false })?.size ?? 0;
  return size === status.events_bytes ? status : undefined;
}

/** Shows the stored verdict of an untrusted callback as skipped. The run's stored state is kept. */
async function withoutUntrusted(run: RunFolder, status: Status, access: CallbackAccess): Promise<Status> {
  const revived = await reviveCallbacks(run, run.plan(status.attempt), access);
  const checks = status.checks.map((check) => {
    const callback = revived.find(({ name }) => name === check.name);
    if (!callback || !("unavailable" in callback)) return check;
    return { name: check.name, result: "skipped" as const, message: callback.unavailable };
  });
  return { ...status, checks, warnings: [...new Set([...status.warnings, ...run.damage.values()])] };
}

const STORE_MILLISECONDS = 1000;

interface Watched {
  run: RunFolder;
  monitor?: Monitor;
  status?: Status;
  storedAt: number;
}

/** Works out the status of runs again and again, and reads each of their events only once. */
export class StatusPoller {
  readonly #watched: Watched[];

  constructor(
    runs: readonly RunFolder[],
    private readonly launcher: JobWatcher,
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

    // Callbacks may have effects, so they are left to the supervisor wherever there is one.
    const judges = Boolean(options.replay || job.unguarded);
    let monitor = watched.monitor ?? new Monitor(run, judges ? options : undefined);
    const isGrowing = job.phase === "running";
    await monitor.advance({ isGrowing, onEvent: options.onEvent?.bind(options, run) });
    // A restart may have added an attempt since the launcher was polled, and someone may have deleted one.
    const exit =
      job.phase === "ended" && monitor.attempt >= run.latestAttempt()
        ? (job.exit ?? run.exit(monitor.attempt))
        : undefined;

    let status: Status;
    if (!exit || exit.next) {
      status = monitor.liveStatus(job.phase === "ended" ? "running" : job.phase, job.detail ?? "");
    } else if (exit.outcome && !options.replay) {
      status = monitor.recordedStatus(exit, exit.outcome);
    } else {
      if (!judges) monitor = await new Monitor(run, options).advance();
      const judged = await monitor.judge(exit, () => launcher.home(run));
      // If an untrusted callback was skipped, the failure that was stored earlier stands.
      const earlier = monitor.complete ? undefined : (exit.outcome ?? finalStatus(run));
      status = earlier?.state === "failed" ? { ...judged, state: earlier.state, message: earlier.message } : judged;
    }
    const due = status.state !== before?.state || Date.now() - watched.storedAt > STORE_MILLISECONDS;
    if (due && !options.replay && monitor.complete) {
      run.storeStatus(status);
      watched.storedAt = Date.now();
    }
    if (exit?.outcome && !options.replay) status = await withoutUntrusted(run, status, options);
    watched.status = status;
    watched.monitor = status.state === "running" || status.attempt > 0 ? monitor : undefined;

    if (job.unguarded && status.state === "running") await options.onUnguarded?.(run, status, monitor.failedCallback);
    await options.onStatus?.(run, status, monitor.error);
  }
}
