import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compile } from "../../src/index.ts";
import { folder, recipe } from "../support/cli.ts";
import { load } from "../support/plans.ts";

const RECIPE = `import { command, defineRecipe } from "recipe-run";
import { width } from "../width.ts";
export default defineRecipe({ task: command(["true"]), config: { width } });`;
const projectFiles = (dir, name) => ({
  [`${dir}/recipe.yaml`]: "{}",
  [`${dir}/width.ts`]: "export const width = 12345;",
  [`${dir}/recipes/${name}.ts`]: RECIPE,
});

test.each(["a*b", "**", "a?b#c", "100%", "%41", "[a]{b,c}", "a (b) 'c' \"d\"", "$a:b;é"])(
  "a project and a recipe may be named %s",
  async (name) => {
    const plan = compile(await load(join(folder(projectFiles(name, name)), name), name));
    expect(plan.config).toEqual({ width: 12345 });
    expect(plan.meta.keys.width.origins.at(-1).from).toBe(`recipes/${name}.ts:3`);
  },
);

test.each([
  ["recipes", (bytes) => Buffer.from(bytes.toString().replace("width = 12345", "width = 54321"))],
  ["compiled", (bytes) => Buffer.from(bytes).fill(0, 4096)],
])("damage in the cache's folder %s is found and fixed", async (part, damage) => {
  const [dir, cache] = [join(folder(projectFiles("project", "net")), "project"), folder()];
  const plan = () => recipe(dir, ["plan", "net", "--json"], { env: { RECIPE_CACHE: cache } });
  const { stdout } = await plan();
  const file = join(
    cache,
    part,
    readdirSync(join(cache, part)).find((name) => !name.endsWith(".json")),
  );
  const damaged = damage(readFileSync(file));
  writeFileSync(file, damaged);
  expect(await plan()).toMatchObject({ exitCode: 0, stdout });
  expect(readFileSync(file).equals(damaged)).toBe(false);
});

test("a launcher's variable may be set to empty text", async () => {
  const loaded = await load(join(folder(projectFiles("project", "net")), "project"), "net");
  expect(compile(loaded, ["launcher.env.NOTE="]).launcher.env).toEqual({ NOTE: "" });
});
