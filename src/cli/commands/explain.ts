import type { Command } from "commander";
import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { type Explanation, explain } from "../../compile/explain.ts";
import { stringifyJson } from "../../config/json.ts";
import { showValue } from "../../config/values.ts";
import type { CompiledPipeline } from "../../pipeline/compile.ts";
import { compileArguments, withRecipeArguments } from "../args/recipe-arguments.ts";
import { table } from "../views/table.ts";
import { print, style } from "../views/terminal.ts";

export function define(command: Command): void {
  withRecipeArguments(command, () =>
    command.argument(
      "<key>",
      "a key such as optim.lr, or a section such as optim; in a pipeline, it starts with the stage's name",
    ),
  )
    .option("--json", "print the explanation as JSON")
    .action(async (_recipe: string, key: string) => {
      const { plans, pipeline } = await compileArguments(command);
      const explanations = pipeline ? explainInStage(pipeline, key) : explain(plans[0] as Plan, key);
      const [only] = explanations;
      const isSection = explanations.length > 1 || only?.key.startsWith(`${key}.`);
      if (command.opts().json) print(stringifyJson(isSection ? { key, keys: explanations } : only, 2));
      else print(isSection ? sectionText(explanations) : explanations.map(keyText).join("\n"));
    });
}

function explainInStage({ stages }: CompiledPipeline, path: string): Explanation[] {
  const [name = "", ...keys] = path.split(".");
  const stage = stages.find((each) => each.name === name);
  if (!stage || keys.length === 0) {
    const advice = stage
      ? ""
      : ` ${offer(
          name,
          stages.map((each) => each.name),
        )}`;
    throw new UsageError(`In a pipeline, a key starts with its stage's name, as in ${stages[0]?.name}.KEY.${advice}`);
  }
  const inStage = (one: Explanation): Explanation => ({
    ...one,
    key: `${name}.${one.key}`,
    follows: one.follows.map(inStage),
  });
  return explain(stage.plan, keys.join(".")).map(inStage);
}

function keyText({ key, value, description, impact, origins = [], follows }: Explanation): string {
  const history = origins.map(({ from, value: written = "" }, index) => {
    const isLast = index === origins.length - 1;
    return isLast ? ["set by", from, written] : ["before", from, written].map((cell) => style.dim(cell));
  });
  const lines = [
    style.bold(value === undefined ? `${key} is not set` : `${key} = ${showValue(value)}`),
    ...(description ? [`  ${description}`] : []),
    ...(impact ? [table([["impact", impact], ...history.reverse()], "  ")] : []),
  ];
  return [lines.join("\n"), ...follows.map((source) => `It follows ${keyText(source)}`)].join("\n\n");
}

function sectionText(explanations: Explanation[]): string {
  const rows = explanations.map(({ key, value, impact = "", origins }) => [
    key,
    showValue(value),
    impact,
    origins?.at(-1)?.from ?? "",
  ]);
  return table([["key", "value", "impact", "set by"].map((title) => style.bold(title)), ...rows]);
}
