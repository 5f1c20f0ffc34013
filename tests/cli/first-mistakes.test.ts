import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

const quiet = `import { command, defineRecipe } from "recipe-run";
export default defineRecipe({ task: command(["true"]), config: { lr: 0.1 } });`;
const project = (settings = "") => folder({ "recipe.yaml": settings, "recipes/quiet.ts": quiet });

test.each([
  [["nodes=2"], "Did you mean launcher.nodes?"],
  [["lr", "=", "0.2"], "with no spaces around ="],
])("the overrides %j are refused with the way out", async (overrides, advice) => {
  expect((await recipe(project(), ["plan", "quiet", ...overrides])).stderr).toContain(advice);
});

test("a list in place of a mapping in the settings is shown the right form", async () => {
  const { stderr } = await recipe(project("clusters: { lab: { dir: /d, env: [A=1] } }"), ["runs"]);
  expect(stderr).toContain("clusters.lab.env: must be a mapping, as in { NAME: value }");
});
