import { type Audience, UNDELIVERED_FILE } from "../../schemas/audience.ts";
import { Notifier } from "../audience/notify/notifier.ts";
import { Outbox } from "../audience/notify/outbox.ts";
import type { RunNews } from "../audience/notify/wording.ts";
import { masked, type Site } from "../audience/site.ts";
import { Feed } from "../audience/trackers/feed.ts";
import { messageOf } from "../base/errors.ts";
import { secretsOf } from "../plan/late-values.ts";
import { audienceSecrets } from "../runs/audience.ts";
import type { FailureOutput } from "../runs/evidence.ts";
import type { Launch } from "../runs/launcher.ts";
import type { Action, Ending } from "./protocol.ts";
import type { State } from "./state.ts";
import { isUnusuallySilent } from "./watchdog.ts";

/** How long after a job's end its notifications and trackers may still take. A cluster's nodes are held that long. */
const PATIENCE_SECONDS = 30;
/** If a job that has succeeded stayed until its time limit, Slurm would cancel the jobs that wait for it. */
const PATIENCE_NEAR_LIMIT_SECONDS = 3;

/** What the launcher supplies for notifications and trackers. */
export interface PublisherHooks {
  site(): Site;
  warn(message: string): void;
}

/** The attempt that is being supervised. */
interface CurrentAttempt {
  attempt: number;
  isFirst: boolean;
  failureOutput(ending: Ending): Promise<FailureOutput | undefined>;
}

/** Sends a run's notifications and feeds its trackers. The supervisor never waits for it, and never sees its errors. */
export class Publisher {
  readonly #giveUp = new AbortController();
  readonly #outbox: Outbox;
  readonly #notifier: Notifier;
  readonly #mask: (text: string) => string;
  #feeds: Feed[] | undefined;
  #telling: Promise<void> = Promise.resolve();
  #wasSilent = false;
  #patienceSeconds = PATIENCE_SECONDS;

  constructor(
    private readonly launch: Launch,
    private readonly audience: Audience,
    private readonly hooks: PublisherHooks,
  ) {
    const { run, plan } = launch;
    const secrets = [...secretsOf(plan), ...audienceSecrets(audience)];
    const undelivered = run.path(UNDELIVERED_FILE);
    this.#mask = (text) => masked(text, secrets, hooks.site().env);
    this.#outbox = new Outbox(audience.notify, {
      ...hooks,
      mask: this.#mask,
      undelivered,
      signal: this.#giveUp.signal,
    });
    this.#notifier = new Notifier(run, audience, this.#outbox);
  }

  /** Called after every step of the core, before that step's actions are carried out. */
  onTurn(state: State, actions: readonly Action[], current: CurrentAttempt): void {
    const { watchdog, phase } = state;
    const { attempt } = current;
    const tell = (event: RunNews["event"], cause?: string, ending?: Ending): void =>
      this.#inTurn(() => {
        const step = watchdog.step || (ending?.step ?? 0);
        return this.#notifier.tell({ event, attempt, step, cause }, ending && (() => current.failureOutput(ending)));
      });

    if (watchdog.stage === "training") for (const feed of this.#feeds ?? []) feed.hasStepped = true;
    const isSilent = phase === "running" && !state.stop && isUnusuallySilent(watchdog);
    if (isSilent && !this.#wasSilent) {
      const usual = `Its longest pause before was ${Number(watchdog.longestPause.toPrecision(2))} s.`;
      tell("stalled", `Nothing has been reported for ${Math.round(watchdog.silentSeconds)} s. ${usual}`);
    }
    this.#wasSilent = isSilent;

    for (const action of actions) {
      if (action.type === "start") {
        this.#inTurn(() => void this.#openFeeds());
        if (current.isFirst) tell("started");
      } else if (action.type === "note-stop" && action.request.reason === "stalled") {
        tell("stalled", action.request.message);
      } else if (action.type === "record" && action.ending.next) {
        tell("requeued", causeOf(action.ending), action.ending);
      } else if (action.type === "finish") {
        const ending = state.superseded ? undefined : state.ending;
        if (ending?.succeeded && state.warned) this.#patienceSeconds = PATIENCE_NEAR_LIMIT_SECONDS;
        if (ending && !ending.next) {
          const event = ending.outcome?.state ?? "failed";
          tell(event, causeOf(ending), event === "failed" ? ending : undefined);
          this.#inTurn(() => this.#notifier.sumUp());
        }
        this.#inTurn(() => this.#endFeeds(ending));
      }
    }
  }

  /** Once the job has finished: resolves when all has been sent, or has been given up on. */
  async finish(): Promise<void> {
    const timer = setTimeout(() => this.#giveUp.abort(), this.#patienceSeconds * 1000);
    await this.#telling;
    await Promise.all([this.#outbox.drain(), ...(this.#feeds ?? []).map(({ done }) => done)]);
    clearTimeout(timer);
  }

  #inTurn(act: () => void | Promise<void>): void {
    this.#telling = this.#telling
      .then(act)
      .catch((error) => this.hooks.warn(`a notification or a tracker was left out: ${this.#mask(messageOf(error))}`));
  }

  #openFeeds(): Feed[] {
    const options = { ...this.hooks, mask: this.#mask, signal: this.#giveUp.signal };
    this.#feeds ??= this.audience.trackers.map((tracker) => new Feed(this.launch.run, tracker, options));
    return this.#feeds;
  }

  #endFeeds(ending: Ending | undefined): void {
    const standing = ending && {
      state: ending.next ? ("pending" as const) : (ending.outcome?.state ?? "failed"),
      message: this.#mask(causeOf(ending)),
      time: this.launch.run.exit(this.launch.run.latestAttempt())?.time,
    };
    // A run that was cancelled as it waited for its first attempt has nothing to show in a tracker.
    const hasNothing = this.launch.attempt === 0 && standing?.state === "cancelled";
    for (const feed of this.#feeds ?? (hasNothing ? [] : this.#openFeeds())) feed.end(standing);
  }
}

function causeOf({ outcome, message }: Ending): string {
  return outcome?.message ?? message ?? "";
}
