import { existsSync } from "node:fs";
import { type ExitRecord, markers, type StopRequest } from "../../schemas/run.ts";
import { unlessDiskFails } from "../base/disk-failure.ts";
import { messageOf } from "../base/errors.ts";
import { audienceOf } from "../runs/audience.ts";
import type { CallbackAccess } from "../runs/judging/callback-code.ts";
import type { Launch } from "../runs/launcher.ts";
import type { Heartbeat } from "../runs/store/heartbeat.ts";
import { AttemptFiles } from "./attempt-files.ts";
import { advance } from "./core.ts";
import type { JobControl, Obstacle } from "./job-control.ts";
import { AttemptJudge, failedOutcome } from "./judging.ts";
import type { Action, Ending, Observation, Policy } from "./protocol.ts";
import { Publisher, type PublisherHooks } from "./publisher.ts";
import { initialState, isUsersStop, type State } from "./state.ts";
import { shutOutPredecessors } from "./takeover.ts";

const TICK_MILLISECONDS = 200;
/** A longer gap between ticks means that this process was frozen, as its workers may have been. */
const LONGEST_TICK_SECONDS = 1;

export interface SupervisedJob extends PublisherHooks {
  launch: Launch;
  /** The attempt that the job was launched for. Those from there to `launch.attempt` were its own too. */
  firstAttempt: number;
  policy: Policy;
  control: JobControl;
  access: CallbackAccess;
  heartbeat: Heartbeat;
  /** Whether to keep `status.json` current, which helps only where runs are listed from this same folder. */
  storesStatus: boolean;
}

/**
 * Supervises one job. It turns files, timers and workers' exits into observations, and carries out the core's actions.
 */
export class Supervisor {
  /** Resolves with the job's exit code. */
  readonly done: Promise<number>;
  /**
   * Resolves after that, once everything has been sent to notifications and trackers, or the time for it has run out.
   */
  readonly published: Promise<void>;
  readonly #publisher: Publisher | undefined;
  #state: State;
  #launch: Launch;
  #files!: AttemptFiles;
  #judge!: AttemptJudge;
  #finish!: (code: number) => void;
  /** Why the attempt's files could not be read, which then is its outcome. */
  #unreadable: unknown;
  #lastTick = performance.now();
  readonly #timer = setInterval(() => this.#tick(), TICK_MILLISECONDS);

  constructor(private readonly job: SupervisedJob) {
    this.done = new Promise((resolve) => {
      this.#finish = resolve;
    });
    const audience = audienceOf(job.launch.run);
    this.#publisher = audience && new Publisher(job.launch, audience, { site: job.site, warn: job.warn });
    this.published = this.done.then(() => this.#publisher?.finish());
    this.#state = initialState(job.policy);
    this.#launch = job.launch;
    this.#adopt();
    const { run, attempt } = job.launch;
    const earlier = this.#ownAttempts().flatMap((each) => (each < attempt ? (run.exit(each) ?? []) : []));
    const [begun, exit] = [run.hasMarker(attempt, "begun"), run.exit(attempt)];
    const killedBy = begun && !exit ? job.control.scheduler?.explainKill(job.launch) : undefined;
    const stop = this.#requests().at(-1);
    this.observe({ type: "found", begun: begun || exit !== undefined, exit, earlier, stop, killedBy });
  }

  observe(observation: Observation): void {
    // Requests to stop are read before anything is decided. The observations listed here need no such look.
    if (!["event", "request", "superseded", "callback-failed", "found"].includes(observation.type)) this.#look();
    const { state, actions } = advance(this.#state, observation);
    this.#state = state;
    // With no timer to keep it alive, Node notices a callback whose promise nothing is left to settle.
    if (state.phase === "gathering" || state.phase === "judging") this.#timer.unref();
    else this.#timer.ref();
    const [judge, { attempt }] = [this.#judge, this.#launch];
    const isFirst = attempt === this.job.firstAttempt;
    this.#publisher?.onTurn(state, actions, {
      attempt,
      isFirst,
      failureOutput: (ending) => judge.failureOutput(ending),
    });
    for (const action of actions) void this.#carryOut(action).then((answer) => answer && this.observe(answer));
  }

  #tick(): void {
    const now = performance.now();
    const seconds = Math.min((now - this.#lastTick) / 1000, LONGEST_TICK_SECONDS);
    this.#lastTick = now;
    this.observe({ type: "time", seconds, reading: this.#judge.isReading });
    if (this.#state.phase !== "running") return;
    if (this.job.storesStatus) unlessDiskFails(() => this.#judge.storeProgress());
    this.#judge.catchUp();
  }

  #look(): void {
    const { run, attempt } = this.#launch;
    const { phase, superseded, stop } = this.#state;
    if (!superseded && phase !== "opening" && existsSync(run.attemptPath(attempt + 1)))
      this.observe({ type: "superseded" });
    for (const request of this.#requests()) this.observe({ type: "request", request });
    const message = phase === "running" && stop?.reason !== "callback" ? this.#judge.failedCallback : undefined;
    if (message !== undefined) this.observe({ type: "callback-failed", message });
  }

  /** A request may have been meant for the attempt that was the latest a moment ago. */
  #requests(): StopRequest[] {
    const { run, attempt } = this.#launch;
    const requests = this.#ownAttempts()
      .slice(-2)
      .map((each) => ({ each, request: run.stopRequest(each) }));
    return requests.flatMap(({ each, request }) =>
      request && (each === attempt || isUsersStop(request)) ? request : [],
    );
  }

  #ownAttempts(): number[] {
    const { firstAttempt } = this.job;
    return Array.from({ length: this.#launch.attempt - firstAttempt + 1 }, (_, index) => firstAttempt + index);
  }

  /** Never rejects: a failure is an answer too. */
  async #carryOut(action: Action): Promise<Observation | undefined> {
    const { control } = this.job;
    switch (action.type) {
      case "prepare":
        return { type: "prepared", obstacle: await this.#prepare().catch(couldNotStart) };
      case "start":
        return control
          .start(this.#launch, action.restarts, (news) => this.observe(news))
          .then(
            () => undefined,
            (error): Observation => {
              this.observe({ type: "worker-exited", exit: { code: 1, message: couldNotStart(error)?.message } });
              return { type: "workers-gone", allReported: true };
            },
          );
      case "signal":
        return void control.signal(action.signal);
      case "note-stop":
        return void this.#files.noteStop(action.request);
      case "gather":
        return this.#gather();
      case "requeue":
        await control.scheduler?.requeue(action);
        return { type: "asked", view: await control.scheduler?.ask() };
      case "ask":
        return { type: "asked", view: await control.scheduler?.ask() };
      case "judge":
        return this.#conclude(action.ending);
      case "record":
        return { type: "recorded", failure: await failureOf(() => this.#record(action.ending, action)) };
      case "open":
        return { type: "opened", failure: await failureOf(() => this.#openNext()) };
      case "finish":
        clearInterval(this.#timer);
        this.#leaveAttempt();
        if (action.withdraw) await control.scheduler?.withdraw();
        return void this.#finish(action.code);
    }
  }

  async #prepare(): Promise<Obstacle> {
    const { run, attempt } = this.#launch;
    this.#files.begin();
    await shutOutPredecessors(run, attempt);
    const obstacle = await this.job.control.prepare(this.#launch);
    const message = obstacle ? undefined : await this.#judge.loadCallbacks();
    return message ? { cause: "exited", message } : obstacle;
  }

  async #gather(): Promise<Observation> {
    try {
      const evidence = await this.#judge.gather(this.#state.exit);
      const handlesWarning = this.job.control.scheduler?.wasWarningNoticed(this.#launch);
      return { type: "gathered", evidence: { ...evidence, handlesWarning } };
    } catch (error) {
      this.#unreadable = error;
      return { type: "gathered", evidence: { startStep: 0 } };
    }
  }

  async #conclude(ending: Ending): Promise<Observation> {
    try {
      if (this.#unreadable) throw this.#unreadable;
      const outcome = await this.#judge.judge(ending);
      const remarks = unlessDiskFails(() => this.job.control.remarks()) ?? [];
      return { type: "judged", outcome: { ...outcome, warnings: [...outcome.warnings, ...remarks] } };
    } catch (error) {
      return { type: "judged", outcome: failedOutcome(error) };
    }
  }

  #record(ending: Ending, options: { replace: boolean }): void {
    const exit: ExitRecord = { ...ending, time: Date.now() / 1000 };
    this.#files.recordExit(exit, options);
    if (this.job.storesStatus && !exit.next && options.replace) unlessDiskFails(() => this.#judge.storeOutcome(exit));
  }

  #openNext(): void {
    const { run, attempt, plan } = this.#launch;
    const allowChanges = run.hasMarker(attempt, "allowChanges");
    try {
      run.addAttempt(attempt + 1, plan, { allowChanges, files: this.job.control.attemptFiles });
    } catch (error) {
      if (existsSync(run.attemptPath(attempt + 1))) this.observe({ type: "superseded" });
      throw error;
    }
    // The heartbeat of an attempt that ran in an earlier allocation is its own supervisor's, which may still live.
    if (!this.#state.inherited) this.#leaveAttempt();
    this.#launch = { run, attempt: attempt + 1, plan };
    this.#adopt();
  }

  #adopt(): void {
    const { run, attempt } = this.#launch;
    this.#files = new AttemptFiles(run, attempt);
    const judge = new AttemptJudge(this.#launch, this.#files, this.job.access, (observation) => {
      if (this.#judge === judge) this.observe(observation);
    });
    this.#judge = judge;
    this.#unreadable = undefined;
    if (!run.hasMarker(attempt, "begun")) this.job.heartbeat.add(run.attemptPath(attempt, markers.heartbeat));
  }

  #leaveAttempt(): void {
    const { run, attempt } = this.#launch;
    unlessDiskFails(() => this.#files.end());
    this.job.heartbeat.remove(run.attemptPath(attempt, markers.heartbeat));
  }
}

function couldNotStart(error: unknown): Obstacle {
  return { cause: "exited", message: `the workers could not be started: ${messageOf(error)}` };
}

async function failureOf(act: () => void): Promise<string | undefined> {
  try {
    act();
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}
