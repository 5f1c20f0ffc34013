// A program or a script that was written for the first release must keep working.
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { transform } from "esbuild";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, folder, recipe, root, writeFiles } from "../support/cli.ts";
import { loopProject } from "../support/runs.ts";
import { jsonOf, outputOf, useRelease } from "./release.ts";

const release = useRelease();

/** A copy of tests/fixtures/released-program, in which `recipe-run` is the package in this folder. */
function programWith(packageDir) {
  const dir = folder({ "package.json": '{ "type": "module" }' });
  cpSync(join(root, "tests/fixtures/released-program"), dir, { recursive: true });
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(packageDir, join(dir, "node_modules/recipe-run"));
  symlinkSync(join(root, "node_modules/@types"), join(dir, "node_modules/@types"));
  return dir;
}

test.each([
  ["the release's", release.dir],
  ["today's", root],
])("a program, and the release's recipes and examples, type-check against %s types", async (_, packageDir) => {
  const dir = programWith(packageDir);
  for (const path of ["recipes", "examples", "tests/fixtures/types/recipes.ts"]) {
    cpSync(join(release.dir, path), join(dir, path), { recursive: true });
  }
  const { compilerOptions } = JSON.parse(readFileSync(join(release.dir, "tsconfig.json"), "utf8"));
  const options = { ...compilerOptions, paths: {}, noUncheckedIndexedAccess: false };
  writeFiles(dir, { "tsconfig.json": JSON.stringify({ compilerOptions: options }) });
  expect(await outputOf(execa("tsc", ["-p", dir], { cwd: root, preferLocal: true, reject: false }))).toBe("");
});

test("a program gets from the library and the Python API all that it got from the release", async () => {
  const [then, now] = await Promise.all(
    [release.dir, root].map(async (packageDir) => {
      const dir = programWith(packageDir);
      const { code } = await transform(readFileSync(join(dir, "program.ts"), "utf8"), { loader: "ts" });
      writeFiles(dir, { "program.js": code });
      return jsonOf(execa(process.execPath, ["program.js"], { cwd: dir, env: { RECIPE_PYTHON: devPython } }));
    }),
  );
  expect(then).toMatchObject({ states: ["succeeded", "succeeded", "succeeded", "failed"], showsRefusal: true });
  expect(now).toMatchObject(then);
});

test("every command and flag of the release is still on record", () => {
  const [then, now] = [release.dir, root].map((dir) =>
    readFileSync(join(dir, "tests/fixtures/public/commands.txt"), "utf8")
      .split(/\n(?=\S)/)
      .flatMap((command) => {
        const [name] = command.split(" ");
        return [name, ...(command.match(/(?<= )-[\w-]+/g) ?? []).map((flag) => `${name} ${flag}`)];
      }),
  );
  expect(then).toContain("run --detach");
  expect(then.filter((each) => !now.includes(each))).toEqual([]);
});

/** The path and the type of each value in some JSON, such as `.checks[].name: string`. */
function fieldsOf(value, path = "") {
  if (Array.isArray(value)) return [`${path}: list`, ...value.flatMap((item) => fieldsOf(item, `${path}[]`))];
  if (value === null || typeof value !== "object") return [`${path}: ${value === null ? null : typeof value}`];
  return Object.entries(value).flatMap(([key, child]) => fieldsOf(child, `${path}.${key}`));
}

const SCRIPT = `
list
plan tiny_llama -o optim.lr=0.1
plan loop -m lr=1,2 steps=1,2 --zip lr,steps
explain tiny_llama optim.lr optim.lr=0.1
explain tiny_llama optim
layout tiny_llama parallel.tp=2 --world-size 4
layout llama3_8b --suggest --world-size 8 --gpu-memory 80
diff tiny_llama tiny_qwen2 --exit-code
snapshot --check
snapshot
init fresh
eject loop lr=2 --to faster
bind fractions.Fraction
check loop
run loop --dry-run
run loop --run-dir finished
run loop crash_at=2 bad_attempts=1 --run-dir crashed
run loop -m lr=1,2 --max-parallel 2
status latest
status crashed
runs --sort loss --reverse -n 3
logs crashed --rank 0 --attempt 0
verify finished
verify crashed
report finished crashed --to report.html
resume crashed --dry-run
resume crashed
cancel finished
rerun finished
run loop --after finished --run-dir later
status later --follow
clean --state succeeded --dry-run
clean finished --yes`;

test("each command of a script exits as it did, and its --json has every field that it had", async () => {
  const [oldProject, newProject] = [loopProject(), loopProject()];
  for (const line of SCRIPT.trim().split("\n")) {
    const args = [...line.split(" "), "--json"];
    const [then, now] = await Promise.all([release.recipe(oldProject, args), recipe(newProject, args)]);
    expect(then.stdout, `${line}\n${then.stderr}`).not.toBe("");
    expect.soft(now.exitCode, `${line}\n${now.stderr}`).toBe(then.exitCode);
    const [had, has] = [then, now].map(({ stdout }) => new Set(fieldsOf(documentsIn(stdout))));
    const lost = [...had].filter((field) => !has.has(field));
    expect.soft(lost, line).toEqual([]);
  }
});

/** Some commands print one JSON document, and others print one on each line. */
const documentsIn = (text) => text.split(/\n(?=[{[])/).map((document) => JSON.parse(document));

test.each([
  ["custom-callback", ["descent", "lr=1.1"], "failed", { noSpikes: "failed" }],
  ["hydra-app", ["descent", "optimizer=momentum"], "succeeded", {}],
])("the release's example %s runs", async (name, args, state, results) => {
  const dir = folder();
  cpSync(join(release.dir, "examples", name), dir, { recursive: true });
  const run = await jsonOf(recipe(dir, ["run", ...args, "--json"]), state === "failed" ? 1 : 0);
  expect([run.state, Object.fromEntries(run.checks.map(({ name, result }) => [name, result]))]).toEqual([
    state,
    results,
  ]);
});
