/** Whatever has timers. They wait while it is frozen, and never fire once it is dead. */
export interface Process {
  isAlive: boolean;
  frozenUntil: number;
}

interface Timer {
  at: number;
  owner: Process | undefined;
  fire(): void;
}

/** Simulated time, in seconds. It jumps from one timer to the next. */
export class Clock {
  now = 0;
  /** The next to fire is the last. */
  readonly #timers: Timer[] = [];

  after(seconds: number, fire: () => void, owner?: Process): void {
    this.#add({ at: this.now + seconds, owner, fire });
  }

  /** Fires one timer, and returns false if none is left. */
  step(): boolean {
    for (let timer = this.#timers.pop(); timer; timer = this.#timers.pop()) {
      const { at, owner, fire } = timer;
      if (owner && !owner.isAlive) continue;
      this.now = at;
      if (owner && owner.frozenUntil > at) this.#add({ at: owner.frozenUntil, owner, fire });
      else fire();
      return true;
    }
    return false;
  }

  /** Timers of the same time fire in the order in which they were added. */
  #add(timer: Timer): void {
    const timers = this.#timers;
    let index = timers.length;
    for (; index > 0 && timers[index - 1].at <= timer.at; index--) timers[index] = timers[index - 1];
    timers[index] = timer;
  }
}
