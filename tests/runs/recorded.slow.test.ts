import { mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { readPlan } from "recipe-run";
import { expect, test } from "vitest";
import { devPython, folder, recipe, writeFiles } from "../support/cli.ts";
import { loopProject, status } from "../support/runs.ts";

const judged = (hooks, prelude = "") => `
import { defineCallback, z } from "recipe-run";
import loop from "./loop.ts";
${prelude}
export default loop.with({ callbacks: ["a", "b"].map((name) => defineCallback(name, z.object({}), ${hooks})()) });
`;

const SCRIPT_RECIPE = `
import { defineRecipe, pythonScript } from "recipe-run";
export default defineRecipe({ task: pythonScript("go.py"), config: {} });
`;
const FAILS_ONCE = `
import os, sys
print(open("data/words.txt").read())
sys.exit(os.environ["RECIPE_ATTEMPT"] == "0")
`;

test("a callback whose promise never settles fails the run", async () => {
  const dir = loopProject({ "recipes/judged.ts": judged("{ onRunEnd: () => new Promise(() => {}) }") });
  const { exitCode, stdout } = await recipe(dir, ["run", "judged"]);
  expect(stdout).toMatch(/failed +b +its promise in onRunEnd never settled/);
  expect(exitCode).toBe(1);
});

test("Ctrl-C gets the better of a callback that hangs", async () => {
  const hangs = `{ onStep: () => new Promise(() => setInterval(() => console.error("hanging"), 50)) }`;
  const running = recipe(loopProject({ "recipes/judged.ts": judged(hangs) }), ["run", "judged"]);
  for await (const line of running.iterable({ from: "stderr" })) if (line === "hanging") running.kill("SIGINT");
  expect((await running).exitCode).toBe(130);
});

test("cancel does not claim to have ended a run on another machine", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "--run-dir", "out"]);
  for (const file of ["status.json", "attempts/0/exit.json"]) rmSync(join(dir, "out", file));
  writeFiles(dir, { "out/attempts/0/owner.json": JSON.stringify({ host: "elsewhere", pid: 1, started: "" }) });
  const { exitCode, stderr } = await recipe(dir, ["cancel", "out"]);
  expect(stderr).toContain("was not cancelled, since its state is unknown: it was started on elsewhere");
  expect(exitCode).toBe(3);
});

test("each plan of a run keeps its own callbacks, also where the recipe reads a file as it loads", async () => {
  const reading = `import { readFileSync } from "node:fs"; readFileSync(new URL("../loop.py", import.meta.url));`;
  const dir = loopProject({ "recipes/judged.ts": judged(`{ onRunEnd: () => "first" }`, reading) });
  const verdict = async (...args) => JSON.parse((await recipe(dir, [...args, "--json"])).stdout).checks[1].message;
  await recipe(dir, ["run", "judged", "--run-dir", "runs/out"]);
  await recipe(dir, ["resume", "runs/out", "steps=4", "--allow-changes"]);
  expect(await verdict("verify", "runs/out")).toBe("first");

  writeFiles(dir, { "recipes/judged.ts": judged(`{ onRunEnd: () => "second" }`) });
  expect(await verdict("resume", "runs/out", "steps=5", "--allow-changes", "--current-code")).toBe("second");
  expect(await verdict("rerun", "runs/out")).toBe("first");
  expect(await verdict("run", "runs/out")).toBe("first");
});

test("a path that a recipe builds from its own place is the same when it is resumed", async () => {
  const placed = `import loop from "./loop.ts"; export default loop.with({ note: import.meta.dirname });`;
  const dir = loopProject({ "recipes/placed.ts": placed });
  await recipe(dir, ["run", "placed", "crash_at=2", "--run-dir", "runs/out"]);
  expect((await recipe(dir, ["resume", "runs/out", "crash_at=0"])).exitCode).toBe(0);
  expect(readPlan(join(dir, "runs/out/attempts/1/plan.json")).config.note).toBe(join(dir, "recipes"));
});

test("a run resumes in a project that has been moved, and has lost its script", async () => {
  const top = folder({
    "old/recipe.yaml": "code: { exclude: [data] }",
    "old/recipes/go.ts": SCRIPT_RECIPE,
    "old/go.py": FAILS_ONCE,
    "old/data/words.txt": "the words",
  });
  await recipe(join(top, "old"), ["run", "go", "--detach"]);
  await recipe(join(top, "old"), ["status", "latest", "--follow"]);
  const dir = join(top, "new");
  renameSync(join(top, "old"), dir);
  rmSync(join(dir, "go.py"));

  const resumed = await recipe(dir, ["resume", "latest"], { env: { RECIPE_PYTHON: relative(dir, devPython) } });
  expect(resumed.stderr).toContain("[rank 0] the words");
  expect(resumed.exitCode).toBe(0);
  expect((await recipe(dir, ["rerun", "latest"])).stderr).toContain("[rank 0] the words");
});

test("an empty --run-dir is filled and not replaced, by one launch of two", async () => {
  const dir = loopProject();
  mkdirSync(join(dir, "out"));
  const { ino } = statSync(join(dir, "out"));
  const both = await Promise.all([0, 1].map(() => recipe(dir, ["run", "loop", "--run-dir", "out"])));
  expect(both.map(({ exitCode }) => exitCode).sort()).toEqual([0, 2]);
  expect(statSync(join(dir, "out")).ino).toBe(ino);
  expect((await status(dir, "out")).state).toBe("succeeded");
  expect((await recipe(dir, ["run", "loop", "--run-dir", "loop.py"])).stderr).toContain("loop.py is a file");
});
