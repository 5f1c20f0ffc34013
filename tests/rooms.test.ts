import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { root } from "./support/cli.ts";

/** An import only points up this list. The folders of one entry may import each other. */
const ROOMS = [
  ["schemas/"],
  ["src/config/"],
  ["src/plan/"],
  ["src/training/"],
  ["src/callbacks/"],
  ["src/diff/", "src/codegen/"],
  ["src/runs/"],
  ["launchers/"],
  ["src/"],
];

const roomOf = (file) => ROOMS.findIndex((folders) => folders.some((folder) => file.startsWith(folder)));

const sourcesIn = (...folders) =>
  folders.flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true })
      .filter((file) => file.endsWith(".ts") && !file.includes("node_modules"))
      .map((file) => ({ file: join(folder, file), text: readFileSync(join(root, folder, file), "utf8") })),
  );

const importsOf = (text) =>
  [...text.matchAll(/^(?:import|export|\}) [^"\n]*from "([^"]+)"|\bimport\("([^"]+)"\)/gm)].map(
    (match) => match[1] ?? match[2],
  );

const product = sourcesIn("schemas", "src", "launchers");

test("an import only points up the list of rooms", () => {
  const edges = product.flatMap(({ file, text }) =>
    importsOf(text)
      .filter((name) => name.startsWith("."))
      .map((name) => [file, join(dirname(file), name)]),
  );
  expect(edges).toContainEqual(["src/runs/store/folder.ts", "schemas/run.ts"]);
  expect(edges.filter(([from, to]) => roomOf(to) > roomOf(from))).toEqual([]);
});

test("only src/codegen uses ts-morph, and only src/cli writes to the terminal", () => {
  const outside = (folder, offends) =>
    product.filter((source) => !source.file.startsWith(folder) && offends(source.text)).map(({ file }) => file);
  expect(outside("src/codegen/", (text) => importsOf(text).includes("ts-morph"))).toEqual([]);
  expect(outside("src/cli/", (text) => /\bconsole\.\w+\(|process\.std(out|err)\.write/.test(text))).toEqual([]);
});

test("no folder is made by Node's recursive mkdir, which can loop for ever", () => {
  expect(product.filter(({ text }) => /mkdir(Sync)?\(.*recursive/.test(text)).map(({ file }) => file)).toEqual([]);
});

test("recipes and examples import only recipe-run and each other", () => {
  const foreign = sourcesIn("recipes", "examples").flatMap(({ file, text }) =>
    importsOf(text).filter((name) =>
      name.startsWith(".") ? roomOf(join(dirname(file), name)) >= 0 : !name.startsWith("recipe-run"),
    ),
  );
  expect(foreign).toEqual([]);
});
