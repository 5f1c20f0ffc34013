import { mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { type NotifyRule, undeliveredSchema } from "../../../schemas/audience.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { readRecord, writeRecord } from "../../runs/store/records.ts";
import type { Site } from "../site.ts";
import { deliver, targetOf } from "./deliver.ts";
import { type Notification, payloadOf } from "./payload.ts";

/** Sends notifications to the rules that want them, in order, and keeps an account of those that have not arrived. */
export class Outbox {
  /** The end of each rule's queue, so that one that hangs holds up no other. */
  readonly #queues = new Map<NotifyRule, Promise<void>>();

  constructor(
    private readonly rules: readonly NotifyRule[],
    private readonly options: {
      /** The file for that account. */
      undelivered: string;
      mask(text: string): string;
      site(): Pick<Site, "dir" | "env">;
      warn(message: string): void;
      signal?: AbortSignal;
    },
  ) {}

  wants(event: Notification["event"]): boolean {
    return this.#rulesFor(event).length > 0;
  }

  /** `key` tells the notification from all others of its run. */
  send(key: string, notification: Notification): void {
    const { mask, warn, signal } = this.options;
    const site = this.options.site();
    const payload = payloadOf(notification, mask);
    for (const rule of this.#rulesFor(notification.event)) {
      const name = `${key} ${this.rules.indexOf(rule)}`;
      const subject = `the notification "${notification.event}" to ${targetOf(rule)}`;
      // Noted first, so that the user is warned if this process is killed during the delivery.
      this.#note(name, `${subject} has not been confirmed`);
      const turn = async (): Promise<void> => {
        const reason = await deliver(rule, payload, site, signal);
        const failure = reason && `${subject} was not delivered: ${reason}`;
        this.#note(name, failure);
        if (failure) warn(failure);
      };
      this.#queues.set(rule, (this.#queues.get(rule) ?? Promise.resolve()).then(turn));
    }
  }

  async drain(): Promise<void> {
    await Promise.all(this.#queues.values());
  }

  #rulesFor(event: Notification["event"]): NotifyRule[] {
    return this.rules.filter(({ on }) => on.some((wanted) => wanted === event));
  }

  #note(name: string, trouble: string | undefined): void {
    const file = this.options.undelivered;
    const { [name]: _, ...others } = unlessDiskFails(() => readRecord(file, undeliveredSchema)) ?? {};
    unlessDiskFails(() => mkdirSync(dirname(file)));
    const all = trouble ? { ...others, [name]: trouble } : others;
    unlessDiskFails(() => (Object.keys(all).length > 0 ? writeRecord(file, all) : rmSync(file, { force: true })));
  }
}
