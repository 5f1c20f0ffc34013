import { advance } from "../../../src/supervisor/core.ts";
import type { Action, Ending, Observation } from "../../../src/supervisor/protocol.ts";
import { initialState, isUsersStop, type State } from "../../../src/supervisor/state.ts";
import { gatherEvidence, judge, NAN_MESSAGE } from "./callbacks.ts";
import type { Process } from "./clock.ts";
import type { Attempt } from "./folder.ts";
import type { World } from "./world.ts";

const TICK_SECONDS = 0.2;
/** While nothing happens, ticks are merged into one of up to this length, which is what makes the simulation quick. */
export const LONGEST_TICK_SECONDS = 120;
const TAKEOVER_SECONDS = 90;

/** The supervisor's process in one allocation. It stands for `src/supervisor/supervisor.ts`, around the real core. */
export class Supervisor implements Process {
  isAlive = true;
  frozenUntil = 0;
  attempt: Attempt;
  readonly startedAt: number;
  /** Whether TERM reached it before it had decided to exit. */
  sawTerm = false;
  #state: State;
  readonly #name: string;
  #lastTick: number;
  #nextTick = Number.POSITIVE_INFINITY;
  #lastNews: number;
  #hasNews = false;
  #eventsRead = 0;
  #hasReadNaN = false;
  #obeyed: unknown[] = [];

  /** The attempts from `firstAttempt` on are its job's own. */
  constructor(
    private readonly world: World,
    private readonly firstAttempt: number,
  ) {
    const { folder, clock, policy, supervisors } = world;
    this.#name = `supervisor ${supervisors.push(this)}`;
    this.#state = initialState(policy);
    this.startedAt = this.#lastTick = this.#lastNews = clock.now;
    this.attempt = folder.latest;
    this.attempt.supervisor ??= this;
  }

  /** Whether it has decided to exit. */
  get hasFinished(): boolean {
    return this.#state.phase === "done";
  }

  begin(): void {
    const { exit, isBegun, stop, number } = this.attempt;
    const earlier: Ending[] = [];
    for (const each of this.world.folder.attempts.slice(this.firstAttempt, number))
      if (each.exit) earlier.push(each.exit);
    const found = { begun: isBegun || exit !== undefined, exit, earlier, stop: stop ?? this.#earlierRequest() };
    this.#advance({ type: "found", ...found });
    this.#tickWithin(LONGEST_TICK_SECONDS);
  }

  /** Delivers an observation after a while. */
  tell(observation: Observation, seconds = this.world.random.lag()): void {
    if (Number.isFinite(seconds)) this.world.clock.after(seconds, () => this.observe(observation), this);
  }

  observe(observation: Observation): void {
    this.#lastNews = this.world.clock.now;
    this.#catchUp();
    this.#look();
    this.sawTerm ||= observation.type === "signal" && observation.signal === "term" && !this.hasFinished;
    this.#advance(observation);
    this.#planTick();
  }

  /** A file has changed, which the next tick will notice. */
  wake(): void {
    this.#hasNews = true;
    this.#lastNews = this.world.clock.now;
    this.#tickWithin(TICK_SECONDS);
  }

  freeze(seconds: number): void {
    this.#lastTick += seconds;
    this.frozenUntil = this.world.clock.now + seconds;
  }

  end(code: number): void {
    if (!this.isAlive) return;
    this.isAlive = false;
    this.world.log(this.#name, "ends with code", code);
    this.world.platform.release(this, code);
  }

  #advance(observation: Observation): void {
    const { state, actions } = advance(this.#state, observation);
    this.#state = state;
    if (observation.type !== "time") this.world.log(this.#name, "<-", observation);
    for (const action of actions) {
      this.world.log(this.#name, "->", action);
      this.#carryOut(action);
    }
  }

  /** The merged ticks. They may act on a deadline late, so like any tick they must know of a takeover first. */
  #catchUp(): void {
    this.#lookForSuccessor();
    const seconds = this.world.clock.now - this.#lastTick;
    if (seconds > 2 * TICK_SECONDS) this.#passTime(seconds - TICK_SECONDS);
  }

  #passTime(seconds: number): void {
    this.#lastTick += seconds;
    this.#advance({ type: "time", seconds });
  }

  #tick(): void {
    this.#nextTick = Number.POSITIVE_INFINITY;
    if (this.#hasNews) this.#catchUp();
    this.#hasNews = false;
    this.#look();
    this.#passTime(Math.max(0, this.world.clock.now - this.#lastTick));
    if (this.#state.phase === "running") this.#readEvents();
    this.#look();
    this.#planTick();
  }

  /** The core's deadlines serve only to tell which ticks can be merged. */
  #planTick(): void {
    const { killAt, killedAt, retryAt, clock, phase } = this.#state;
    const deadline = retryAt ?? (phase === "running" && killedAt === undefined ? killAt : undefined);
    const quiet = Math.min(15 + this.world.clock.now - this.#lastNews, LONGEST_TICK_SECONDS);
    this.#tickWithin(deadline === undefined ? quiet : Math.min(quiet, Math.max(TICK_SECONDS, deadline - clock)));
  }

  #tickWithin(seconds: number): void {
    const at = this.world.clock.now + seconds;
    if (at >= this.#nextTick) return;
    this.#nextTick = at;
    this.world.clock.after(seconds, () => this.#nextTick === at && this.#tick(), this);
  }

  #look(): void {
    const { phase, stop } = this.#state;
    this.#lookForSuccessor();
    this.#obey(this.#earlierRequest());
    this.#obey(this.attempt.stop);
    if (this.#hasReadNaN && phase === "running" && stop?.reason !== "callback") {
      this.#advance({ type: "callback-failed", message: NAN_MESSAGE });
    }
  }

  #lookForSuccessor(): void {
    const { phase, superseded } = this.#state;
    if (!superseded && phase !== "opening" && this.attempt !== this.world.folder.latest) {
      this.#advance({ type: "superseded" });
    }
  }

  #obey(request: Attempt["stop"]): void {
    if (!request || this.#obeyed.includes(request)) return;
    this.#obeyed.push(request);
    this.#advance({ type: "request", request });
  }

  #earlierRequest(): Attempt["stop"] {
    const { number } = this.attempt;
    const request = number > this.firstAttempt ? this.world.folder.attempts[number - 1].stop : undefined;
    return isUsersStop(request) ? request : undefined;
  }

  #readEvents(): void {
    const { folder } = this.world;
    const { events } = this.attempt;
    while (this.#eventsRead < events.length) {
      const event = events[this.#eventsRead++];
      this.#hasReadNaN ||= event.failsCheck === true;
      if (event.type === "checkpoint" && !this.#hasReadNaN) folder.judgedStep = event.step;
      this.#advance({ type: "event", event, attempt: "this" });
    }
  }

  #carryOut(action: Action): void {
    const { world, attempt } = this;
    const { platform, folder } = world;
    const ask = () => platform.scheduler?.ask(this, (view) => this.observe({ type: "asked", view }));
    if (action.type === "prepare") this.#prepare();
    else if (action.type === "start") platform.start(this);
    else if (action.type === "signal") this.#signal(action);
    else if (action.type === "note-stop") attempt.stop ??= folder.isWritable ? action.request : undefined;
    else if (action.type === "gather") {
      this.tell({ type: "gathered", evidence: gatherEvidence(world, attempt, this.#state.exit !== undefined) });
    } else if (action.type === "ask") ask();
    else if (action.type === "requeue") platform.scheduler?.requeue(this, action, ask);
    else if (action.type === "judge") {
      const [outcome, seconds] = judge(world, attempt, action.ending);
      this.tell({ type: "judged", outcome }, seconds);
    } else if (action.type === "record") this.#record(action);
    else if (action.type === "open") this.#open();
    else if (action.withdraw) platform.scheduler?.withdraw(this, () => this.end(action.code));
    else world.clock.after(0.05, () => this.end(action.code), this);
    if (action.type !== "signal") world.onTurningPoint();
  }

  #signal({ signal }: Extract<Action, { type: "signal" }>): void {
    const { workers } = this.attempt;
    if (signal === "kill" && workers?.isAlive && workers.stopping) workers.cutShortAt = this.world.clock.now;
    if (signal === "abandon") this.world.note("workers abandoned", this);
    this.world.platform.signal(this, signal);
  }

  #prepare(): void {
    const { folder, clock, random } = this.world;
    const fail = (message: string) => {
      this.world.note("could not start", this);
      this.tell({ type: "prepared", obstacle: { cause: "exited", message } });
    };
    if (!folder.isWritable) {
      fail(`the disk is ${folder.disk}`);
      return;
    }
    this.attempt.isBegun = this.attempt.hasReserve = true;
    if (this.world.program.flaw === "callback that never loads") return;
    const before = folder.attempts.slice(0, this.attempt.number);
    const deadline = clock.now + TAKEOVER_SECONDS;
    const awaitPredecessor = () => {
      // A supervisor's own attempts are not waited for, so that the core alone must keep those apart.
      const isThere = before.some(({ supervisor, workers }) => supervisor !== this && workers?.living.length);
      if (!isThere) this.tell({ type: "prepared" }, random.lag());
      else if (clock.now > deadline) fail("the attempt before is still running");
      else clock.after(5, awaitPredecessor, this);
    };
    awaitPredecessor();
  }

  #record({ ending, replace }: Extract<Action, { type: "record" }>): void {
    const { attempt, world } = this;
    const isKept = !replace && attempt.exit !== undefined;
    const fails = !isKept && !world.folder.canRecord(attempt);
    if (fails) world.note("record not written", this);
    else if (!isKept) [attempt.exit, attempt.recordedBy] = [ending, this];
    this.tell({ type: "recorded", failure: fails ? "the write failed" : undefined }, world.random.between(0, 0.1));
  }

  #open(): void {
    const { folder } = this.world;
    const isTaken = this.attempt !== folder.latest;
    if (isTaken || !folder.isWritable) {
      if (isTaken) this.#advance({ type: "superseded" });
      this.tell({ type: "opened", failure: isTaken ? "it exists" : `the disk is ${folder.disk}` }, 0);
      return;
    }
    this.attempt = folder.addAttempt(true);
    this.attempt.supervisor = this;
    [this.#eventsRead, this.#hasReadNaN, this.#obeyed] = [0, false, []];
    this.tell({ type: "opened" }, 0);
  }
}
