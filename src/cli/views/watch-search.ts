import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { State, Status, StopRequest } from "../../../schemas/run.ts";
import type { Progress } from "../../../schemas/search.ts";
import { readEvidence } from "../../api/evidence.ts";
import { waitForRuns } from "../../api/follow.ts";
import { endedAsPlanned } from "../../api/success.ts";
import { messageOf } from "../../base/errors.ts";
import { counted } from "../../base/wording.ts";
import { metricOf } from "../../runs/compare/metrics.ts";
import { isLive } from "../../runs/judging/follow.ts";
import { countStates } from "../../runs/status-wording.ts";
import { joinedId } from "../../runs/store/create.ts";
import { lookAtSearch, type SearchSession, type SearchStatus, searchStatus, stopSearch } from "../../search/session.ts";
import { escapeLine } from "./printable.ts";
import { evidenceText, paint, statusJson, sweepText } from "./status-view.ts";
import { dialog, print } from "./terminal.ts";
import { printWarnings } from "./warnings.ts";
import { SIGNAL_EXIT_CODES, type WatchFlags } from "./watch.ts";

export function printSearch({ search }: SearchSession, status: SearchStatus, { json }: WatchFlags): void {
  const { view, trials, statuses } = status;
  const { trials: total, metric, seed, grid } = search.record;
  const { refused } = view.progress;
  const state = stateOf(status);
  if (json) {
    const about = { trials: total, seed, refused, dir: search.dir };
    print(
      statusJson(trials, statuses, { state, message: view.message, warnings: view.warnings, metric, search: about }),
    );
    return;
  }
  const unscored = statuses.filter((one) => endedAsPlanned(one) && !Number.isFinite(metricOf(one, metric.name))).length;
  const present = new Set(trials.runs.map(({ record }) => record.sweep?.index));
  const removed = view.progress.trials.filter(({ outcome }, index) => outcome && !present.has(index)).length;
  const counts = [
    `${view.progress.trials.length} of ${counted(total, grid ? "point" : "trial")}`,
    ...(statuses.length > 0 ? [countStates(statuses)] : []),
    ...(unscored > 0 ? [`${unscored} finished with no finite ${metric.name}`] : []),
    ...(removed > 0 ? [`${removed} removed and not ranked`] : []),
    ...(refused.length > 0 ? [`and ${counted(refused.length, "point")} that the recipe refused`] : []),
  ];
  const headline = `${nameOf({ search })} ${paint(state)}${view.message && `: ${escapeLine(view.message)}`}`;
  print(sweepText(trials, statuses, `${headline}\n  ${counts.join(", ")}${grid ? "" : `. Its seed is ${seed}.`}`));
  printWarnings([view.warnings ?? []], { json });
}

/** Trials outlive a driver that was killed, and take a while to save when it has stopped them. */
function stateOf({ view, statuses }: SearchStatus): State {
  return statuses.some(({ state }) => isLive(state)) ? "running" : view.state;
}

function nameOf({ search }: Pick<SearchSession, "search">): string {
  return `${search.record.grid ? "sweep" : "search"} ${search.id}`;
}

/** Follows a search whose driver has just been started, unless it is detached. */
export async function watchStartedSearch(session: SearchSession, flags: WatchFlags, before?: Progress): Promise<void> {
  const { search, launcher } = session;
  if (!flags.detach) {
    dialog.notice(`${nameOf(session)}: ${counted(search.record.trials, "run")}`);
    return watchSearch(session, flags, { isOwn: !launcher.needsConnection, before });
  }
  if (flags.json) printSearch(session, await searchStatus(session), flags);
  else print(search.id);
  dialog.notice(`Started. Follow it with: recipe status ${search.id} --follow`);
}

/** Follows a search to its end, shows its trials, and sets the exit code. One that `isOwn` ends with this command. */
export async function watchSearch(
  session: SearchSession,
  flags: WatchFlags,
  { isOwn = false, before }: { isOwn?: boolean; before?: Progress } = {},
): Promise<void> {
  const { id } = session.search;
  const leave = new AbortController();
  const interrupts = handleInterrupts(session, isOwn, leave);
  let status: SearchStatus | undefined;
  try {
    // A look may be waiting for a lost link to come back, and Ctrl-C must not wait for that.
    const left = once(leave.signal, "abort").then(() => undefined);
    status = await Promise.race([followToEnd(session, before, leave.signal), left]);
  } finally {
    interrupts.dispose();
    dialog.progress(undefined);
  }
  process.exitCode = interrupts.exitCode() ?? Number(status?.view.state !== "succeeded");
  if (!status) {
    dialog.notice(
      `It is still running. Come back with: recipe status ${id} --follow\nEnd it with: recipe cancel ${id}`,
    );
    return;
  }
  printSearch(session, status, flags);
  const failed = status.statuses.findIndex(({ state }) => state === "failed");
  const run = status.trials.runs[failed];
  const evidence = run && (await readEvidence(run, session.launcher, status.statuses[failed] as Status));
  if (evidence) dialog.notice(`The first failure, ${run.id}:\n${evidenceText(evidence)}`);
  const { trials } = status.view.progress;
  const hasMore = trials.length < session.search.record.trials || trials.some(({ outcome }) => !outcome);
  const { name } = session.search.record.metric;
  const finished = status.statuses.filter(endedAsPlanned);
  if (finished.length > 0 && !finished.some(({ metrics }) => name in metrics)) {
    dialog.notice("A search keeps its metric, so start a new one with another --metric.");
  } else if (hasMore && status.view.state !== "succeeded") dialog.notice(`Continue it with: recipe resume ${id}`);
}

async function followToEnd(
  session: SearchSession,
  before: Progress | undefined,
  signal: AbortSignal,
): Promise<SearchStatus | undefined> {
  const { search, launcher } = session;
  const told = new Set(before ? newsIn(search.id, before) : []);
  for (; !signal.aborted; await sleep(2 * launcher.pollMilliseconds, undefined, { signal }).catch(() => undefined)) {
    const { state, progress } = await lookAtSearch(session);
    for (const line of newsIn(search.id, progress).filter((each) => !told.has(each))) {
      told.add(line);
      dialog.notice(line);
    }
    dialog.progress(`${progress.trials.filter(({ outcome }) => outcome).length} of ${search.record.trials} have ended`);
    if (state === "running") continue;
    const { trials, statuses } = await searchStatus(session);
    if (statuses.some((status) => isLive(status.state))) await waitForRuns(trials, {}, signal);
    return searchStatus(session);
  }
  return undefined;
}

/** A rule may refuse hundreds of points, and the first few say why. */
const SHOWN_REFUSALS = 3;

function newsIn(id: string, { trials, refused }: Progress): string[] {
  const ended = trials.flatMap(({ varied, outcome, message = "" }, index) =>
    outcome ? `${joinedId({ id, index })}  ${varied.join(" ")}  ${outcome}: ${message.split("\n")[0]}` : [],
  );
  const skipped = refused
    .slice(0, SHOWN_REFUSALS)
    .map(({ varied, message }) => `skipped ${varied.join(" ")}: ${message.replace(/\s*\n\s*/g, " ")}`);
  return [...skipped, ...ended].map(escapeLine);
}

/** Our own search is asked to stop, and killed at the second Ctrl-C. Any other is left running. */
function handleInterrupts(
  session: SearchSession,
  isOwn: boolean,
  leave: AbortController,
): { exitCode(): number | undefined; dispose(): void } {
  let exitCode: number | undefined;
  const stop = async (request: StopRequest): Promise<void> => {
    await stopSearch(session, request);
    const { trials, statuses } = await searchStatus(session);
    const going = trials.runs.filter((_, index) => isLive((statuses[index] as Status).state));
    if (request.force) await session.launcher.stop(going, request);
  };
  const onSignal = (signal: keyof typeof SIGNAL_EXIT_CODES): void => {
    const again = exitCode !== undefined;
    if (again && signal !== "SIGINT") return;
    exitCode = SIGNAL_EXIT_CODES[signal];
    if (!isOwn) {
      leave.abort();
      return;
    }
    dialog.notice(again ? "Killing the workers." : "Asking the workers to save and stop. Ctrl-C again kills them.");
    stop({ reason: "interrupted", message: "", force: again }).catch((error) =>
      dialog.notice(`warning: the workers could not be told to stop: ${messageOf(error)}`),
    );
  };
  for (const signal of Object.keys(SIGNAL_EXIT_CODES)) process.on(signal, onSignal);
  return {
    exitCode: () => exitCode,
    dispose() {
      for (const signal of Object.keys(SIGNAL_EXIT_CODES)) process.off(signal, onSignal);
    },
  };
}
