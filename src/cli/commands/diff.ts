import { existsSync } from "node:fs";
import { type Command, Option } from "commander";
import type { PrimaryChoice } from "../../../schemas/code.ts";
import { type Impact, impacts } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { compareVariants, exitCodeOf, type Report } from "../../diff/report.ts";
import * as library from "../../index.ts";
import { variantsNamed } from "../args/diff-sides.ts";
import { primaryChoiceOf, withPrimaryOptions } from "../args/named-recipe.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { type FormatFlags, printReport, withFormatOptions } from "../views/diff-view.ts";
import { dialog } from "../views/terminal.ts";

interface Flags extends FormatFlags {
  base?: string;
  exitCode?: boolean;
  failOn?: Impact;
}

const FORMS = `  recipe diff A B [OVERRIDE...]   compares A with B, and applies the overrides to B
  recipe diff R OVERRIDE...       shows what the overrides change in the recipe R
  recipe diff --base REF [R...]   compares the recipes at a git ref with the working tree`;

export function define(command: Command): void {
  withFormatOptions(
    withPrimaryOptions(
      withOverrides(command, "recipes, files, stored plans or runs to compare, and overrides; see the forms below"),
    ),
  )
    .usage("[options] [recipes...] [overrides...]")
    .option("--base <ref>", "compare every recipe and group option at this git ref with the working tree")
    .option("--exit-code", "exit 1 if there is any difference")
    .addOption(new Option("--fail-on <class>", "exit 1 if a change has this impact or a greater one").choices(impacts))
    .addHelpText("after", `\nForms:\n${FORMS}`)
    .action(async () => {
      const flags = command.opts<Flags>();
      const words = overridesOf(command);
      const names = words.filter((word) => command.args.includes(word) && !isOverride(word));
      const overrides = words.filter((word) => !names.includes(word));
      const primary = primaryChoiceOf(command);
      const report = await (flags.base === undefined
        ? diffPair(names, overrides, primary)
        : diffRef(flags.base, names, overrides, primary));
      printReport(report, flags);
      process.exitCode = exitCodeOf(report, flags);
    });
}

/** A run's folder may have an equals sign in its name. */
function isOverride(word: string): boolean {
  return /^[+~]|=/.test(word) && !existsSync(word);
}

async function diffPair(names: string[], overrides: string[], primary?: PrimaryChoice): Promise<Report> {
  const [first, second = first, ...rest] = names;
  const flags = Object.entries(primary ?? {}).flatMap(([key, value]) => (value ? `--config-${key}=${value}` : []));
  const changes = [...flags, ...overrides];
  if (first === undefined || second === undefined || rest.length > 0 || names.length + changes.length < 2) {
    throw new UsageError(`diff compares two things:\n${FORMS}`);
  }
  // With one recipe and overrides, the question is what they change in the chosen config.
  const recipe = [second, ...changes].join(" ");
  const before = await variantsNamed(
    first,
    [],
    recipe,
    names.length === 1 && overrides.length > 0 ? primary : undefined,
  );
  const after = await variantsNamed(second, overrides, recipe, primary);
  if (!before[0]?.stage !== !after[0]?.stage) {
    throw new UsageError(
      "A pipeline can be compared only with a pipeline. For one stage, name its run or its golden plan.",
    );
  }
  return { before: first, after: recipe, ...compareVariants(before, after) };
}

async function diffRef(ref: string, names: string[], overrides: string[], primary?: PrimaryChoice): Promise<Report> {
  const { diffBase } = await import("../../diff/base.ts");
  const notice = (text: string) => dialog.notice(`note: ${text}`);
  return diffBase(ref, { library, cwd: process.cwd(), names, overrides, primary, notice });
}
