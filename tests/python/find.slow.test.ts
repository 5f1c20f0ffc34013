import { existsSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, folder, recipe } from "../support/cli.ts";

async function bareMachine() {
  const [cache, bin] = [folder(), folder()];
  // The interpreter behind the tests' environment, which has no PyTorch.
  await execa(devPython, ["-m", "venv", "--without-pip", join(cache, "bare")]);
  const git = (await execa("sh", ["-c", "command -v git"])).stdout;
  symlinkSync(git, join(bin, "git"));
  return { RECIPE_PYTHON: undefined, RECIPE_CACHE: cache, PATH: `${join(cache, "bare/bin")}:${bin}` };
}

test("the Python on PATH is taken if it has PyTorch", async () => {
  const env = { ...(await bareMachine()), PATH: dirname(devPython) };
  const { stdout, exitCode } = await recipe(folder(), ["doctor"], { env });
  expect(stdout).toMatch(/ok +python +python3 \(from PATH\): Python 3\.\d+\.\d+, PyTorch 2\./);
  expect(exitCode).toBe(0);
});

test("a project's own json.py does not make its Python look broken", async () => {
  const env = await bareMachine();
  const named = { ...env, RECIPE_PYTHON: "python3" };
  const { stderr } = await recipe(folder({ "json.py": "" }), ["run", "tiny_llama"], { env: named });
  expect(stderr).toContain("RECIPE_PYTHON names python3, which has no PyTorch");
});

test("doctor names the way out when no Python has PyTorch", async () => {
  const { stdout, exitCode } = await recipe(folder(), ["doctor"], { env: await bareMachine() });
  expect(stdout).toContain("none with PyTorch was found. Run `recipe setup`");
  expect(exitCode).toBe(3);
});

test("RECIPE_PYTHON beats launcher.python, and one that does not run is named", async () => {
  const dir = folder();
  const args = ["run", "tiny_llama", "launcher.python=/nowhere/configured"];
  const fromEnvironment = await recipe(dir, args, { env: { RECIPE_PYTHON: "/nowhere/python" } });
  expect(fromEnvironment.stderr).toContain("RECIPE_PYTHON names /nowhere/python, which does not run");
  const configured = await recipe(dir, args, { env: { RECIPE_PYTHON: undefined } });
  expect(configured.stderr).toContain("launcher.python names /nowhere/configured");
  expect(configured.exitCode).toBe(3);
});

test("run announces the set-up, and a failed install leaves no run and no environment", async () => {
  const [dir, env] = [folder(), { ...(await bareMachine()), PIP_NO_INDEX: "1", PIP_FIND_LINKS: folder() }];
  const result = await recipe(dir, ["run", "tiny_llama"], { env });
  expect(result.stderr).toContain("`recipe setup` runs first");
  expect(result.stderr).toMatch(/No matching distribution found for torch[\s\S]*RECIPE_PYTHON/);
  expect(result.exitCode).toBe(3);
  expect(existsSync(join(dir, "runs"))).toBe(false);
  expect((await recipe(dir, ["doctor"], { env })).stdout).toContain("none with PyTorch was found");
});
