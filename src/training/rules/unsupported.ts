import type { TrainingConfig } from "../../../schemas/training.ts";
import type { Rule } from "../../plan/types.ts";
import { problem } from "./advice.ts";

/** What is sound in principle, but beyond our worker. */
export const unsupportedRules: Rule<TrainingConfig>[] = [
  ({ launcher }) => {
    if (launcher.mode === "rank") return;
    return problem("launcher.mode", "the built-in trainer does not start workers of its own. Use rank.");
  },
];
