import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

test("a run on this machine records its packages, and rerun names one that has changed", async () => {
  const site = folder({ "My_Tool-1.0.dist-info/METADATA": "" });
  const dir = folder({
    "recipe.yaml": "{}",
    "recipes/x.ts": `import { command, defineRecipe } from "recipe-run";\nexport default defineRecipe({ task: command(["true"]), config: {} });`,
  });
  const cli = (...args) => recipe(dir, args, { env: { PYTHONPATH: site } });
  const { id } = JSON.parse((await cli("run", "x", "--json")).stdout);
  expect((await cli("rerun", id, "--dry-run")).stderr).toContain("Nothing has drifted");
  renameSync(join(site, "My_Tool-1.0.dist-info"), join(site, "My_Tool-1.1.dist-info"));
  expect((await cli("rerun", id, "--dry-run")).stderr).toContain("launched:\n  package my-tool: 1.0 then, 1.1 now");
});

test("the set-up on this machine shows pip's progress without a terminal", async () => {
  const env = { RECIPE_CACHE: folder(), PIP_NO_INDEX: "1", PIP_FIND_LINKS: folder() };
  const { stderr } = await recipe(folder(), ["setup"], { env });
  expect(stderr).toMatch(/^\[\d+ s\] Looking in links/m);
});
