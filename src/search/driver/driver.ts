import { setTimeout as sleep } from "node:timers/promises";
import type { Plan } from "../../../schemas/plan.ts";
import type { Status, StopRequest } from "../../../schemas/run.ts";
import type { DriverRequest, SearchEnd, SearchRecord, Trial } from "../../../schemas/search.ts";
import { whyUnscored } from "../../api/ranking.ts";
import { endedAsPlanned } from "../../api/success.ts";
import { isRecipeError, type RecipeError } from "../../base/errors.ts";
import { metricOf } from "../../runs/compare/metrics.ts";
import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import { formatMetric } from "../../runs/status-wording.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { Curve, rungsOf } from "./curve.ts";
import { finalEnd, interruptionOf, Streaks } from "./endings.ts";
import type { Study } from "./study.ts";
import type { Trials } from "./trials.ts";
import { endOnRequest } from "./turns.ts";

/** A trial that has a run, and of which Optuna has yet to hear the end. */
interface Open {
  index: number;
  trial: Trial;
  run: RunFolder;
  curve: Curve;
  /** After which kind of interruption the trial is resumed. Each driver resumes a trial only once. */
  outlives: "any" | "accident" | "none";
  /** The trial's state is unknown. It is still polled, but the search does not wait for it. */
  isUnknown?: boolean;
}

/** A scheduler may be out of reach for a while, so a launch on a cluster is tried again after each of these pauses. */
const LAUNCH_PAUSE_SECONDS = [2, 8, 30, 60, 200];

/** Chooses, starts, compares and prunes the trials of one search. Each step is committed, so it can be killed anywhere. */
export class Driver {
  readonly #open = new Set<Open>();
  /** Trials that wait for room to start or go on, with the status of those that have a run. */
  readonly #waiting: { index: number; status?: Status }[] = [];
  readonly #streaks = new Streaks();
  #failedLaunches = 0;
  #pausedUntil = 0;

  constructor(
    private readonly record: SearchRecord,
    private readonly study: Study,
    private readonly trials: Trials,
    private readonly request: DriverRequest,
    /** Why this driver should end now: a request to pass on to the trials, or another driver that takes them over. */
    private readonly interruption: () => StopRequest | "superseded" | undefined,
  ) {}

  async run(): Promise<SearchEnd> {
    const { launcher } = this.trials.context;
    await this.#takeOver();
    for (;;) {
      const interruption = this.interruption();
      if (interruption) return this.#leave(interruption);
      const obstacle = this.record.grid ? undefined : this.#streaks.obstacle(this.study.progress);
      const isPaused = performance.now() < this.#pausedUntil;
      const going = [...this.#open].filter(({ isUnknown }) => !isUnknown).length;
      if (going < this.record.max_parallel && !obstacle && !isPaused && (await this.#startOne())) continue;
      if (going === 0 && !isPaused) return finalEnd(this.record, this.study.progress, obstacle);
      if (!(await this.#watch())) await sleep(launcher.pollMilliseconds);
    }
  }

  /** Finds out what became of the trials that an earlier driver left. */
  async #takeOver(): Promise<void> {
    const { launcher, workspace } = this.trials.context;
    const { trials } = this.study.progress;
    // The user may have resumed one of them from another machine.
    if (trials.length > 0) await launcher.discover?.(workspace, this.record.template.id);
    for (const [index, trial] of trials.entries()) {
      const run = this.trials.runAt(index);
      if (trial.outcome === "failed" && this.request.retry_failed && RunFolder.isAt(run.dir)) {
        const status = await this.#statusOf(run);
        if (status.state !== "failed") continue;
        Object.assign(trial, { outcome: undefined, message: undefined, is_retried: true });
        this.#waiting.push({ index, status });
        continue;
      }
      if (trial.outcome) continue;
      if (!RunFolder.isAt(run.dir)) {
        this.#waiting.push({ index });
        continue;
      }
      const status = await this.#statusOf(run);
      const isUndisturbed = isLive(status.state) && !run.stopRequest(status.attempt);
      const open = this.#follow(index, isUndisturbed ? "accident" : "any");
      if (status.state === "unknown" && this.request.force) this.#setAside(open, status);
      else if (!isLive(status.state)) await this.#conclude(open, status);
    }
  }

  /** False if there is nothing more to start. */
  async #startOne(): Promise<boolean> {
    const { study, record } = this;
    const next = this.#waiting.shift();
    if (next) {
      await this.#start(next);
      return true;
    }
    if (study.progress.trials.length >= record.trials || study.size === record.grid?.length) return false;
    const { number, varied } = await study.ask();
    const index = study.progress.trials.length;
    let plan: Plan;
    try {
      plan = this.trials.plan(index, varied);
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      await this.#refuse({ number, varied }, error.message);
      return true;
    }
    study.progress.trials.push({ number, varied, rungs: 0 });
    study.commit();
    await this.#start({ index }, plan);
    return true;
  }

  async #start({ index, status }: { index: number; status?: Status }, plan?: Plan): Promise<void> {
    const { study, trials } = this;
    const [trial, run] = [study.progress.trials[index] as Trial, trials.runAt(index)];
    try {
      if (status) await trials.resume(run, status);
      else await trials.launch(index, trial.varied, plan ?? trials.plan(index, trial.varied));
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      // If the pre-flight still accepts another point, this one is at fault, as when it would not fit the GPUs.
      const isUnmade = !RunFolder.isAt(run.dir) && trial === study.progress.trials.at(-1);
      if (!isUnmade || !(await trials.isSampleAccepted())) return this.#tryLater(index, error);
      study.progress.trials.pop();
      return this.#refuse(trial, error.message);
    }
    this.#failedLaunches = 0;
    this.#streaks.noteLaunch();
    this.#follow(index, status ? "none" : "accident");
    study.progress.launches++;
    study.commit();
  }

  async #tryLater(index: number, error: RecipeError): Promise<void> {
    const { launcher, dialog } = this.trials.context;
    const pause = LAUNCH_PAUSE_SECONDS[this.#failedLaunches++];
    if (pause === undefined || error.exitCode === 2 || !launcher.needsConnection) throw error;
    dialog.notice(`A launch failed, and is tried again in ${pause} s: ${error.message}`);
    this.#pausedUntil = performance.now() + pause * 1000;
    const run = this.trials.runAt(index);
    if (RunFolder.isAt(run.dir)) this.#follow(index, "accident");
    else this.#waiting.unshift({ index });
  }

  async #refuse({ number, varied }: Pick<Trial, "number" | "varied">, message: string): Promise<void> {
    await this.study.tell(number, { outcome: "refused", message });
    this.study.progress.refused.push({ varied, message });
    this.study.commit();
    this.#streaks.noteRefusal(message);
  }

  #follow(index: number, outlives: Open["outlives"]): Open {
    const [trial, run] = [this.study.progress.trials[index] as Trial, this.trials.runAt(index)];
    const open = { index, trial, run, curve: new Curve(run, this.record.metric.name), outlives };
    this.#open.add(open);
    return open;
  }

  /** Looks at every open trial once. True if one has ended. */
  async #watch(): Promise<boolean> {
    const all = [...this.#open];
    const jobs = await this.trials.context.launcher.poll(all.map(({ run }) => run));
    for (const [at, open] of all.entries()) {
      const phase = jobs[at]?.phase;
      open.isUnknown = phase === "unknown";
      if (phase === "ended") await this.#conclude(open, await this.#statusOf(open.run));
      if (phase !== "running") continue;
      await this.#compare(open, { isGrowing: true });
      const { run, trial } = open;
      if (trial.behind && !run.stopRequest(run.latestAttempt())) {
        await this.trials.context.launcher.stop([run], { reason: "pruned", message: trial.behind, force: false });
      }
    }
    return this.#open.size < all.length;
  }

  /** Reports the trial's value at each rung that it has reached, until Optuna finds it behind. */
  async #compare({ trial, curve }: Open, reading: { isGrowing: boolean }, finalStep?: number): Promise<void> {
    const { study, record } = this;
    if (!record.prune || trial.behind || trial.is_retried) return;
    curve.advance(reading);
    study.progress.horizon ??= curve.length || finalStep || undefined;
    const rungs = rungsOf(study.progress.horizon ?? 0);
    for (const rung of rungs.slice(trial.rungs)) {
      const point = curve.from(rung);
      if (!point || trial.behind) return;
      const isBehind = await study.isBehind(trial.number, rung, point.value, rungs[0] as number);
      trial.rungs++;
      if (isBehind && point.step < (curve.length ?? study.progress.horizon ?? 0)) {
        trial.behind = `its ${record.metric.name} of ${formatMetric(point.value)} at step ${point.step} was behind the others`;
      }
      study.commit();
    }
  }

  async #conclude(open: Open, status: Status): Promise<void> {
    const { trial, run, outlives } = open;
    open.isUnknown = status.state === "unknown";
    if (isLive(status.state) || open.isUnknown) return;
    const isWhole = endedAsPlanned(status);
    await this.#compare(open, { isGrowing: false }, isWhole ? status.step : undefined);
    const cause = interruptionOf(run, status);
    if (cause && (outlives === "any" || outlives === cause)) return this.#setAside(open, status);
    this.#open.delete(open);
    // Someone has stopped this one trial. It stays open for the next resume.
    if (cause === "request") return;

    const { name } = this.record.metric;
    const value = metricOf(status, name);
    const hasValue = isWhole && Number.isFinite(value);
    trial.outcome = hasValue ? "succeeded" : status.state === "pruned" ? "pruned" : "failed";
    trial.value = hasValue ? value : undefined;
    trial.message = hasValue
      ? `${name} ${formatMetric(value)}`
      : isWhole
        ? whyUnscored(name, [status])
        : status.message;
    // One that ended before it could be stopped still counts as behind, or timing would change the points that follow.
    const told = hasValue && !trial.behind ? value : undefined;
    if (!trial.is_retried) await this.study.tell(trial.number, { run: run.id, outcome: trial.outcome }, told);
    this.study.commit();
    this.#streaks.noteOutcome(trial, { lacksMetric: isWhole && !(name in status.metrics) });
  }

  #setAside(open: Open, status: Status): void {
    this.#open.delete(open);
    this.#waiting.push({ index: open.index, status });
  }

  async #statusOf(run: RunFolder): Promise<Status> {
    const { launcher, access } = this.trials.context;
    return (await fetchStatuses([run], launcher, access))[0] as Status;
  }

  async #leave(request: StopRequest | "superseded"): Promise<SearchEnd> {
    if (request === "superseded") return { state: "stopped", message: "a resume has taken over" };
    const runs = [...this.#open].filter(({ isUnknown }) => !isUnknown).map(({ run }) => run);
    const going = runs.filter((run) => run.stopRequest(run.latestAttempt())?.reason !== "pruned");
    if (going.length > 0) await this.trials.context.launcher.stop(going, request);
    return endOnRequest(request);
  }
}
