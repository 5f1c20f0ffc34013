import type { Scheduler } from "../../../src/supervisor/job-control.ts";
import type { SchedulerView } from "../../../src/supervisor/protocol.ts";
import { REPLACE } from "./settings.ts";

/**
 * Kubernetes, as a run's pods know it without any rights of their own: by a TERM, and by a pod that falls silent.
 * The Job replaces a pod that has been taken away or that exits with `REPLACE`, so a requeue needs no request.
 */
export class PodScheduler implements Scheduler {
  #interruption: Pick<SchedulerView, "interruption" | "lostNode"> | undefined;
  #isRequeued = false;
  #canRequeue = true;

  noteEviction(): void {
    this.#interruption ??= { interruption: "preempted" };
  }

  noteLoss(index: number): void {
    this.#interruption ??= { interruption: "lost", lostNode: `pod ${index}` };
  }

  get view(): SchedulerView {
    return {
      ...this.#interruption,
      running: !this.#interruption,
      requeued: this.#isRequeued,
      canRequeue: this.#canRequeue,
    };
  }

  /**
   * What the pods do once the supervisor has finished with `code`. After an interruption, those that are left `stay`
   * for the next attempt, because Kubernetes waits longer before a replacement for each pod that has failed.
   */
  afterwards(code: number): "stay" | number {
    if (!this.#isRequeued) return Math.min(code, 1);
    return this.#interruption ? "stay" : REPLACE;
  }

  async ask(): Promise<SchedulerView> {
    return this.view;
  }

  /** The Job has no limit of its own, so on a full claim it would otherwise replace its pods for ever. */
  async requeue({ leavesNoTrace }: { leavesNoTrace?: boolean }): Promise<void> {
    this.#canRequeue = !leavesNoTrace || this.#interruption !== undefined;
    this.#isRequeued = this.#canRequeue;
  }

  async withdraw(): Promise<void> {
    this.#isRequeued = false;
  }

  explainKill(): undefined {
    return undefined;
  }

  wasWarningNoticed(): boolean {
    return false;
  }
}
