// The wheel, installed with the real pip and uv under paths with spaces, on a PATH that has neither Node nor Python.
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { buildWheel } from "../../scripts/wheel/build.mjs";
import { hashFile } from "../../src/base/digest.ts";
import { project as slurmProject, succeeds } from "../launchers/slurm/project.ts";
import { devPython, folder, recipe, until, writeFiles } from "../support/cli.ts";
import { useCluster } from "../support/cluster.ts";
import { commitAll } from "../support/runs.ts";
import { startUi } from "../support/ui.ts";
import { linkPrograms, useWheel } from "../support/wheel.ts";

const home = join(folder(), "my $home's folder");
const [tools, venv, other, toolEnv] = ["tools", "venv", "other", "uv/recipe-run"].map((name) => join(home, name));
const commands = { pip: join(venv, "bin/recipe"), "uv tool": join(home, "bin/recipe") };
const bare = { PATH: tools, HOME: home, RECIPE_CACHE: join(home, "cache"), NO_COLOR: "1" };
const activated = (dir) => ({ VIRTUAL_ENV: dir, PATH: `${dir}/bin:${tools}` });
const start = (program, cwd, args, env = {}) =>
  execa(program, args, { cwd, env: { ...bare, ...env }, extendEnv: false, reject: false });
const uv = (args, env) => execa(join(dirname(devPython), "uv"), ["--offline", "--no-cache", ...args], { env });
let wheel = "";

useWheel(join(home, "wheels"), async (built) => {
  wheel = built;
  mkdirSync(tools);
  await linkPrograms(["bash", "sh", "git", "ps", "env"], tools);
  for (const dir of [venv, other]) await execa(devPython, ["-m", "venv", "--without-pip", dir]);
  await execa(devPython, ["-m", "pip", "--python", join(venv, "bin/python"), "install", "--no-index", wheel]);
  const places = { UV_TOOL_DIR: dirname(toolEnv), UV_TOOL_BIN_DIR: join(home, "bin") };
  await uv(["tool", "install", "--python", devPython, wheel], places);
});

/** A project whose function reports its Python and its worker, and whose command task reports its Python. */
const probes = () =>
  folder({
    "recipe.yaml": "",
    "where.py": `import sys, recipe_worker
def main(config): print(f"prefix={sys.prefix};worker={recipe_worker.__file__}")
if __name__ == "__main__": main({})`,
    "recipes/function.ts": `import { defineRecipe, pythonFunction } from "recipe-run";
      export default defineRecipe({ task: pythonFunction("where.main"), config: {} });`,
    "recipes/command.ts": `import { command, defineRecipe } from "recipe-run";
      export default defineRecipe({ task: command(["python", "where.py"]), config: {} });`,
  });

async function seenBy(program, args, env) {
  const { stdout, stderr } = await succeeds(start(program, probes(), args, env));
  const [, prefix, worker] = /prefix=(.*);worker=(.*)/.exec(stdout + stderr);
  return { prefix, worker };
}

test("the wheel is under 60 MB, its record is right, and it holds this Node and its licence", async () => {
  expect(statSync(wheel).size).toBeLessThan(60e6);
  const check = `import base64, csv, hashlib, sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
*names, record = wheel.namelist()
digest = lambda name: base64.urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest()).decode().rstrip("=")
expected = [[name, "sha256=" + digest(name), str(wheel.getinfo(name).file_size)] for name in names]
assert list(csv.reader(wheel.read(record).decode().splitlines())) == [*expected, [record, "", ""]]
print([name for name in names if wheel.read(name)[:4] in (b"\\x7fELF", b"\\xcf\\xfa\\xed\\xfe")])
print(wheel.read(record.replace("RECORD", "licenses/node/LICENSE")).decode())`;
  const [programs, licence] = (await execa(devPython, ["-c", check, wheel])).stdout.split("\n");
  // The tag speaks for these two, so there must be no other native code.
  expect(programs).toMatch(/^\['[^']*\/node', '[^']*\/bin\/esbuild'\]$/);
  expect(licence).toContain("Node.js is licensed");
  expect(hashFile(join(venv, "lib/recipe-run/node"))).toBe(hashFile(process.execPath));
});

test("a Node that has no licence with it is refused, and no wheel is written", async () => {
  const dir = folder({ "bin/node": readFileSync(process.execPath), LICENSE: "That of something else." });
  await expect(buildWheel(dir, join(dir, "bin/node"))).rejects.toThrow("Node's licence must go with");
  expect(readdirSync(dir)).toEqual(["LICENSE", "bin"]);
});

describe.each(Object.entries(commands))("installed with %s, the command", (_, command) => {
  test("serves the live view", async () => {
    const ui = await startUi(folder(), { start: (cwd, args) => start(command, cwd, args) });
    expect((await ui.get("/")).text).toContain("This project has no runs yet.");
  });

  test("makes a project, and runs, binds, checks and compares it", async () => {
    const dir = join(folder(), "my project");
    const cli = (...args) => start(command, dir, args);
    await succeeds(start(command, dirname(dir), ["init", "my project"]));
    const { stdout } = await succeeds(cli("run", "hello", "--json"));
    expect(JSON.parse(stdout)).toMatchObject({ state: "succeeded", step: 10 });

    writeFiles(dir, { "models.py": "def net(width: int = 4): ..." });
    await succeeds(cli("bind", "models.net"));
    expect(readFileSync(join(dir, "recipes/bindings.ts"), "utf8")).toContain("width");
    await commitAll(dir);
    const hello = readFileSync(join(dir, "recipes/hello.ts"), "utf8");
    writeFiles(dir, { "recipes/hello.ts": hello.replace("lr: 0.1", "lr: 0.2") });
    expect((await cli("diff", "--base", "HEAD")).stdout).toMatch(/lr +0\.1 -> 0\.2/);

    await succeeds(cli("check"));
    // It takes the types of Node and of zod to see these.
    const mistakes =
      'import { z } from "zod";\nconst a: number = process.cwd();\nconst b: 1 = z.boolean().parse(true);';
    writeFiles(dir, { "recipes/hello.ts": `${mistakes}\n${hello}` });
    const { exitCode, stdout: found } = await cli("check");
    expect(found).toMatch(/'string' is not assignable to type 'number'[\s\S]*'boolean' is not assignable to type '1'/);
    expect(exitCode).toBe(2);
  });

  test.for([
    ["plan", "small_llama", "--json"],
    ["plan", "tiny_llama", "no such=key *", ""],
  ])("prints and exits as npm's does for %s %s %s", async (args) => {
    const { stdout, stderr, exitCode } = await recipe(folder(), args);
    expect(await start(command, folder(), args)).toMatchObject({ stdout, stderr, exitCode });
  });

  test("completes words in bash", async () => {
    const line = 'eval "$(recipe completion bash)"; COMP_LINE="recipe run tiny_ll" COMP_POINT=18';
    const script = `${line}; _recipe recipe tiny_ll; echo "\${COMPREPLY[@]}"`;
    const PATH = `${dirname(command)}:${tools}`;
    expect((await start("bash", folder(), ["-c", script], { PATH })).stdout).toBe("tiny_llama");
  });

  test("stops a run cleanly on Ctrl-C, and resumes it", async () => {
    const { dir } = slurmProject({ settings: () => ({ ssh: { host: "unused" }, dir: "/unused" }) });
    const run = start(command, dir, ["run", "job", "hold_at=1", "--run-dir", "runs/one", "--json"]);
    await until(() => existsSync(join(dir, "runs/one/attempts/0/holding-0")));
    run.kill("SIGINT");
    const { exitCode, stdout } = await run;
    expect([exitCode, JSON.parse(stdout)]).toMatchObject([130, { state: "stopped", step: 1 }]);
    const resumed = await succeeds(start(command, dir, ["resume", "runs/one", "--json"]));
    expect(JSON.parse(resumed.stdout)).toMatchObject({ state: "succeeded", step: 3 });
  });

  test("gives workers the shell's exported functions, and does not run BASH_ENV", async () => {
    const env = { "BASH_FUNC_module%%": "() { :; }", BASH_ENV: join(folder({ rc: "exit 9" }), "rc") };
    const { stdout } = await succeeds(start(command, folder(), ["exec", "--no-python", "env"], env));
    expect(stdout).toContain("BASH_FUNC_module%%=() {");
  });

  describe("on a cluster", () => {
    const cluster = useCluster();

    test("sends its own Node, which supervises a Slurm job", async () => {
      const lab = slurmProject(cluster, { node: undefined });
      const { stderr, stdout } = await start(command, lab.dir, ["run", "job", "--on", "lab", "loss=99", "--json"]);
      expect(stderr).toContain("Sent Node to lab");
      expect(JSON.parse(stdout)).toMatchObject({ state: "failed", message: "lossBelow: the loss is 99" });
      expect(await cluster.asUser("ls recipe/node")).toBe(hashFile(join(venv, "lib/recipe-run/node")));
      await succeeds(start(command, lab.dir, ["run", "job", "--on", "lab"]));
    });
  });
});

describe("the Python of a run", () => {
  test.for([
    ["run", "function"],
    ["run", "command"],
    ["exec", "where.py"],
  ])("is that of the environment that pip installed into, though it is not activated: %s %s", async (args) => {
    const { prefix } = await seenBy(commands.pip, args, { PATH: `${other}/bin:${tools}` });
    expect(prefix).toBe(venv);
  });

  test("is that of the environment whose command is named by its path, whichever is activated", async () => {
    expect((await seenBy(commands.pip, ["run", "function"], activated(other))).prefix).toBe(venv);
  });

  test("is the activated one's if the command comes from further along PATH, or through a link", async () => {
    const behind = { ...activated(other), PATH: `${other}/bin:${venv}/bin:${tools}` };
    expect((await seenBy("recipe", ["run", "function"], behind)).prefix).toBe(other);
    symlinkSync("venv/bin/recipe", join(home, "link"));
    expect((await seenBy(join(home, "link"), ["run", "function"], activated(other))).prefix).toBe(other);
  });

  test("is the one that RECIPE_PYTHON names", async () => {
    const env = { RECIPE_PYTHON: join(other, "bin/python") };
    expect((await seenBy(commands.pip, ["run", "function"], env)).prefix).toBe(other);
  });

  test("is a tool's own only where PATH has none", async () => {
    const prefixWith = async (env) => (await seenBy(commands["uv tool"], ["run", "function"], env)).prefix;
    expect(await prefixWith(activated(other))).toBe(other);
    expect(await prefixWith({ PATH: `${other}/bin:${tools}` })).toBe(other);
    expect(await prefixWith({})).toBe(toolEnv);
  });

  test("imports the run's own recipe_worker, though the installed one can be imported too", async () => {
    const { worker: installed } = await seenBy(join(venv, "bin/python"), ["where.py"]);
    expect(installed).toContain("site-packages/recipe_worker/");
    const first = `+launcher.env.PYTHONPATH=${JSON.stringify(dirname(dirname(installed)))}`;
    for (const args of [["function"], ["command"], ["function", first], ["command", first]]) {
      const { worker } = await seenBy(commands.pip, ["run", ...args]);
      expect(worker, `${args}`).toContain("node_modules/recipe-run/worker/recipe_worker/");
    }
  });
});

test("a copy of the command says what it lacks", async () => {
  const copy = join(folder(), "recipe");
  copyFileSync(commands.pip, copy);
  expect(await start(copy, home, ["list"])).toMatchObject({
    exitCode: 3,
    stderr: expect.stringContaining("link to it"),
  });
});

test("pip uninstalls all of it, after it has been used", async () => {
  await execa(devPython, ["-m", "pip", "--python", join(venv, "bin/python"), "uninstall", "--yes", "recipe-run"]);
  expect(readdirSync(venv, { recursive: true }).filter((path) => path.includes("recipe"))).toEqual([]);
});
