import * as z from "zod";
import type { EventOf } from "../../schemas/events.ts";
import { counted } from "../base/wording.ts";
import { defineCallback, type Hooks } from "../recipe/callback.ts";
import { trainingOf } from "../training/training-plan.ts";
import { numberOrKey, readOption, withKeysChecked } from "./option.ts";

const optionsSchema = z.strictObject({
  /**
   * The run's length in steps, or the name of the config key that holds it. It is for a program of your own, and the
   * default is the length that the program reports.
   */
  max_steps: numberOrKey,
});

/**
 * Checks that the plan, the trainer and the learning rate scheduler agree on the number of steps, and that the run did
 * that many.
 */
export const stepCounts = withKeysChecked(["max_steps"], defineCallback("stepCounts", optionsSchema, createHooks));

function createHooks(): Hooks<z.output<typeof optionsSchema>> {
  let length: number | undefined;
  let done = 0;
  let countsFromZero = false;
  let end: EventOf<"train_end"> | undefined;
  return {
    optional: ["onStep"],
    onTrainStart({ plan, event, options, fail }) {
      const training = trainingOf(plan);
      const lengths = Object.entries({
        "the plan": readOption(options.max_steps, plan) ?? training?.trainer.max_iter,
        "the trainer": event.max_steps,
        "the scheduler": event.scheduler_steps,
      }).filter((entry): entry is [string, number] => typeof entry[1] === "number");
      if (training && lengths.length < 3) fail("the trainer did not report its own length and its scheduler's");
      length = lengths[0]?.[1];
      if (lengths.some(([, steps]) => steps !== length)) {
        fail(`the run's length is ${lengths.map(([who, steps]) => `${steps} for ${who}`).join(", ")}`);
      }
      [done, end] = [event.step, undefined];
    },
    onStep({ plan, event, fail }) {
      // Other programs may report only some of their steps.
      if (trainingOf(plan) && event.step !== done + 1) fail(`step ${event.step} came after step ${done}`);
      done = event.step;
      countsFromZero ||= done === 0;
    },
    onTrainEnd({ event }) {
      end = event;
    },
    onRunEnd({ plan, fail }) {
      if (!end) return fail(`the run did not report its end after step ${done}`);
      const training = trainingOf(plan);
      if (training ? end.step !== done : end.step < done) {
        fail(`the run says that it did ${counted(end.step, "step")}, and the last one it reported is ${done}`);
      }
      if (end.stopped_early && (length === undefined || end.step < length)) {
        return `${length === undefined ? counted(end.step, "step") : `${end.step} of ${counted(length, "step")}`}, stopped early by the program`;
      }
      if (length === undefined) {
        return fail("nothing says how long the run should be: give max_steps to stepCounts or to train_start");
      }
      const stop = training?.trainer.stop_on_step;
      const planned = stop ?? length;
      const cutShort = end.reason.startsWith("SIG") || (!training && end.reason === "stop_on_step");
      if (cutShort ? end.step > planned : end.step !== planned) {
        const wanted = `${stop ? "trainer.stop_on_step" : "its length"} is ${planned}`;
        const advice = countsFromZero ? ". It reported a step 0, and steps count from 1" : "";
        fail(`the run did ${counted(end.step, "step")}, and ${wanted}${advice}`);
      }
      return `${end.step} of ${counted(length, "step")}${end.step < length ? `, stopped by ${end.reason}` : ""}`;
    },
  };
}
