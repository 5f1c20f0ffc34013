import type { TrainingConfig } from "../../../schemas/training.ts";
import { counted } from "../../base/wording.ts";
import { LateRead } from "../../config/view.ts";
import type { Rule, RuleInput, RuleProblem } from "../../recipe/types.ts";
import { problem } from "./advice.ts";

type Input = RuleInput<TrainingConfig>;

export const dataRules: Rule<TrainingConfig>[] = [
  ({ config: { data } }) => {
    if (data.weights === undefined || data.weights.length === data.paths.length) return;
    const message = `data.paths has ${counted(data.paths.length, "path")}. Give one weight for each.`;
    return problem("data.weights", message, "data.paths");
  },
  splitServes,
  chatHasRecords,
  chatHasTemplate,
  ({ config: { data, parallel } }) =>
    (["pp", "cp"] as const).flatMap((axis) => {
      if (data.format !== "chat" || parallel[axis] === 1) return [];
      const message = "this axis cannot keep packed conversations apart. Use 1, and divide by dp_shard or tp instead.";
      return problem(`parallel.${axis}`, message, "data.format");
    }),
];

function splitServes({ config: { data, trainer } }: Input): RuleProblem[] {
  const shares = typeof data.split === "string" ? data.split.split(",").map(Number) : data.split;
  const [train, validation] = shares;
  if (data.validation_paths) {
    if (trainer.limit_val_batches === 0) {
      const message = "this has no effect in a run that never validates. Set trainer.limit_val_batches=1 or more.";
      return problem("data.validation_paths", message, "trainer.limit_val_batches");
    }
    // Beside the default, a split that gives everything to training says what will happen anyway.
    if (shares.join() === "95,5" || (train !== 0 && !shares.slice(1).some(Boolean))) return [];
    const message =
      "this has no effect beside data.validation_paths, since all of data.paths is trained on. Leave it out.";
    return problem("data.split", message, "data.validation_paths");
  }
  if (train === 0) return problem("data.split", "this leaves nothing to train on. Use a split such as [95, 5].");
  if (validation !== 0 || trainer.limit_val_batches === 0) return [];
  const message =
    "this leaves nothing to validate on. Use a split such as [95, 5], or set trainer.limit_val_batches=0.";
  return problem("data.split", message, "trainer.limit_val_batches");
}

function chatHasRecords({ config: { data } }: Input): RuleProblem[] {
  if (data.format !== "chat") return [];
  return (["paths", "validation_paths"] as const).flatMap((key) =>
    Object.keys(data[key] ?? []).flatMap((index) => {
      if (!/\.(txt(\.gz|\.zst)?|bin|idx)$/i.test(unlessLate(() => data[key]?.[Number(index)]))) return [];
      const message = "this cannot hold conversations. Use JSON or Parquet, with a list of messages in each record.";
      return problem(`data.${key}.${index}`, message, "data.format");
    }),
  );
}

function chatHasTemplate({ config: { data } }: Input): RuleProblem[] {
  if (data.format !== "chat" || !/^bytes$|\.model$/.test(unlessLate(() => data.tokenizer))) return [];
  const message =
    "this tokenizer has no chat template. Use the folder or the hf:// address of an instruction-tuned model.";
  return problem("data.tokenizer", message, "data.format");
}

/** What only the job can fill counts as empty here, and the worker checks it. */
function unlessLate(read: () => string | undefined): string {
  try {
    return read() ?? "";
  } catch (error) {
    if (error instanceof LateRead) return "";
    throw error;
  }
}
