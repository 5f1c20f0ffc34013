import { lstatSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkOut } from "../../src/diff/git/checkout.ts";
import { findRevision } from "../../src/diff/git/ref.ts";
import { exitCodeOf } from "../../src/diff/report.ts";
import { folder, writeFiles } from "../support/cli.ts";
import { againstBase, commit, git, outline, repository, source } from "./support.ts";

const widthFrom = (module) => source("config: { width }", `import { width } from "${module}";`);
const width = (value) => `export const width = ${value};\n`;

test("a change to a shared builder lists exactly the recipes and options that it affects, and touches nothing", async () => {
  const dir = repository({
    "lib/shared.ts": width(8),
    "recipes/user.ts": widthFrom("../lib/shared.ts"),
    "recipes/apart.ts": source("config: { a: 1e-4, b: 2 }"),
    "recipes/option.ts": source(
      "config: { width: 1 }, groups: { size: { shared: { width }, own: { width: 2 } } }",
      'import { width } from "../lib/shared.ts";',
    ),
  });
  writeFiles(dir, { "lib/shared.ts": width(16), "recipes/apart.ts": source("\nconfig: { b: 2, a: 0.0001 }") });
  // Porcelain commands would refresh this file's entry in the index.
  utimesSync(join(dir, "recipes/user.ts"), 1, 1);
  const state = () => [
    readFileSync(join(dir, ".git/index")),
    git(dir, "--no-optional-locks", "status", "-s", "--ignored"),
  ];
  const before = state();
  const report = await againstBase(join(dir, "lib"));
  expect(outline(report)).toEqual({ user: "width: 8 -> 16", "option size=shared": "width: 8 -> 16" });
  expect(state()).toEqual(before);
});

test("added, removed, newly broken and fixed recipes are reported, and those broken all along fail nothing", async () => {
  const [good, bad] = [source("config: { a: 1 }, groups: { g: { x: { a: 2 } } }"), source('config: { a: "${nope}" }')];
  const dir = repository({
    "recipes/gone.ts": source("config: {}"),
    "recipes/breaks.ts": good,
    "recipes/mends.ts": bad,
    "recipes/hopeless.ts": bad,
    "recipes/moves.ts": good,
  });
  rmSync(join(dir, "recipes/gone.ts"));
  rmSync(join(dir, "recipes/moves.ts"));
  writeFiles(dir, {
    "recipes/breaks.ts": "export default {{",
    "recipes/mends.ts": good,
    "recipes/new.ts": source("config: {}"),
    "recipes/sub/moves.ts": good.replace("x:", "y:"),
  });
  const report = await againstBase(dir);
  expect(outline(report)).toEqual({
    breaks: "broken",
    mends: "changed",
    new: "added",
    gone: "removed",
    "moves g=x": "removed",
    "moves g=y": "added",
  });
  expect(report.recipes[0].error).toContain("recipes/breaks.ts:1");
  expect(exitCodeOf(report, {})).toBe(2);
  const chosen = await againstBase(dir, { names: ["hopeless", "gone"] });
  expect([outline(chosen), chosen.stillBroken.length, exitCodeOf(chosen, {})]).toEqual([{ gone: "removed" }, 1, 0]);
  await expect(againstBase(dir, { names: ["mend"] })).rejects.toThrow("Did you mean mends?");
  await expect(againstBase(dir, { names: ["new"], overrides: ["typo=1"] })).rejects.toThrow("typo");
});

test("a Hydra tree is compared option by option, with its gaps left open, as a recipe or as a bare file", async () => {
  const dir = repository({
    ".gitignore": "conf/local/\n",
    "conf/config.yaml": "defaults:\n  - db: mysql\n  - optional local: default\n  - _self_\nkey: ???\nn: ${mine:1}\n",
    "conf/local/default.yaml": "user: me\n",
    "conf/db/mysql.yaml": "port: 1\n",
    "conf/db/postgres.yaml": "port: 2\n",
    "conf/experiment/a b.yaml": "# @package _global_\nlr: 1\n",
    "recipes/app.ts":
      'import { hydraRecipe } from "recipe-run";\nexport default hydraRecipe({ config: "conf/config.yaml" });',
  });
  writeFiles(dir, {
    "conf/db/postgres.yaml": "\nport: 3\n",
    "conf/experiment/a b.yaml": "# @package _global_\nlr: 2\n",
  });
  const report = await againstBase(dir);
  expect(outline(report)).toEqual({ "app db=postgres": "db.port: 2 -> 3", "app experiment='a b'": "lr: 1 -> 2" });
  expect(report.recipes[0].changes[0].from).toBe("conf/db/postgres.yaml:2");
  const bare = await againstBase(join(dir, "conf"), { names: ["config.yaml"], overrides: ["db=postgres"] });
  expect(outline(bare)).toEqual({ "conf/config.yaml": "db.port: 2 -> 3" });
});

test("a project in a subfolder sees the base's own siblings, links, workspace packages and data files", async () => {
  const dir = repository({
    ".gitignore": "node_modules/\n",
    "node_modules/installed/index.js": width(5),
    "packages/house/index.js": width(1),
    "ml/recipe.yaml": "",
    "ml/size.txt": "1",
    "ml/data/same.json": '{ "width": 7 }',
    "ml/recipes/installed.ts": widthFrom("installed"),
    "ml/recipes/workspace.ts": widthFrom("@team/house"),
    "ml/recipes/sibling.ts": widthFrom("../../packages/house/index.js"),
    "ml/recipes/linked.ts": widthFrom("../link/index.js"),
    "ml/recipes/json.ts": source("config: data", 'import data from "../data/same.json";'),
    "ml/recipes/reads.ts": source(
      'config: { at: import.meta.dirname, size: readFileSync(new URL("../size.txt", import.meta.url), "utf8") }',
      'import { readFileSync } from "node:fs";',
    ),
  });
  mkdirSync(join(dir, "node_modules/@team"));
  symlinkSync("../../packages/house", join(dir, "node_modules/@team/house"));
  symlinkSync("../packages/house", join(dir, "ml/link"));
  writeFiles(commit(dir), { "packages/house/index.js": width(2), "ml/size.txt": "2" });
  const report = await againstBase(join(dir, "ml/recipes"));
  const widened = "width: 1 -> 2";
  expect(outline(report)).toEqual({ linked: widened, sibling: widened, workspace: widened, reads: 'size: "1" -> "2"' });
  expect(report.stillBroken).toEqual([]);
  expect(statSync(join(dir, "node_modules/installed/index.js")).isFile()).toBe(true);
});

test("a recipe is new even in a folder that held only data", async () => {
  const dir = repository({ "recipes/README.md": "" });
  writeFiles(dir, { "recipes/first.ts": source("config: {}") });
  expect(outline(await againstBase(dir))).toEqual({ first: "added" });
  expect(outline(await againstBase(commit(dir), { ref: "HEAD^" }))).toEqual({ first: "added" });
});

test("moving keys into a Hydra group is no change", async () => {
  const dir = repository({
    "conf/config.yaml": "db:\n  port: 1\n",
    "recipes/app.ts": `import { hydraRecipe } from "recipe-run";
export default hydraRecipe({ config: "conf/config.yaml", script: "app.py" });`,
  });
  writeFiles(dir, { "conf/config.yaml": "defaults:\n  - db: mysql\n", "conf/db/mysql.yaml": "port: 1\n" });
  expect(outline(await againstBase(dir))).toEqual({ "app db=mysql": "added" });
});

test("a submodule is taken at the commit that the base records", async () => {
  const shared = repository({ "width.ts": width(1) });
  const dir = repository({ "recipes/a.ts": widthFrom("../shared/width.ts") });
  git(dir, "submodule", "add", shared, "shared");
  writeFiles(commit(dir), { "shared/width.ts": width(2) });
  commit(join(dir, "shared"));
  expect(outline(await againstBase(dir))).toEqual({ a: "width: 1 -> 2" });
});

test("unchanged data is linked and not copied, a folder at a time", async () => {
  const dir = repository({ "data/a/1.bin": "1", "data/b/2.json": "2", "weights.bin": "3", "lib/a.ts": "" });
  const into = folder();
  await checkOut(await findRevision(dir, "HEAD"), into, () => {});
  const isLink = (path) => lstatSync(join(into, path)).isSymbolicLink();
  expect(["data", "weights.bin", "lib", "lib/a.ts"].map(isLink)).toEqual([true, true, false, false]);
});

test("a ref that a shallow clone lacks gets a command that fetches it", async () => {
  const origin = repository({ "recipes/a.ts": source("config: { a: 1 }") });
  git(origin, "tag", "--annotate", "--message=1", "v1");
  git(origin, "switch", "--create", "work");
  renameSync(join(origin, "recipes/a.ts"), join(origin, "recipes/b.ts"));
  commit(commit(origin));
  for (const ref of ["origin/main", "main", "v1", "HEAD~2"]) {
    const clone = folder();
    git(clone, "clone", "--depth=1", `file://${origin}`, ".");
    const { message, exitCode } = await findRevision(clone, ref).catch((error) => error);
    expect([exitCode, message]).toEqual([2, expect.stringContaining(`this shallow clone does not have ${ref}`)]);
    git(clone, ...message.split("\n  git ")[1].split(" "));
    expect((await findRevision(clone, ref)).commit).toBe(git(origin, "rev-parse", "main"));
  }
  await expect(findRevision(origin, "mian")).rejects.toThrow("Did you mean main?");
  await expect(findRevision(folder(), "main")).rejects.toThrow("not in a git repository");
});

test("a range is answered with the command that compares with its merge base", async () => {
  const dir = repository({ "recipes/a.ts": source("config: {}") });
  await expect(findRevision(dir, "main...")).rejects.toThrow("--base $(git merge-base main HEAD)");
});
