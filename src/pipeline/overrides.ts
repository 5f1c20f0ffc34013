import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";

/** Sorts overrides by the stage whose name they start with, and takes that name away. */
export function overridesByStage(overrides: readonly string[], stages: readonly string[]): Map<string, string[]> {
  const sorted = new Map(stages.map((stage) => [stage, [] as string[]]));
  for (const text of overrides) {
    const [, sign = "", stage = "", rest = ""] = /^\s*([+~]*)([^.=]*)\.?(.*)$/s.exec(text) ?? [];
    const own = sorted.get(stage);
    if (!own || /^(=|$)/.test(rest)) {
      const example = `${sign}${stages[0]}.${own ? "KEY=VALUE" : text.trim().slice(sign.length)}`;
      throw new UsageError(
        `${text}: an override of a pipeline starts with a stage's name, as in ${example}. ${own ? "" : offer(stage, stages)}`.trim(),
      );
    }
    own.push(sign + rest);
  }
  return sorted;
}
