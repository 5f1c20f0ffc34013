import type { TrainingConfig } from "../../../schemas/training.ts";
import type { Rule } from "../../recipe/types.ts";
import { dataRules } from "./data.ts";
import { ignoredRules } from "./ignored.ts";
import { layoutRules } from "./layout.ts";
import { modelRules } from "./model.ts";
import { scheduleRules } from "./schedule.ts";
import { unsupportedRules } from "./unsupported.ts";
import { worldRules } from "./world.ts";

/** Each rule reads few keys, because one that meets an invalid value is dropped. */
export const trainingRules: Rule<TrainingConfig>[] = [
  ...modelRules,
  ...worldRules,
  ...layoutRules,
  ...scheduleRules,
  ...dataRules,
  ...ignoredRules,
  ...unsupportedRules,
];
