// Each test fails if its page is stale. To write the pages again: npx vitest run tests/docs/reference -u
import { expect, test } from "vitest";
import { parse } from "yaml";
import { eventSchema } from "../../schemas/events.ts";
import { planSchema } from "../../schemas/plan.ts";
import { settingsSchema } from "../../schemas/settings.ts";
import { commandsPage } from "./reference/commands.ts";
import { EXAMPLE as EXAMPLE_EVENT, eventsPage } from "./reference/events.ts";
import { keysPage, sections } from "./reference/keys.ts";
import { jsonSchemaOf } from "./reference/schema-table.ts";
import { EXAMPLE as EXAMPLE_SETTINGS, settingsPage } from "./reference/settings.ts";

test("every key has an impact class", () => {
  expect(sections.flatMap(([, keys]) => keys.filter(({ impact }) => !impact))).toEqual([]);
});

test.each([
  ["commands", commandsPage],
  ["keys", keysPage],
  ["settings", settingsPage],
  ["events", eventsPage],
])("%s.md is what the source says", async (name, generate) => {
  await expect(await generate()).toMatchFileSnapshot(`../../docs/reference/${name}.md`);
});

test("the examples of settings and of an event are valid", () => {
  expect(settingsSchema.safeParse(parse(EXAMPLE_SETTINGS)).error).toBeUndefined();
  expect(eventSchema.safeParse(JSON.parse(EXAMPLE_EVENT)).error).toBeUndefined();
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
