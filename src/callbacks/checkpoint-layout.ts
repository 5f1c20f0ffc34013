import * as z from "zod";
import type { EventOf } from "../../schemas/events.ts";
import { worldSize } from "../../schemas/launcher.ts";
import { defineCallback, type Hooks } from "../recipe/callback.ts";
import { trainingOf } from "../training/training-plan.ts";
import { checkOwnRun } from "./checkpoints/own-run.ts";
import { Saves } from "./checkpoints/saves.ts";
import { checkTrainerRun, type Stretch } from "./checkpoints/trainer-run.ts";
import { numberOrKey, readOption, withKeysChecked } from "./option.ts";

/** These options are for a program of your own. For the built-in trainer, the values come from the plan. */
const optionsSchema = z.strictObject({
  /**
   * How checkpoints are stored: as NeMo's folders, as single files, or as Transformers' folders. The default is `nemo`,
   * or with `attach` the layout that the framework uses.
   */
  layout: z.enum(["nemo", "files", "transformers"]).optional(),
  /**
   * The checkpoints' folder, relative to the run folder. The default is the folder in which the program reported them,
   * or else `checkpoints`.
   */
  dir: z.string().optional(),
  /** The number of steps between saves, or the name of the config key that holds that number. */
  every: numberOrKey,
  /**
   * The most checkpoints that may be kept, not counting one that is named as the last. It may be the name of a config
   * key. The default is the limit that the program reports.
   */
  top_k: numberOrKey,
  /**
   * Whether the final step must have a checkpoint. By default it must in NeMo's layout, and when a signal stopped the
   * run.
   */
  last: z.boolean().optional(),
  /** The number of shard files that each rank writes in NeMo's layout. The default is 2. */
  writer_threads: z.int().positive().optional(),
  /** Whether a checkpoint in NeMo's layout must have a `common.pt`. The default is true. */
  common_pt: z.boolean().optional(),
});

/**
 * Checks the number, the steps and the files of the checkpoints that a run leaves. The options describe a program of
 * your own. The built-in trainer needs none, because its config says what to expect.
 */
export const checkpointLayout = withKeysChecked(
  ["every", "top_k"],
  defineCallback("checkpointLayout", optionsSchema, createHooks),
);

function createHooks(options: z.output<typeof optionsSchema>): Hooks {
  const stretches: Stretch[] = [];
  const reported = new Saves();
  let start: EventOf<"train_start"> | undefined;
  return {
    // The folder is the evidence, so a program may report nothing but its steps.
    optional: ["onTrainStart", "onCheckpoint", "onTrainEnd"],
    onTrainStart({ plan, event }) {
      const config = trainingOf(plan);
      if (config) stretches.push({ from: event.step, config });
      start = event;
      reported.onTrainStart(event);
    },
    onCheckpoint({ event }) {
      reported.add(event);
    },
    onTrainEnd({ event }) {
      reported.onTrainEnd(event);
    },
    async onRunEnd({ plan, run, fail }) {
      if (run.cleaned) return "recipe clean removed the checkpoints";
      const { saves, dir } = reported.atEnd(run);
      // NeMo trains with Lightning, and saves in a layout of its own.
      const isNemo = [...saves.values()].some(({ files }) =>
        Object.keys(files).some((file) => file.startsWith("weights/")),
      );
      const attachedLayout = start?.fit === undefined || isNemo ? undefined : start.checkpoints?.layout;
      const { layout = attachedLayout ?? "nemo", last = layout === "nemo" } = options;
      const worlds = new Set(run.attempts.map(({ launcher }) => worldSize(launcher)));
      const keep = start?.checkpoints?.keep ?? undefined;
      if (keep === 0 && saves.size === 0 && !options.last && options.every === undefined && !options.top_k) {
        return "the program keeps no checkpoints";
      }
      const isFrameworksRule = layout !== "nemo" && options.top_k === undefined && start?.checkpoints !== undefined;
      const { problems, summary } =
        stretches.length > 0 && Object.values(options).every((value) => value === "nemo")
          ? await checkTrainerRun(run, stretches)
          : await checkOwnRun(run, saves, {
              layout,
              dir: options.dir ?? dir ?? "checkpoints",
              every: readOption(options.every, plan),
              topK: readOption(options.top_k, plan) ?? keep,
              last,
              ...(isFrameworksRule && {
                unpruned: reported.unpruned,
                mayKeepFewer: reported.isScattered || (layout === "transformers" && start?.monitor !== undefined),
              }),
              // Nothing in another program's checkpoint says which attempt wrote it.
              worldSize: worlds.size === 1 ? (start?.world_size ?? worldSize(plan.launcher)) : undefined,
              writerThreads: options.writer_threads ?? 2,
              commonPt: options.common_pt ?? true,
            });
      return problems.length > 0 ? fail(problems.join("; ")) : summary;
    },
  };
}
