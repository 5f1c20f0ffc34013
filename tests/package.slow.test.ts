import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { devPython, folder, root } from "./support/cli.ts";
import { startUi } from "./support/ui.ts";

const prefix = folder();
const installed = (cwd, ...args) =>
  execa(join(prefix, "node_modules/.bin/recipe"), args, { cwd, env: { RECIPE_PYTHON: devPython } });

beforeAll(async () => {
  // Packing a checkout builds it anew, which would pull dist/ from under the other tests.
  const staged = folder();
  const manifest = (await import("../package.json")).default;
  const parts = [...manifest.files.filter((part) => !part.startsWith("!")), "README.md"];
  for (const part of parts) cpSync(join(root, part), join(staged, part), { recursive: true });
  writeFileSync(join(staged, "package.json"), JSON.stringify({ ...manifest, scripts: {} }));
  const { stdout } = await execa("npm", ["pack", "--silent"], { cwd: staged });
  await execa("npm", ["install", "--prefix", prefix, "--ignore-scripts", "--prefer-offline", join(staged, stdout)]);
});

test("the installed command trains, in an empty folder, a recipe that imports recipe-run", async () => {
  const dir = folder({
    "mine.ts": `import { sampleText, smallLlama, trainData, trainingRecipe } from "recipe-run";
      export default trainingRecipe({
        model: smallLlama({ num_layers: 1, hidden_size: 32, ffn_hidden_size: 64, vocab_size: 512 }),
        data: trainData({ paths: [sampleText], seq_length: 16, micro_batch_size: 2, global_batch_size: 2 }),
        trainer: { max_iter: 100, stop_on_step: 2 },
      });`,
  });
  expect((await installed(dir, "list")).stdout).toContain("small_llama");
  expect(JSON.parse((await installed(dir, "run", "mine.ts", "--json")).stdout)).toMatchObject({
    state: "stopped",
    step: 2,
  });
  expect((await installed(dir, "resume", "latest", "--dry-run")).stdout).toContain("attempts/1");
});

test("the installed command serves the live view with its script", async () => {
  const ui = await startUi(folder(), { start: (cwd, args) => installed(cwd, ...args) });
  expect((await ui.get("/")).text).toContain("This project has no runs yet.");
  expect((await ui.get("/ui.js")).text).toContain("data-chart");
});

test("a shipped recipe has the same plan wherever the package is", async () => {
  const args = ["plan", "small_llama", "--json"];
  const fromCheckout = await execa(process.execPath, [join(root, "dist/recipe.js"), ...args], { cwd: folder() });
  expect((await installed(folder(), ...args)).stdout).toBe(fromCheckout.stdout);
});

test("a program compiles, launches, judges and opens a run through the library", async () => {
  writeFileSync(
    join(prefix, "program.mjs"),
    `import { compile, defineCallback, defineRecipe, diffPlans, launch, loadRecipe, openRun, pythonFunction, readPlan, z } from "recipe-run";
     const tiny = await loadRecipe("tiny_llama");
     const [change] = diffPlans(compile(tiny), compile(tiny, ["trainer.seed=1"])).changes;
     const grumpy = defineCallback("grumpy", z.object({}), { onRunEnd: ({ fail }) => fail("no") });
     const plan = compile(defineRecipe({ task: pythonFunction("builtins.len"), config: { a: 1 }, callbacks: [grumpy()] }));
     const run = await launch(plan);
     const { message } = await run.wait();
     const opened = await openRun(run.id);
     const [{ value }] = opened.events();
     console.log(JSON.stringify([change.path, message, (await opened.status()).state, value, readPlan(run.dir).hash === plan.hash]));`,
  );
  const { stdout } = await execa(process.execPath, ["program.mjs"], { cwd: prefix, env: { RECIPE_PYTHON: devPython } });
  expect(JSON.parse(stdout)).toEqual(["trainer.seed", "grumpy: no", "failed", 1, true]);
});
