// Generates docs/reference/keys.md and docs/schemas/ from the zod schemas. After changing one: npx vitest run tests/docs -u
import { expect, test } from "vitest";
import * as z from "zod";
import { clusterKinds } from "../../schemas/cluster.ts";
import { eventSchema } from "../../schemas/events.ts";
import { launcherSchema, schedulingShape } from "../../schemas/launcher.ts";
import { planSchema } from "../../schemas/plan.ts";
import { settingsSchema } from "../../schemas/settings.ts";
import { trainingSchema } from "../../schemas/training.ts";

const jsonSchemaOf = (schema) => z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });

function typeOf({ type, enum: choices, anyOf, oneOf, items, prefixItems }) {
  if (oneOf) return [...new Set(oneOf.map(typeOf))].join(" or ");
  if (choices) return choices.map((choice) => `\`${choice}\``).join(", ");
  if (anyOf) return anyOf.map(typeOf).join(" or ");
  if (type === "array") return `list of ${typeOf(prefixItems?.[0] ?? items)}`;
  return [type]
    .flat()
    .map((name) => ({ string: "text", object: "map" })[name] ?? name)
    .join(" or ");
}

/** A key with a description is one row. Any other is a section, and its keys are the rows. */
function keysOf(node, path = []) {
  if (node.description) return [{ path: path.join("."), ...node }];
  const children = node.properties ?? { NAME: node.additionalProperties };
  return Object.entries(children).flatMap(([key, child]) => keysOf(child, [...path, key]));
}

function tableOf(keys, withImpact = true) {
  const rows = keys.map((key) => [
    `\`${key.path}\``,
    typeOf(key),
    "default" in key ? `\`${JSON.stringify(key.default)}\`` : "",
    ...(withImpact ? [key.impact] : []),
    key.description.replaceAll("|", "\\|"),
  ]);
  const header = ["Key", "Type", "Default", ...(withImpact ? ["Impact"] : []), "Meaning"];
  return [header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
}

const sections = Object.entries({ ...trainingSchema.shape, launcher: launcherSchema }).map(([name, schema]) => {
  const { description, ...section } = jsonSchemaOf(schema);
  return [name, keysOf(section, [name])];
});

test("every key has an impact class", () => {
  expect(sections.flatMap(([, keys]) => keys.filter(({ impact }) => !impact))).toEqual([]);
});

test("the key reference is what the schemas say", async () => {
  const settings = keysOf(jsonSchemaOf(settingsSchema.omit({ clusters: true })));
  const kinds = Object.entries(clusterKinds).flatMap(([kind, schema]) => {
    const keys = keysOf(jsonSchemaOf(schema), ["clusters", "NAME"]);
    const isShared = ({ path }) => path.split(".")[2] in schedulingShape;
    const shared = keys.filter(isShared).map(({ path }) => `\`${path.split(".")[2]}\``);
    const own = keys.filter((key) => !isShared(key));
    return [`### A cluster of kind ${kind}`, tableOf(own, false), `It also takes the launcher's ${shared.join(", ")}.`];
  });
  const page = [
    "# Keys",
    "Generated from `schemas/`. `launcher` belongs to every recipe, and the other sections to `trainingRecipe`. " +
      "The defaults are those of `smallLlama()` and `trainData()`. [diff.md](../guides/diff.md) explains the impact classes.",
    ...sections.flatMap(([name, keys]) => [`## ${name}`, tableOf(keys)]),
    "## recipe.yaml",
    "`~/.config/recipe/recipe.yaml` is merged over the project's. Editors can use [its JSON Schema](../schemas/settings.json).",
    tableOf(settings, false),
    ...kinds,
  ];
  await expect(`${page.join("\n\n")}\n`).toMatchFileSnapshot("../../docs/reference/keys.md");
});

test.each([
  ["plan", planSchema],
  ["settings", settingsSchema],
  ["event", eventSchema],
])("the JSON Schema of the %s is what zod says", async (name, schema) => {
  await expect(`${JSON.stringify(jsonSchemaOf(schema), null, 2)}\n`).toMatchFileSnapshot(
    `../../docs/schemas/${name}.json`,
  );
});
