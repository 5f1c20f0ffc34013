import { once } from "node:events";
import type { Status } from "../../../schemas/run.ts";
import { readEvidence } from "../../api/evidence.ts";
import { waitForRuns } from "../../api/follow.ts";
import type { RunSession } from "../../api/session.ts";
import { needsNothingMore } from "../../api/success.ts";
import { messageOf } from "../../base/errors.ts";
import { fetchStatuses, isLive, type Watcher } from "../../runs/judging/follow.ts";
import { countStates } from "../../runs/status-wording.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { LogRelay } from "./log-relay.ts";
import { RunProgress } from "./run-progress.ts";
import { evidenceText, statusJson, statusText } from "./status-view.ts";
import { dialog, print } from "./terminal.ts";

export interface WatchFlags {
  json?: boolean;
  detach?: boolean;
}

/** Follows runs that have just been started, unless they are detached. */
export async function watchLaunched(started: RunSession, flags: WatchFlags): Promise<void> {
  const { runs, sweep, launcher, access } = started;
  const id = sweep ?? runs[0]?.id;
  if (!flags.detach) {
    dialog.notice(sweep === undefined ? `run ${id}` : `sweep ${id}: ${runs.length} runs`);
    return watch(started, flags);
  }
  print(flags.json ? statusJson(started, await fetchStatuses(runs, launcher, { ...access, replay: true })) : `${id}`);
  dialog.notice(`Started. Follow it with: recipe status ${id} --follow`);
}

/** Follows runs to their end, shows the verdict, and sets the exit code. */
export async function watch(session: RunSession, { json }: WatchFlags): Promise<void> {
  const { runs, sweep, launcher } = session;
  const leave = new AbortController();
  const interrupts = handleInterrupts(session, leave);
  const first = runs[0] as RunFolder;
  const attempt = first.latestAttempt();
  const logs = sweep === undefined ? new LogRelay(first, launcher, attempt) : undefined;
  const watcher = logs ? watchRun(attempt, logs) : watchSweep();
  let statuses: Status[];
  try {
    const following = waitForRuns(session, watcher, leave.signal);
    // A poll may be waiting for a lost link to come back, and Ctrl-C must not wait for that.
    statuses = await Promise.race([following, once(leave.signal, "abort").then(() => [])]);
    if (!leave.signal.aborted) await logs?.finish(interrupts.signal);
  } finally {
    logs?.close();
    interrupts.dispose();
    dialog.progress(undefined);
  }

  const id = sweep ?? runs[0]?.id;
  if (statuses.length === 0 || statuses.some(({ state }) => isLive(state))) {
    dialog.notice(
      `It is still running. Come back with: recipe status ${id} --follow\nEnd it with: recipe cancel ${id}`,
    );
  } else {
    print(json ? statusJson(session, statuses) : statusText(session, statuses));
    const failed = statuses.findIndex(({ state }) => state === "failed");
    const run = runs[failed];
    const evidence = run && (await readEvidence(run, launcher, statuses[failed] as Status));
    if (evidence)
      dialog.notice((sweep === undefined ? "" : `The first failure, ${run.id}:\n`) + evidenceText(evidence));
    if (statuses.some(({ state }) => state === "stopped")) dialog.notice(`Continue it with: recipe resume ${id}`);
  }
  // A chain of commands must not go on from a run that was cut short.
  process.exitCode = interrupts.exitCode() ?? (statuses.every(needsNothingMore) ? 0 : 1);
}

function watchRun(first: number, logs: LogRelay): Watcher {
  const progress = new RunProgress();
  let attempt = first;
  return {
    onEvent(_, event, from) {
      if (from >= first) progress.onEvent(event);
    },
    async onStatus(_, status) {
      if (status.state !== "pending") await logs.advance(status.attempt, !isLive(status.state));
      if (status.attempt > attempt) dialog.notice(`restarted as attempt ${status.attempt}`);
      attempt = status.attempt;
      progress.onStatus(status);
    },
  };
}

function watchSweep(): Watcher {
  const statuses = new Map<RunFolder, Status>();
  return {
    onStatus(run, status) {
      const changed = statuses.get(run)?.state !== status.state;
      statuses.set(run, status);
      if (!changed) return;
      const varied = run.record.sweep?.varied.join(" ");
      if (!isLive(status.state)) dialog.notice(`${run.id}  ${varied}  ${status.state}: ${status.message}`);
      dialog.progress(countStates(statuses.values()));
    },
  };
}

export const SIGNAL_EXIT_CODES = { SIGINT: 130, SIGTERM: 143, SIGHUP: 129 };

/** Our own workers are asked to stop, and killed at the second Ctrl-C. Jobs that live without us are left running. */
function handleInterrupts(
  { runs, launcher }: RunSession,
  leave: AbortController,
): { signal: AbortSignal; exitCode(): number | undefined; dispose(): void } {
  const interrupted = new AbortController();
  let exitCode: number | undefined;
  let killed = false;
  const onSignal = (signal: keyof typeof SIGNAL_EXIT_CODES): void => {
    const again = exitCode !== undefined && signal === "SIGINT";
    if (exitCode !== undefined && !again) return;
    exitCode = SIGNAL_EXIT_CODES[signal];
    interrupted.abort();
    // With the workers killed, a third Ctrl-C leaves a callback that hangs.
    if (launcher.supervising && !killed) {
      killed = again;
      dialog.notice(again ? "Killing the workers." : "Asking the workers to save and stop. Ctrl-C again kills them.");
      launcher
        .stop(runs, { reason: "interrupted", message: "", force: again })
        .catch((error) => dialog.notice(`warning: the workers could not be told to stop: ${messageOf(error)}`));
    } else if (again) {
      process.exit(exitCode);
    } else {
      leave.abort();
    }
  };
  for (const signal of Object.keys(SIGNAL_EXIT_CODES)) process.on(signal, onSignal);
  return {
    signal: interrupted.signal,
    exitCode: () => exitCode,
    dispose() {
      for (const signal of Object.keys(SIGNAL_EXIT_CODES)) process.off(signal, onSignal);
    },
  };
}
