import { type Outcome, STOPPED_EXIT_CODE, type StopRequest } from "../../schemas/run.ts";
import { explainEnding, isWorkDone } from "./ending.ts";
import { badNodes, count, decideNext } from "./next-attempt.ts";
import type { Action, Ending, Observation, SchedulerView, WorkerExit, WorkerSignal } from "./protocol.ts";
import { isUsersStop, nextAttemptState, type Phase, type State } from "./state.ts";
import { findStall, isTraining, noteEvent } from "./watchdog.ts";

/** The longest that each thing is waited for, in seconds. */
export const PATIENCE = {
  /** Between TERM and KILL, once a rank has failed or the launcher has gone. */
  abort: 0.5,
  stackDump: 1,
  /** Workers that outlast KILL this long are on a node that no longer answers. */
  killedWorkers: 60,
  callbacks: 600,
  /** For the callbacks, once a person has said not to wait. */
  hurriedCallbacks: 5,
  /** For the scheduler: where the run's future depends on it, where only its cause does, and after TERM. */
  requeue: 600,
  cause: 60,
  terminated: 3,
  betweenTries: 1,
};
const MOST_TRIES = 3;

/** The supervisor's whole logic. It reads no clock and no file, so a simulator can drive it through any fault. */
export function advance(state: State, observation: Observation): { state: State; actions: Action[] } {
  const turn = new Turn({ ...state });
  if (state.phase !== "done") turn.observe(observation);
  return turn;
}

/** The answer to one observation. It changes only its own copy of the state. */
class Turn {
  readonly actions: Action[] = [];

  constructor(public state: State) {}

  observe(observation: Observation): void {
    const { state } = this;
    const { phase } = state;
    switch (observation.type) {
      case "time":
        state.clock += observation.seconds;
        if (phase === "running") this.#watchWorkers(observation.reading ? 0 : observation.seconds);
        else this.#watchPhase();
        break;
      case "event": {
        const wasTraining = isTraining(state.watchdog.stage);
        state.watchdog = noteEvent(state.watchdog, observation.event, observation.attempt);
        // A warning that came before the program had its handler was ignored.
        if (state.warned && !wasTraining && isTraining(state.watchdog.stage) && !state.stop) this.#signal("warn");
        break;
      }
      case "callback-failed":
        this.#stop({ reason: "callback", message: observation.message, force: true });
        break;
      case "request":
        this.#stop(observation.request);
        break;
      case "signal":
        this.#onSignal(observation.signal);
        break;
      case "orphaned":
        state.orphaned = true;
        this.#abort();
        break;
      case "superseded":
        state.superseded = true;
        this.#killAfter(0);
        break;
      case "worker-exited":
        if (phase === "running") this.#onWorkerExit(observation.exit);
        break;
      default:
        this.#onAnswer(observation);
    }
  }

  /** An answer that comes after its phase has been given up on is ignored. */
  #onAnswer(answer: Observation): void {
    const { state } = this;
    const { phase } = state;
    if (answer.type === "found" && phase === "finding") this.#onFound(answer);
    else if (answer.type === "prepared" && phase === "preparing") this.#onPrepared(answer.obstacle);
    else if (answer.type === "workers-gone" && phase === "running") this.#onWorkersGone(answer);
    else if (answer.type === "gathered" && phase === "gathering") {
      state.evidence = answer.evidence;
      const message = answer.evidence.failedCallback;
      if (message) this.#stop({ reason: "callback", message, force: true });
      const needsCause = state.policy.scheduler && !state.inherited && !isWorkDone(state);
      if (needsCause) this.#enter("asking", { type: "ask" });
      else this.#judge();
    } else if (answer.type === "asked" && phase === "asking") this.#onCause(answer.view);
    else if (answer.type === "asked" && phase === "requeueing") this.#onRequeueAnswer(answer.view);
    else if (answer.type === "judged" && phase === "judging") this.#onJudged(answer.outcome);
    else if (answer.type === "recorded" && phase === "recording") {
      if (answer.failure !== undefined && ++state.tries < MOST_TRIES) this.#retryLater();
      else this.#goOn();
    } else if (answer.type === "opened" && phase === "opening") {
      if (answer.failure === undefined) this.#prepare(nextAttemptState(state));
      else if (state.superseded) this.#finish();
      else this.#giveUp(`, and the next attempt could not be made: ${answer.failure}`);
    }
  }

  #onFound({ begun, exit, earlier, stop }: Extract<Observation, { type: "found" }>): void {
    const { state } = this;
    Object.assign(state, { earlier, stop, inherited: begun, ending: exit });
    if (exit) this.#goOn();
    else if (!begun) this.#prepare(state);
    else this.#gather({ cause: "lost", message: "the job was killed, or its node failed" });
  }

  #prepare(state: State): void {
    this.state = state;
    if (state.stop) this.#onPrepared(undefined);
    else this.#enter("preparing", { type: "prepare" });
  }

  #onPrepared(obstacle: State["obstacle"]): void {
    const { state } = this;
    if (obstacle || state.stop || state.terminated || state.orphaned || state.superseded) {
      this.#gather(obstacle ?? { cause: "lost", message: "the job was told to end before its workers started" });
    } else {
      state.startedAt = state.clock;
      this.#enter("running", { type: "start", restarts: count(state, "restart") });
    }
  }

  #stop(request: StopRequest): void {
    const { state } = this;
    const before = state.stop;
    // A failed callback is the cause whatever came before or after it, and a person's request outranks a stall.
    const rank = (stop?: StopRequest): number =>
      stop ? { stalled: 1, interrupted: 2, cancelled: 3, callback: 4 }[stop.reason] : 0;
    const force = request.force || (before?.force ?? false);
    if (before && rank(request) <= rank(before) && force === before.force) return;
    state.stop = { ...(before && rank(request) <= rank(before) ? before : request), force };
    if (state.phase !== "running") return;

    if (!isUsersStop(request)) this.actions.push({ type: "note-stop", request });
    if (request.reason === "stalled") {
      this.#signal("dump");
      this.#killAfter(PATIENCE.stackDump);
    } else if (force) {
      // No TERM first: a run that failed a callback must not save over its last good checkpoint.
      this.#killAfter(0);
    } else if (!before) {
      this.#signal("stop");
      this.#killAfter(state.policy.graceSeconds);
    }
  }

  /** No deadline is set here, since the scheduler that sends these signals has its own. */
  #onSignal(signal: "warning" | "term"): void {
    const { state } = this;
    if (signal === "warning") this.#signal("warn");
    else if (!state.terminated) this.#signal("stop");
    state[signal === "warning" ? "warned" : "terminated"] = true;
  }

  #onWorkerExit(exit: WorkerExit): void {
    const { state } = this;
    if (exit.code === 0 || (state.exit && state.exit.code !== STOPPED_EXIT_CODE)) return;
    state.exit = exit;
    if (exit.code === STOPPED_EXIT_CODE) this.#killAfter(state.policy.graceSeconds);
    else this.#abort();
  }

  /** Only each worker's own report proves that it ended well: srun can exit 0 when a node is taken away. */
  #onWorkersGone({ allReported, code, message }: Extract<Observation, { type: "workers-gone" }>): void {
    const { state } = this;
    const isExplained = allReported || (state.exit && state.exit.code !== STOPPED_EXIT_CODE);
    if (!isExplained && code) state.exit = { code, message };
    this.#gather(isExplained || code ? undefined : { cause: "lost", message: "some workers vanished without a word" });
  }

  #abort(): void {
    if (this.state.killedAt === undefined) this.#signal("terminate");
    this.#killAfter(PATIENCE.abort);
  }

  #killAfter(seconds: number): void {
    const { state } = this;
    if (state.phase !== "running" || state.killedAt !== undefined) return;
    state.killAt = Math.min(state.killAt ?? Number.POSITIVE_INFINITY, state.clock + seconds);
    if (state.killAt > state.clock) return;
    state.killedAt = state.clock;
    this.#signal("kill");
  }

  #watchWorkers(silentSeconds: number): void {
    const { state } = this;
    state.watchdog = { ...state.watchdog, silentSeconds: state.watchdog.silentSeconds + silentSeconds };
    if (state.killedAt !== undefined && state.clock - state.killedAt >= PATIENCE.killedWorkers) {
      this.#signal("abandon");
      this.#gather({ cause: "lost", message: "some workers could not be ended, so their node may have failed" });
    } else if (state.killAt !== undefined) {
      this.#killAfter(Number.POSITIVE_INFINITY);
    } else if (!state.terminated) {
      const stalls = state.earlier.filter(({ stop }) => stop?.reason === "stalled").length;
      const stall = findStall(state.watchdog, state.policy, stalls);
      if (stall) this.#stop(stall);
    }
  }

  /** Nothing that follows the workers' end may hold the allocation for ever. */
  #watchPhase(): void {
    const { state } = this;
    const { phase, stop } = state;
    if (phase === "gathering" || phase === "judging") {
      const isHurried = state.orphaned || (isUsersStop(stop) && stop?.force);
      const limit = isHurried ? PATIENCE.hurriedCallbacks : PATIENCE.callbacks;
      if (state.clock - state.phaseBegan < limit) return;
      state.ending = explainEnding(state);
      const message = `a callback had not returned ${limit} s after the workers ended`;
      this.#onJudged({ state: isUsersStop(stop) ? "cancelled" : "failed", message, checks: [], warnings: [] });
    } else if (state.retryAt !== undefined && state.clock >= state.retryAt) {
      state.retryAt = undefined;
      this.actions.push(phase === "recording" ? this.#recordAction() : { type: "ask" });
    }
  }

  #gather(obstacle: State["obstacle"]): void {
    Object.assign(this.state, { obstacle, endedAt: this.state.clock });
    this.#enter("gathering", { type: "gather" });
  }

  #onCause(view: SchedulerView | undefined): void {
    const { state } = this;
    state.view = view;
    const patience = state.terminated || state.stop ? PATIENCE.terminated : PATIENCE.cause;
    if (!view && state.clock - state.phaseBegan < patience) this.#retryLater();
    else this.#judge();
  }

  #judge(): void {
    this.state.ending = explainEnding(this.state);
    this.#enter("judging", { type: "judge", ending: this.state.ending });
  }

  #onJudged(judged: Outcome): void {
    const { state } = this;
    const ending = state.ending as Ending;
    const { next, refusal = "" } = state.evidence ? decideNext(state, ending) : {};
    const isDiskToBlame = judged.state === "failed" && state.evidence?.diskFull && !/space|full/.test(judged.message);
    const advice = isDiskToBlame ? ". The disk that holds the run is full: free some space, then resume it" : "";
    const outcome = { ...judged, message: judged.message + refusal + advice };
    const message = ending.cause === "exited" ? ending.message : outcome.message;
    this.#record({ ...ending, message, next, outcome, succeeded: outcome.state === "succeeded" });
  }

  #record(ending: Ending): void {
    this.state.ending = ending;
    this.#enter("recording", this.#recordAction());
  }

  #recordAction(): Action {
    return { type: "record", ending: this.state.ending as Ending, replace: !this.state.superseded };
  }

  /** What follows the exit record, also if that could not be written. */
  #goOn(): void {
    const { state } = this;
    const { next, succeeded } = state.ending as Ending;
    const { scheduler } = state.policy;
    if (state.superseded) this.#finish();
    else if (next && isUsersStop(state.stop)) this.#cancel();
    else if (next && (next === "restart" || state.inherited || !scheduler)) this.#enter("opening", { type: "open" });
    // The scheduler cancels the dependents of a job that it has timed out, even if the work was done by then.
    else if (next || (scheduler && succeeded && state.terminated)) this.#enter("requeueing", { type: "ask" });
    else this.#finish();
  }

  /** Only the scheduler's own account shows whether a requeue worked, since the requeue kills the command that asks. */
  #onRequeueAnswer(view: SchedulerView | undefined): void {
    const { state } = this;
    const ending = state.ending as Ending;
    state.view = view ?? state.view;
    const revive = view?.interruption === "timeout";
    if (state.superseded) this.#finish();
    else if (ending.next && (isUsersStop(state.stop) || view?.interruption === "cancelled")) this.#cancel();
    else if (!view && state.clock - state.phaseBegan < PATIENCE.requeue) this.#retryLater();
    else if (!view) this.#giveUp(", and the scheduler did not answer the request to requeue it");
    else if (view.requeued || (ending.succeeded && !(revive && view.hasDependents))) this.#finish();
    else if (state.tries++ < MOST_TRIES) {
      this.actions.push({ type: "requeue", revive, exclude: badNodes([...state.earlier, ending]) });
    } else if (view.running || revive) this.#giveUp(", and the scheduler would not requeue it");
    // The scheduler is ending the job for a reason that only its later account will tell.
    else this.#finish();
  }

  #cancel(): void {
    const ending = this.state.ending as Ending;
    const message = "cancelled before its next attempt";
    const outcome = { checks: [], warnings: [], ...ending.outcome, state: "cancelled" as const, message };
    this.#record({ ...ending, cause: "cancelled", message, next: undefined, outcome });
  }

  /** Takes back a record's promise of another attempt. */
  #giveUp(reason: string): void {
    const ending = this.state.ending as Ending;
    if (!ending.next) {
      this.#finish();
      return;
    }
    const message = (ending.outcome?.message ?? ending.message ?? "the attempt ended") + reason;
    const outcome = { checks: [], warnings: [], ...ending.outcome, state: "failed" as const, message };
    this.#record({ ...ending, ...(ending.cause !== "exited" && { message }), next: undefined, outcome });
  }

  #finish(): void {
    const { ending, view, superseded } = this.state;
    const withdraw = Boolean(view?.requeued) && !ending?.next && !ending?.succeeded && !superseded;
    this.#enter("done", { type: "finish", code: ending?.succeeded ? 0 : ending?.code || 1, withdraw });
  }

  #signal(signal: WorkerSignal): void {
    if (this.state.phase === "running") this.actions.push({ type: "signal", signal });
  }

  #retryLater(): void {
    this.state.retryAt = this.state.clock + PATIENCE.betweenTries;
  }

  #enter(phase: Phase, action: Action): void {
    Object.assign(this.state, { phase, phaseBegan: this.state.clock, retryAt: undefined, tries: 0 });
    this.actions.push(action);
  }
}
