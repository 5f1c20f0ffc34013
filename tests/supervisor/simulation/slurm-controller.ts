import type { Process } from "./clock.ts";
import type { World } from "./world.ts";

const COMMAND_TIMEOUT_SECONDS = 10;

/** The way to Slurm's controller, which may stop answering, or lose some requests and some replies. */
export class Controller {
  #trouble = { kind: "flaky", until: 0 };

  constructor(private readonly world: World) {}

  fail(kind: "silent" | "flaky", seconds: number): boolean {
    const { clock } = this.world;
    if (this.#trouble.until > 0) return false;
    this.#trouble = { kind, until: clock.now + seconds };
    return this.world.note(seconds > 60 ? "controller away for long" : `controller ${kind}`);
  }

  /** Runs one of Slurm's commands. `reply` gets undefined if it failed, which does not say that it had no effect. */
  call<T>(caller: Process, effect: () => T, reply: (result: T | undefined) => void): void {
    const { clock, random } = this.world;
    const arrive = () => {
      const trouble = clock.now < this.#trouble.until ? this.#trouble.kind : undefined;
      const isHeard = !trouble || (trouble === "flaky" && random.chance(0.5));
      const result = isHeard ? effect() : undefined;
      const isAnswered = !trouble || random.chance(0.8);
      const seconds = trouble === "silent" ? COMMAND_TIMEOUT_SECONDS : random.lag();
      clock.after(seconds, () => reply(isAnswered ? result : undefined), caller);
    };
    clock.after(random.between(0, 0.2), arrive, caller);
  }
}
