import { isLive, StatusPoller } from "../../../runs/judging/follow.ts";
import type { JobState, Launcher } from "../../../runs/launcher.ts";
import type { KnownRun } from "./known-run.ts";
import type { Place } from "./place.ts";
import { Refreshed } from "./refreshed.ts";

const POLL_MILLISECONDS = 300;
/** Finding that a run gives no sign of life takes seconds, and the answer seldom changes. */
const UNKNOWN_MILLISECONDS = 30_000;

/** Keeps the statuses of one place's unfinished runs true. It never stops a job. */
export class Follower {
  readonly #polls = new Refreshed<void>();
  #judges = new Map<KnownRun, (job: JobState) => Promise<void>>();

  constructor(readonly place: Place) {}

  get problem(): string | undefined {
    return this.place.problem ?? this.#polls.problem;
  }

  retry(): void {
    this.place.retry();
    this.#polls.problem = undefined;
  }

  async refresh(runs: readonly KnownRun[]): Promise<void> {
    await this.#polls.refresh(POLL_MILLISECONDS, () => this.#poll(runs));
  }

  async #poll(runs: readonly KnownRun[]): Promise<void> {
    const launcher = await this.place.launcher();
    const due = runs.filter((known) => this.#isDue(known, launcher));
    this.#judges = new Map(due.map((known) => [known, this.#judges.get(known) ?? this.#judgeOf(known, launcher)]));
    if (due.length === 0) return;
    const jobs = await this.place.ask((open) => open.poll(due.map(({ run }) => run)));
    for (const [index, known] of due.entries()) await this.#judges.get(known)?.(jobs[index] as JobState);
  }

  #isDue(known: KnownRun, launcher: Launcher): boolean {
    const { status } = known;
    if (known.damage) return false;
    if (status.state === "unknown" && Date.now() - known.heardAt < UNKNOWN_MILLISECONDS) return false;
    if (status.state === "pending" && this.#judges.has(known)) return true;
    const isCurrent = known.read((run) => {
      // One damaged folder must fail here, and not in the question that all the runs share.
      run.owner(status.attempt);
      run.exit(status.attempt);
      return launcher.storedStatusIsCurrent?.(run, status) ?? false;
    });
    if (isCurrent) known.heardAt = Date.now();
    return isCurrent === false;
  }

  /** Gives a function that turns what the launcher said of this run's job into its status. */
  #judgeOf(known: KnownRun, { pollMilliseconds }: Launcher): (job: JobState) => Promise<void> {
    let jobs: JobState[] = [];
    const watcher = { pollMilliseconds, poll: async () => jobs, home: () => this.place.home(known.run) };
    const poller = new StatusPoller([known.run], watcher, this.place.session.access);
    return async (job) => {
      jobs = [job];
      try {
        for (const status of await poller.poll()) known.hear(status);
      } catch (error) {
        // Judging may need files from the cluster, and then it is tried again when that answers.
        if (!this.place.problem) known.markDamaged(error);
      }
      if (!isLive(known.status.state)) this.#judges.delete(known);
    };
  }
}
