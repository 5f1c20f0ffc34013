import type { Command } from "commander";
import type { Plan } from "../../../schemas/plan.ts";
import { type Explanation, explain } from "../../compile/explain.ts";
import { stringifyJson } from "../../config/json.ts";
import { showValue } from "../../config/values.ts";
import { compileArguments, withRecipeArguments } from "../args/recipe-arguments.ts";
import { table } from "../views/table.ts";
import { print, style } from "../views/terminal.ts";

export function define(command: Command): void {
  withRecipeArguments(command, () => command.argument("<key>", "a key, or a section of keys"))
    .option("--json", "print the explanation as JSON")
    .action(async (_recipe: string, key: string) => {
      const { plans } = await compileArguments(command);
      const explanations = explain(plans[0] as Plan, key);
      const [only] = explanations;
      const isSection = explanations.length > 1 || only?.key.startsWith(`${key}.`);
      if (command.opts().json) print(stringifyJson(isSection ? { key, keys: explanations } : only, 2));
      else print(isSection ? sectionText(explanations) : explanations.map(keyText).join("\n"));
    });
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
