import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { root } from "./support/cli.ts";

/** A folder imports only from the rows above it and from its own row. */
const ROOMS = [
  ["schemas/"],
  ["src/base/"],
  ["src/config/"],
  ["src/project/", "src/python/"],
  ["src/plan/", "src/recipe/", "src/compile/"],
  ["src/callbacks/", "src/training/"],
  ["src/pipeline/"],
  ["src/diff/", "src/codegen/"],
  ["src/runs/"],
  ["src/audience/"],
  ["src/supervisor/"],
  ["launchers/"],
  ["src/api/"],
  ["src/rehearse/", "src/search/"],
  ["src/web/"],
  ["src/cli/", "src/bin/", "src/index.ts"],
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

const edges = product.flatMap(({ file, text }) =>
  importsOf(text)
    .filter((name) => name.startsWith("."))
    .map((name) => [file, join(dirname(file), name)]),
);

test("every source file lies in one of the folders", () => {
  expect(edges).toContainEqual(["src/runs/store/folder.ts", "schemas/run.ts"]);
  expect(product.map(({ file }) => file).filter((file) => roomOf(file) < 0)).toEqual([]);
});

test.each(ROOMS.map((folders, row) => [folders.join(", "), row]))("%s import nothing from the rows below", (_, row) => {
  expect(edges.filter(([from, to]) => roomOf(from) === row && roomOf(to) > row)).toEqual([]);
});

test("a launcher imports only itself and the folders that launchers share", () => {
  const launcherAt = (file) => /^launchers\/(\w+)\//.exec(file)?.[1];
  const allowed = (from, to) => [undefined, "process", "remote", launcherAt(from)].includes(launcherAt(to));
  expect(edges.filter(([from, to]) => launcherAt(from) && !allowed(from, to))).toEqual([]);
});

test("code outside the launchers reaches them only through the registry", () => {
  // `exec` and `login` are commands of their own, and src/bin holds the processes that launchers start.
  const exceptions = [
    [/^src\/cli\/exec\//, /^launchers\/(exec|process)\//],
    [/^src\/cli\/commands\/login\.ts$/, /^launchers\/remote\/ssh\//],
    [/^src\/bin\/(?!main|start)/, /^launchers\//],
  ];
  const inward = edges.filter(([from, to]) => !from.startsWith("launchers/") && to.startsWith("launchers/"));
  expect(inward).toContainEqual(["src/api/session.ts", "launchers/registry.ts"]);
  const allowed = (from, to) =>
    to === "launchers/registry.ts" || exceptions.some(([a, b]) => a.test(from) && b.test(to));
  expect(inward.filter(([from, to]) => !allowed(from, to))).toEqual([]);
});

test("code outside the launchers never asks which kind one is", () => {
  const asks =
    /launcher\.kind\b|\bkind\b[^;]*\} = [\w.]*launcher;|instanceof \w*Launcher|\b(kind|place) [!=]== "(local|slurm)"/;
  expect(asks.test('if (run.record.launcher.kind === "local")')).toBe(true);
  expect(
    product.filter(({ file, text }) => !file.startsWith("launchers/") && asks.test(text)).map(({ file }) => file),
  ).toEqual([]);
});

test("only src/codegen and the check for tuples use ts-morph, and only the command writes to the terminal", () => {
  const outside = (folders, offends) =>
    product.filter((source) => !folders.test(source.file) && offends(source.text)).map(({ file }) => file);
  expect(outside(/^src\/codegen\//, (text) => importsOf(text).includes("ts-morph"))).toEqual([
    "src/recipe/load/python-habits.ts",
  ]);
  expect(outside(/^src\/(cli|bin)\//, (text) => /\bconsole\.\w+\(|process\.std(out|err)\.write/.test(text))).toEqual(
    [],
  );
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
