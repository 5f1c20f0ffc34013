import type { EventOf } from "../../../schemas/events.ts";
import { type ExitRecord, STOPPED_EXIT_CODE, type StopRequest } from "../../../schemas/run.ts";
import { signalOf } from "../../base/signals.ts";
import { counted } from "../../base/wording.ts";
import type { Progress } from "./judge.ts";

export interface AttemptEnd {
  exit: Pick<ExitRecord, "code" | "rank" | "cause" | "message">;
  stop: StopRequest | undefined;
  trainEnd: EventOf<"train_end"> | undefined;
  /** The exception that caused the failure, if one did. */
  error: EventOf<"error"> | undefined;
  step: number;
}

/** `progress` decides whether a hook that was never called fails its callback. */
export interface Verdict {
  state: "succeeded" | "stopped" | "failed" | "cancelled" | "pruned";
  message: string;
  progress: Progress;
}

/** The state that an attempt's exit implies, before the callbacks' verdicts are added. */
export function interpretExit({ exit, stop, trainEnd, error, step }: AttemptEnd): Verdict {
  const cut = (state: Verdict["state"], message: string): Verdict => ({ state, message, progress: "cut short" });
  const complete = (state: Verdict["state"], message: string): Verdict => ({ state, message, progress: "complete" });
  const planned = trainEnd?.reason === "finished" || trainEnd?.reason === "stop_on_step";
  // A kill that came after the workers had ended by themselves must not change what the callbacks are asked.
  const outran = exit.code === 0 && exit.cause === "exited" && planned;
  if (stop?.reason === "callback") return (outran ? complete : cut)("failed", stop.message);
  if (stop?.reason === "stalled" && !outran) return cut("failed", stop.message);
  if (stop?.reason === "pruned" && !outran) return cut("pruned", stop.message);
  if (stop?.reason === "cancelled" || exit.cause === "cancelled") {
    return cut("cancelled", exit.message ?? `cancelled at step ${step}`);
  }
  if (exit.cause !== "exited") return cut("failed", exit.message ?? `the job ended: ${exit.cause}`);

  if (exit.code === 0 && trainEnd?.reason === "stop_on_step") {
    return complete("stopped", `stopped as planned at step ${step}`);
  }
  if (exit.code === 0 && (planned || (!trainEnd && !stop))) {
    return complete("succeeded", step > 0 ? `finished ${counted(step, "step")}` : "exited with code 0");
  }
  if ((exit.code === 0 || exit.code === STOPPED_EXIT_CODE) && (trainEnd || stop)) {
    return cut("stopped", `stopped at step ${step} on ${stop ? "request" : trainEnd?.reason}`);
  }
  if (stop && (signalOf(exit.code) || !error)) return cut("cancelled", "interrupted before it could stop cleanly");
  return { state: "failed", message: describeCrash(exit, error), progress: "crashed" };
}

function describeCrash(exit: AttemptEnd["exit"], error: EventOf<"error"> | undefined): string {
  if (error) return `rank ${error.rank} failed: ${error.message}`;
  if (exit.message) return exit.message;
  const who = exit.rank == null ? "a worker" : `rank ${exit.rank}`;
  const signal = signalOf(exit.code);
  if (signal === "SIGKILL") return `${who} was killed by SIGKILL, which often means that memory ran out`;
  return signal ? `${who} was killed by ${signal}` : `${who} exited with code ${exit.code}`;
}
