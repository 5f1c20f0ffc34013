import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkGoldenFiles, openGoldenFiles, writeGoldenFiles } from "../../src/diff/golden-files.ts";
import * as library from "../../src/index.ts";
import { folder, writeFiles } from "../support/cli.ts";
import { outline, source } from "./support.ts";

const write = async (dir, ...names) => writeGoldenFiles(await openGoldenFiles(dir, names, library));
const check = async (dir) => outline(checkGoldenFiles(await openGoldenFiles(dir, [], library)));
const read = (dir, name) => readFileSync(join(dir, "snapshots", name), "utf8");

test("a golden plan holds no origins, estimates or order of keys, so a refactoring leaves it alone", async () => {
  const derive = (memory) => `derive: () => ({ parameters: 5, memory_gib_per_rank: ${memory} })`;
  const dir = folder({ "recipes/a.ts": source(`config: { b: 0.0001, a: float(1) }, ${derive(1)}`) });
  expect(await check(dir)).toEqual({ a: "added" });
  await write(dir);
  expect(read(dir, "a.yaml")).toContain("recipe: a\nconfig:\n  a: 1.0\n  b: 0.0001\n");
  expect(read(dir, "a.yaml")).toContain("parameters: 5");
  writeFiles(dir, { "recipes/a.ts": source(`\n\nconfig: { a: float(1), b: 1e-4 }, ${derive(2)}`) });
  expect(await write(dir)).toMatchObject({ written: [], unchanged: 1 });
  writeFiles(dir, { "recipes/a.ts": source("config: { a: float(1), b: 1e-4 }, derive: () => ({ parameters: 6 })") });
  expect(await check(dir)).toEqual({ a: "changed" });
});

test("a golden plan reads back exactly, with a BOM and CRLF too, so that a check shows only the real change", async () => {
  const awkward = 'no: "no", tiny: 1e-8, one: float(1), nan: NaN, big: 2n ** 60n, "<<": "a\\r\\nb", late: "${run:dir}"';
  const dir = folder({ "recipes/a.ts": source(`config: { ${awkward}, list: [{ a: [] }], lr: 1 }`) });
  await write(dir);
  writeFiles(dir, {
    "snapshots/a.yaml": `\ufeff${read(dir, "a.yaml").replaceAll("\n", "\r\n")}`,
    "recipes/a.ts": source(`config: { ${awkward}, list: [{ a: [] }], lr: 2 }`),
  });
  expect(await check(dir)).toEqual({ a: "lr: 1 -> 2" });
  writeFiles(dir, { "snapshots/a.yaml": read(dir, "a.yaml").slice(0, 60) });
  await expect(check(dir)).rejects.toThrow("`recipe snapshot` writes it again");
});

test("only golden plans of recipes and options that are gone are deleted", async () => {
  const grouped = source('config: { a: 1 }, groups: { g: { "../x": { a: 2 } } }');
  const dir = folder({ "recipes/a.ts": grouped, "recipes/b.ts": grouped, "snapshots/mine.yaml": "a: 1\n" });
  expect((await write(dir)).written).toHaveLength(4);
  rmSync(join(dir, "recipes/a.ts"));
  expect(Object.values(await check(dir))).toEqual(["removed", "removed"]);
  expect((await write(dir, "b")).removed).toEqual([]);
  expect((await write(dir)).removed).toHaveLength(2);
  expect([read(dir, "mine.yaml"), existsSync(join(dir, "snapshots/a"))]).toEqual(["a: 1\n", false]);
  writeFiles(dir, { "recipes/mine.ts": grouped });
  await expect(write(dir)).rejects.toThrow("snapshots/mine.yaml is not a golden plan");
});

test("what stops compiling keeps its golden plan, and an option that never did is recorded so", async () => {
  const withOptions = (x) => source(`config: { a: 1 }, groups: { g: { x: { a: ${x} }, never: { a: "\${nope}" } } }`);
  const dir = folder({ "recipes/a.ts": withOptions("2") });
  expect((await write(dir)).recordedBroken).toMatchObject([{ option: "g=never" }]);
  expect(await check(dir)).toEqual({});
  const golden = read(dir, "a/g=x.yaml");
  for (const [text, name] of [
    [withOptions('"${nope}"'), "a g=x"],
    ["export default {{", "a"],
  ]) {
    writeFiles(dir, { "recipes/a.ts": text });
    expect(await check(dir)).toEqual({ [name]: "broken" });
    expect(await write(dir)).toMatchObject({ written: [], removed: [], refused: [{ recipe: "a" }] });
    expect(read(dir, "a/g=x.yaml")).toBe(golden);
  }
});

test("a project with no recipes cannot pass a check", async () => {
  await expect(check(folder())).rejects.toThrow("no recipes");
});
