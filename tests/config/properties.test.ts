import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isRecipeError } from "../../src/base/errors.ts";
import { compile, compileSweep } from "../../src/compile/compile.ts";
import { parseJson, stringifyJson } from "../../src/config/json.ts";
import { parseOverride } from "../../src/config/override/parse.ts";
import { toWritten, untypedValue } from "../../src/config/override/written.ts";
import { evaluateText } from "../../src/config/reference/evaluate.ts";
import { argumentText, escapeText, toTemplates } from "../../src/config/reference/late.ts";
import { writtenValue } from "../../src/config/tree.ts";
import { mapLeaves, withoutFloats } from "../../src/config/values.ts";
import { parseYaml } from "../../src/config/yaml/read.ts";
import { yamlText } from "../../src/config/yaml/write.ts";
import { command, defineRecipe } from "../../src/index.ts";
import { fillLate, resolvedPlan } from "../../src/plan/late-values.ts";
import { exactConfig, planText, readPlan } from "../../src/plan/plan-file.ts";
import { folder } from "../support/cli.ts";
import { conformance, load } from "../support/plans.ts";
import { anyValue, awkwardText } from "../support/values.ts";

const holds = (arbitrary, check, numRuns = 400) => fc.assert(fc.property(arbitrary, check), { seed: 7, numRuns });
const empty = defineRecipe({ task: command(["true"]) });

test("an override reads back as the value that was printed", () => {
  holds(
    anyValue,
    (value) => void expect(untypedValue(parseOverride(`a=${toWritten(value).source}`).value)).toEqual(value),
  );
});

test("YAML reads back as the value that was written", () => {
  holds(anyValue, (a) => void expect(writtenValue(parseYaml(yamlText({ a }), "a.yaml"))).toEqual({ a }));
});

test("JSON is valid, and reads back as the value that was written", () => {
  holds(anyValue, (value) => void expect(parseJson(stringifyJson(value, 2))).toEqual(withoutFloats(value)));
});

test("escaped text reads back as itself, beside a late value and as a resolver's argument too", () => {
  holds(awkwardText, (text) => {
    expect(fillLate(escapeText(text), {})).toBe(text);
    const scope = { call: (_name, [argument]) => argument };
    expect(evaluateText(`\${same:${argumentText(text)}}`, scope)).toBe(text);
    const config = { text: escapeText(text), both: "${text}${oc.env:A,${text}}${text}" };
    expect(fillLate(compile(empty.with(config)).config.both, { env: {} })).toBe(text.repeat(3));
  });
});

test("a stored plan reads back with the same values, types and bytes", () => {
  const file = join(folder(), "plan.json");
  const check = (value) => {
    const plan = compile(empty, [`+a=${toWritten(toTemplates(value)).source}`]);
    writeFileSync(file, planText(plan));
    expect(planText(readPlan(file))).toBe(planText(plan));
    expect(mapLeaves(exactConfig(resolvedPlan(readPlan(file), {})).a, (leaf) => leaf)).toEqual(value);
  };
  holds(anyValue, check, 200);
});

function failsCleanly(step) {
  try {
    step();
  } catch (error) {
    if (!isRecipeError(error) || /threw:/.test(error.message)) throw error;
  }
}

test("garbage gives a result or an error of ours, never a crash", async () => {
  const base = await load(conformance, "base.yaml");
  const words = [
    "seed",
    "model",
    "model.layers",
    "launcher",
    "launcher.env",
    "range(",
    "sort(",
    "glob(",
    "int(",
    "${oc.select:",
    "${oc.decode:",
    "${seed}",
    "+",
    "=",
    "1e999",
    "\n  ",
    "&a ",
    "*a",
    "<<: ",
  ];
  const garbage = fc
    .array(fc.oneof(awkwardText, fc.constantFrom(...words)), { maxLength: 6 })
    .map((parts) => parts.join(""));
  const check = (text) => {
    for (const override of [text, `seed=${text}`, `++model.${text}=1`, `note=${toWritten(text).source}`]) {
      failsCleanly(() => compileSweep(base, [override]));
    }
    failsCleanly(() => parseYaml(text, "a.yaml"));
  };
  holds(garbage, check, 1000);
});
