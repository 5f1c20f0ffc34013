import type { EventOf, RunEvent } from "../../../schemas/events.ts";

export interface Assertion {
  event: EventOf<"check">;
  attempt: number;
  /** The step that it belongs to. It has none if its attempt never reported one. */
  step: number | undefined;
}

/** The checks that a program has made with `Reporter.check`. Each belongs to the last step that its attempt reported. */
export class Assertions {
  readonly #byName = new Map<string, Assertion>();
  #attempt = 0;
  #hasBegun = false;
  #reached: number | undefined;

  add(event: RunEvent, attempt: number): void {
    if (attempt !== this.#attempt) [this.#attempt, this.#hasBegun, this.#reached] = [attempt, false, undefined];
    if (event.type === "train_start" || event.type === "step") {
      if (!this.#hasBegun) this.#goBackTo(event.type === "step" ? event.step - 1 : event.step);
      this.#hasBegun = true;
    }
    if (event.type === "step" || event.type === "validation" || event.type === "checkpoint") this.#reach(event.step);
    if (event.type !== "check") return;
    // A failure stands for the rest of its attempt; a later attempt may make the assertion anew.
    const earlier = this.#byName.get(event.name);
    if (earlier?.attempt === attempt && !earlier.event.ok) return;
    this.#byName.set(event.name, { event, attempt, step: this.#reached });
  }

  /** Rank 0's assertions, followed by the failed ones of the latest attempt's other ranks. */
  list(latest: number, otherRanks: readonly RunEvent[]): Assertion[] {
    const step = latest === this.#attempt ? this.#reached : undefined;
    const others = otherRanks.filter((event) => event.type === "check").filter(({ ok }) => !ok);
    return [...this.#byName.values(), ...others.map((event) => ({ event, attempt: latest, step }))];
  }

  /** A failure of the very step that a later attempt starts from may have come after the save, so it goes too. */
  #goBackTo(start: number): void {
    for (const [name, { event, attempt, step = start }] of this.#byName) {
      if (!event.ok && attempt < this.#attempt && step >= start) this.#byName.delete(name);
    }
  }

  #reach(step: number): void {
    if (this.#reached === undefined) {
      // A program may catch the error of a check that fails before its first step, and go on.
      for (const assertion of this.#byName.values()) if (assertion.attempt === this.#attempt) assertion.step = step;
    }
    // A checkpoint that is saved in the background is reported after later steps.
    this.#reached = Math.max(this.#reached ?? step, step);
  }
}
