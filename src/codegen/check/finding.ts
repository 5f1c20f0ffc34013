import type { RecipeError } from "../../base/errors.ts";
import { ConfigError, type Setting } from "../../config/problems.ts";

export interface SourcePosition {
  /** Relative to the project. */
  file: string;
  line: number;
}

export interface Finding extends SourcePosition {
  message: string;
  /** The recipes, each with its group's option if any, that fail on it. Empty for a type error. */
  plans: string[];
}

const PLACE = /^([^\n]+?\.\w+):(\d+)(?::\d+)?(?:: |, as |$)/;

/** Each problem that an error holds, at its own line where it has one, and else at `fallback`. */
export function findingsOf(error: RecipeError, fallback: SourcePosition, plans: string[]): Finding[] {
  const at = (origins: (string | undefined)[], message: string): Finding => {
    const [, file, line] = origins.map((origin) => PLACE.exec(origin ?? "")).find(Boolean) ?? [];
    return { ...(file ? { file, line: Number(line) } : fallback), message, plans };
  };
  if (!(error instanceof ConfigError)) {
    return error.message.split(/\n+(?=\S+\.\w+:(?:\d+:)? )/).map((block) => at([block], block.replace(PLACE, "")));
  }
  return error.problems.map((problem) => {
    // An option's file that cannot be read names its own line.
    if (!problem.from && PLACE.test(problem.message)) return at([problem.message], problem.message.replace(PLACE, ""));
    const related = problem.related ?? [];
    const details = related.map((one) => `${settingText(one)}${one.from ? `  (${one.from})` : ""}`);
    const message = [`${settingText(problem)}: ${problem.message}`, ...details].join("\n");
    return at([problem.from, ...related.map(({ from }) => from)], message);
  });
}

function settingText({ path, value }: Setting): string {
  return value === undefined ? path : `${path} = ${value}`;
}
