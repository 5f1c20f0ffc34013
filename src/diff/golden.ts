import { readFileSync } from "node:fs";
import { UsageError } from "../base/errors.ts";
import { writtenValue } from "../config/tree.ts";
import { isRecord, setKey } from "../config/values.ts";
import { parseYaml } from "../config/yaml/read.ts";
import { yamlText } from "../config/yaml/write.ts";
import { estimates, type Side } from "./side.ts";
import type { Variant } from "./variants.ts";

const HEADER = "# A golden plan, written by `recipe snapshot`.";

/** A plan with its keys sorted and without origins or estimates, so that only a real change alters it. */
export function goldenText({ recipe, option, side }: Variant): string {
  const { config, launcher, task, callbacks, derived } = side ? withoutEstimates(side) : ({} as Partial<Side>);
  const parts = side ? { config, launcher, task, callbacks, derived } : { compiles: false };
  const entries = Object.entries({ recipe, option, ...parts }).filter(([, value]) => value !== undefined);
  return `${HEADER}\n${yamlText(Object.fromEntries(entries.map(([key, value]) => [key, sorted(value)])))}`;
}

/** The text of a file that is a golden plan, however git or an editor has saved it. */
export function readGoldenText(file: string): string | undefined {
  const text = new TextDecoder().decode(readFileSync(file)).replaceAll("\r\n", "\n");
  return text.startsWith(HEADER) ? text : undefined;
}

export function parseGolden(text: string, name: string): Variant {
  const data = writtenValue(parseYaml(text, name));
  const { recipe, option, compiles, config, launcher, task, callbacks, derived } = isRecord(data)
    ? data
    : ({} as never);
  if (typeof recipe === "string" && (option === undefined || typeof option === "string")) {
    if (compiles === false) return { recipe, option, error: `${name} records that it did not compile.` };
    if (isRecord(config) && isRecord(derived))
      return { recipe, option, side: { config, launcher, task, callbacks, derived } };
  }
  throw new UsageError(`${name} is not a whole golden plan.`);
}

function withoutEstimates(side: Side): Side {
  const kept = Object.entries(side.derived).filter(([key]) => !estimates.includes(key));
  return { ...side, derived: Object.fromEntries(kept) };
}

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isRecord(value)) return value;
  const copy: Record<string, unknown> = {};
  for (const key of Object.keys(value).sort()) if (value[key] !== undefined) setKey(copy, key, sorted(value[key]));
  return copy;
}
