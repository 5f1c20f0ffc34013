import type { RunEvent } from "../../../schemas/events.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { CheckResult } from "../../../schemas/run.ts";
import { unlessAbandoned } from "../../base/abandoned.ts";
import { messageOf } from "../../base/errors.ts";
import { type Callback, type EventHook, type Hooks, hookEvents, type RunView } from "../../recipe/callback.ts";

/** A callback of a plan, or the reason why its code cannot be loaded. */
export type Revived = Callback | ({ name: string } & Unavailable);

export interface Unavailable {
  unavailable: string;
  /** The code is there, and it is the user's choice not to run it. */
  untrusted?: boolean;
}

/** How far the run got, which decides whether a hook that was never called fails its callback. */
export type Progress = "going" | "complete" | "crashed" | "cut short";

class Failure extends Error {}

function fail(message: string): never {
  throw new Failure(message);
}

const hookOfEvent = new Map<string, EventHook>(
  Object.entries(hookEvents).map(([hook, type]) => [type, hook as EventHook]),
);

/** One callback's judgement of one history. */
export class Judge {
  failure: string | undefined;
  #hooks: Hooks = {};
  #options: Record<string, unknown> = {};
  #message = "";
  #concluded = false;
  readonly #called = new Set<EventHook>();

  constructor(readonly callback: Revived) {
    if ("unavailable" in callback) return;
    this.#options = callback.options;
    try {
      this.#hooks = callback.createHooks(callback.options);
    } catch (error) {
      this.#failWith(error, "as it was set up");
    }
  }

  /** Returns a promise only if the hook did, since awaiting each of a million steps is slow. */
  onEvent(event: RunEvent, plan: Plan): Promise<void> | undefined {
    const name = hookOfEvent.get(event.type);
    const hook = name && this.#hooks[name];
    if (!name || !hook || this.failure !== undefined) return undefined;
    this.#called.add(name);
    const context = { plan, event: event as never, options: this.#options, fail };
    return this.#call(() => hook.call(this.#hooks, context), `in ${name} at step ${event.step}`);
  }

  async conclude(plan: Plan, run: RunView): Promise<void> {
    if (this.failure !== undefined || this.#concluded) return;
    this.#concluded = true;
    if (this.#unheard().length > 0) return;
    await this.#call(() => this.#hooks.onRunEnd?.({ plan, options: this.#options, fail, run }), "in onRunEnd");
  }

  verdict(progress: Progress): CheckResult {
    const say = (result: CheckResult["result"], message: string): CheckResult => ({
      name: this.callback.name,
      result,
      message,
    });
    if ("unavailable" in this.callback) return say("skipped", this.callback.unavailable);
    if (this.failure !== undefined) return say("failed", this.failure);
    if (progress === "going") return say("pending", "");
    const unheard = this.#unheard().join(" or ");
    if (unheard && progress === "cut short") return say("skipped", `the run ended before any ${unheard} event`);
    if (unheard) return say("failed", `no ${unheard} event ever came`);
    if (this.#hooks.onRunEnd && !this.#concluded) return say("skipped", "the run did not reach its end");
    return say("passed", this.#message);
  }

  #unheard(): string[] {
    return [...hookOfEvent]
      .filter(([, hook]) => this.#hooks[hook] && !this.#called.has(hook) && !this.#hooks.optional?.includes(hook))
      .map(([type]) => type);
  }

  #call(hook: () => unknown, where: string): Promise<void> | undefined {
    const note = (result: unknown): undefined => {
      if (typeof result === "string") this.#message = result;
    };
    try {
      const result = hook();
      if (!(result instanceof Promise)) return note(result);
      const neverSettled = () => new Failure(`its promise ${where} never settled`);
      return unlessAbandoned(result, neverSettled).then(note, (error) => this.#failWith(error, where));
    } catch (error) {
      return this.#failWith(error, where);
    }
  }

  #failWith(error: unknown, where: string): undefined {
    this.failure = error instanceof Failure ? error.message : `threw ${where}: ${messageOf(error)}`;
  }
}
