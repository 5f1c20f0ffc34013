import { mkdirSync, writeFileSync } from "node:fs";
import { AUDIENCE_DIR, type Audience } from "../../../schemas/audience.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { codeOf } from "../../base/errors.ts";
import type { FailureOutput } from "../../runs/evidence.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { endsOf, type Group, groupOf } from "./group.ts";
import type { Outbox } from "./outbox.ts";
import { aboutGroup, aboutRun, type RunNews } from "./wording.ts";

/** In a sweep, a search or a pipeline, these events are sent only as part of the summary. */
const LEFT_TO_SUMMARY = ["succeeded", "stopped", "cancelled"];

/** Decides which of a run's news is sent: each piece once, and in a group only the first of its kind. */
export class Notifier {
  readonly #group: Group | undefined;
  readonly #seen = new Set<string>();

  constructor(
    private readonly run: RunFolder,
    private readonly audience: Audience,
    private readonly outbox: Outbox,
  ) {
    this.#group = groupOf(run, audience);
  }

  async tell(news: RunNews, readFailureOutput?: () => Promise<FailureOutput | undefined>): Promise<void> {
    const { event, attempt, step } = news;
    const group = this.#group;
    if (!this.outbox.wants(event) || (group && LEFT_TO_SUMMARY.includes(event))) return;
    // An attempt can stall, recover and stall again.
    const key = group ? `${this.audience.launch}.${event}` : `${attempt}.${event}${event === "stalled" ? step : ""}`;
    if (!this.#claim(key)) return;
    const failureOutput = await readFailureOutput?.().catch(() => undefined);
    this.outbox.send(key, aboutRun(this.run, news, group, failureOutput));
  }

  /** Sends the summary, if this run was the last of its group to end. */
  sumUp(): void {
    const group = this.#group;
    const ends = group && group.kind !== "search" && this.audience.notify.length > 0 && endsOf(group, this.run);
    if (!ends) return;
    const summary = aboutGroup(group, ends, this.audience.pipeline?.reused);
    // Two runs that end together arrive at the same name, and every resume at a new one.
    const key = `${group.id}.summary${ends.reduce((sum, { attempt }) => sum + attempt, 0)}`;
    if (this.outbox.wants(summary.event) && this.#claim(key)) this.outbox.send(key, summary);
  }

  /**
   * Claims a notification with a marker file. False if a process has done so already. A group keeps these files in its
   * first run.
   */
  #claim(key: string): boolean {
    if (this.#seen.has(key)) return false;
    this.#seen.add(key);
    const keeper = this.#group?.members().find(({ run }) => RunFolder.isAt(run.dir))?.run ?? this.run;
    unlessDiskFails(() => mkdirSync(keeper.path(AUDIENCE_DIR)));
    try {
      writeFileSync(keeper.path(AUDIENCE_DIR, `${key}.notified`), "", { flag: "wx" });
      return true;
    } catch (error) {
      // A full disk is just what the user has to hear of.
      return codeOf(error) !== "EEXIST";
    }
  }
}
