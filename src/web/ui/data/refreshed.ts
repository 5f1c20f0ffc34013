import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../base/errors.ts";

const PATIENCE_MILLISECONDS = 150;

/** Waits for work that ends soon. A page never waits longer, and shows the result when it is next refreshed. */
export async function briefly(work: Promise<unknown> | undefined): Promise<void> {
  await Promise.race([work, sleep(PATIENCE_MILLISECONDS)]);
}

/** The last result of some slow work. However many pages ask for it, the work is under way at most once. */
export class Refreshed<T> {
  value: T | undefined;
  /** Why the work last failed. `value` is then from an earlier time. */
  problem: string | undefined;
  #work: Promise<void> | undefined;
  #endedAt = Number.NEGATIVE_INFINITY;

  /** Starts the work if the result is older than `milliseconds`. */
  async refresh(milliseconds: number, work: (before: T | undefined) => Promise<T>): Promise<this> {
    if (this.#work || performance.now() - this.#endedAt < milliseconds) return this;
    this.#work = work(this.value)
      .then((value) => {
        [this.value, this.problem] = [value, undefined];
      })
      .catch((error) => {
        this.problem = messageOf(error);
      })
      .finally(() => {
        [this.#work, this.#endedAt] = [undefined, performance.now()];
      });
    await briefly(this.#work);
    return this;
  }
}
