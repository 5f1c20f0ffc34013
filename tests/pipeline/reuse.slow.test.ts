import { chmodSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { folder, until } from "../support/cli.ts";
import { each, localPipeline } from "./support.ts";

vi.setConfig({ maxConcurrency: 2 });

const program = (body, imports = "") => `${imports}\ndef main(config):\n    ${body}\n`;
const NOTHING = program("return 1");

/** A pipeline of one stage that has run once, and would now be reused. */
async function afterOneRun(stage, files, { before, ...options } = {}) {
  const flow = localPipeline(`one: ${stage}`, { "main.py": NOTHING, ...files }, before);
  const first = await flow.run([], options);
  expect(await flow.reasons([], options)).toEqual({});
  return { ...flow, first, reason: async (...args) => (await flow.reasons(...args)).one };
}

describe.concurrent("the project's files", () => {
  test("a module counts only for the stages that import it", async () => {
    const flow = localPipeline(`pre: call("train.main"), score: { recipe: call("evaluate.main"), after: ["pre"] }`, {
      "train.py": program("return model.SIZE", "import model"),
      "model.py": "SIZE = 1",
      "evaluate.py": NOTHING,
    });
    await flow.run();
    flow.write({ "README.md": "Notes", "unused.py": "" });
    expect(await flow.reasons()).toEqual({});
    flow.write({ "evaluate.py": program("return 2") });
    expect(await flow.reasons()).toEqual({ score: expect.stringContaining("evaluate.py has changed") });
    flow.write({ "model.py": "SIZE = 2" });
    expect((await flow.reasons()).pre).toContain("model.py has changed");
    flow.write({ "model.py": "SIZE = 1", "evaluate.py": NOTHING });
    expect(await flow.reasons()).toEqual({});
  });

  test.for([
    ["a file that it opens", 'open("prompt.md").read()', { "prompt.md": "b" }],
    ["a new file in a folder that it lists", 'import glob; glob.glob("plugins/*.py")', { "plugins/b.py": "" }],
    ["a module that it tried to import", 'exec("try: import extra\\nexcept ImportError: pass")', { "extra.py": "" }],
    ["a module that it only looked for", 'import importlib.util as u; u.find_spec("extra")', { "extra.py": "" }],
    ["a module that it imports by its name", 'import importlib; importlib.import_module("lazy")', { "lazy.py": "#" }],
    ["a file that it runs by its path", 'import runpy; runpy.run_path("lazy.py")', { "lazy.py": "#" }],
    ["a file that a native reader may have read", "pass", { "weights.bin": "b" }],
    ["any code, if it starts a program", 'import os; os.system("true")', { "lazy.py": "#" }],
    [
      "a module that a spawned worker imports",
      'import multiprocessing as m; p = m.get_context("spawn").Process(target=__import__, args=["lazy"]); p.start(); p.join()',
      { "lazy.py": "#" },
    ],
  ])("%s counts", async ([, body, change]) => {
    const files = { "prompt.md": "a", "plugins/a.py": "", "lazy.py": "", "weights.bin": "a" };
    const flow = await afterOneRun('call("main.main")', { "main.py": program(body), ...files });
    flow.write(change);
    expect(await flow.reason()).toContain(`${Object.keys(change)[0]} has changed`);
  });

  test.for([
    ["a glob with a fixed name", 'import glob; glob.glob("data/*/train.txt")', "data/a/train.txt"],
    ["pathlib's glob", 'import pathlib; list(pathlib.Path("ignored").glob("*/done"))', "ignored/a/done"],
    ["a test of existence", 'import os; os.path.exists("ignored/done")', "ignored/done"],
    ["a size", 'import os; os.path.getsize("data/a/x")', "data/a/x"],
    ["a path among the runs", 'open(config["top"] + "/runs/mine/x").read()', "runs/mine/x"],
    ["a module from outside", 'import sys; sys.path.append(config["outside"]); import shared', "OUTSIDE/shared.py"],
  ])("a file that it knows through %s counts, even with a list of inputs", async ([, body, changed]) => {
    const outside = folder({ "shared.py": "" });
    const files = { "main.py": program(body), ".gitignore": "ignored/", "data/a/x": "", "ignored/a/x": "" };
    const flow = localPipeline('one: { recipe: call("main.main", { top: "", outside: "" }), inputs: [] }', files);
    const places = [`one.top=${flow.dir}`, `one.outside=${outside}`];
    flow.write({ "runs/mine/x": "" });
    await flow.run(places);
    expect(await flow.reasons(places)).toEqual({});
    writeFileSync(resolve(flow.dir, changed.replace("OUTSIDE", outside)), "1");
    expect((await flow.reasons(places)).one).toContain(`${changed.replace("OUTSIDE", outside)} has changed`);
  });

  test("its own output in an ignored folder does not count, and the functions that it asks with work as ever", async () => {
    const body = `import os, pickle, shutil
    assert pickle.loads(pickle.dumps(os.stat)) is os.stat and shutil.rmtree.avoids_symlink_attacks
    os.makedirs("ignored/new", exist_ok=True)
    if not os.path.exists("ignored/new/out"): shutil.copy2("main.py", "ignored/new/out")`;
    const flow = await afterOneRun('call("main.main")', {
      "main.py": program(body),
      ".gitignore": "ignored/",
      "ignored/x": "",
    });
    await flow.command(["report", "latest"]);
    expect(await flow.reason()).toBeUndefined();
  });

  test("all the code counts for a command", async () => {
    const flow = await afterOneRun('defineRecipe({ task: command(["true"]), config: {} })');
    flow.write({ "main.py": "" });
    expect(await flow.reason()).toContain("main.py has changed");
  });

  test("a list of inputs replaces the guess, and covers what git ignores", async () => {
    const files = { ".gitignore": "data/\n", "data/raw/a.txt": "a", "weights.bin": "a" };
    const flow = await afterOneRun('{ recipe: call("main.main"), inputs: ["data/raw/**"] }', files);
    flow.write({ "weights.bin": "b", "data/raw/a.txt": "a" });
    expect(await flow.reason()).toBeUndefined();
    flow.write({ "data/raw/a.txt": "b" });
    expect(await flow.reason()).toBe("the input data/raw/** has changed");
    flow.write({ "data/raw/a.txt": "a", "data/raw/b.txt": "" });
    expect(await flow.reason()).toBe("the input data/raw/** has changed");
    rmSync(join(flow.dir, "data"), { recursive: true });
    expect((await flow.command(["run", "flow"], { exitCode: 2 })).stderr).toContain("matches no file");
  });

  test("a file that the config names counts, also behind a link", async () => {
    const flow = localPipeline('one: { recipe: call("main.main", { path: "link.bin" }), inputs: [] }', {
      ...{ "main.py": NOTHING, ".gitignore": "big/\n", "big/a.bin": "a" },
    });
    symlinkSync("big/a.bin", join(flow.dir, "link.bin"));
    await flow.run();
    flow.write({ "big/a.bin": "b" });
    expect(await flow.reasons()).toEqual({ one: "the content of link.bin has changed" });
  });

  test("an unchanged input is not read again", async () => {
    const hook = `
      const fs = require("fs");
      for (const name of ["openSync", "readFileSync", "createReadStream"]) {
        const real = fs[name];
        fs[name] = (path, ...rest) => (/corpus/.test(path) && console.error("read the corpus"), real(path, ...rest));
      }
      require("module").syncBuiltinESMExports();`;
    const flow = await afterOneRun('{ recipe: call("main.main"), inputs: ["corpus.txt"] }', {
      ...{ "corpus.txt": "a".repeat(100_000), "hook.cjs": hook },
    });
    const watched = () => flow.command(["run", "flow", "--dry-run"], { env: { NODE_OPTIONS: "--require ./hook.cjs" } });
    expect((await watched()).stderr).not.toContain("read the corpus");
    chmodSync(join(flow.dir, "corpus.txt"), 0o600);
    expect(await watched()).toMatchObject({ stderr: /read the corpus/, stdout: expect.stringContaining("reuses") });
  });
});

describe.concurrent("the plan", () => {
  test("keys, ranks and the environment count, and the time limit does not", async () => {
    const config = '{ lr: 1, home: "${oc.env:PLACE}", token: secret("TOKEN") }';
    const env = { PLACE: "a", TOKEN: "first" };
    const flow = await afterOneRun(`call("main.main", ${config})`, {}, { env });
    const reason = (args, more) => flow.reason(args, { env: { ...env, ...more } });
    expect(await reason(["one.lr=2"])).toBe("lr has changed");
    expect(await reason(["one.launcher.nproc_per_node=2"])).toBe("its number of ranks has changed");
    expect(await reason(["+one.launcher.env.MODE=fast"])).toBe("launcher.env.MODE has changed");
    expect(await reason([], { PLACE: "b" })).toBe("the late value of home has changed");
    expect(await reason(["one.launcher.time=2h"], { TOKEN: "second" })).toBeUndefined();
  });

  test("another version of a package counts", async () => {
    const metadata = (version) => ({
      [`site/extra-${version}.dist-info/METADATA`]: `Name: extra\nVersion: ${version}\n`,
    });
    const flow = localPipeline('one: { recipe: call("main.main"), inputs: [] }', {
      "main.py": NOTHING,
      ...metadata(1),
    });
    const options = { env: { PYTHONPATH: join(flow.dir, "site") } };
    await flow.run([], options);
    expect(await flow.reasons([], options)).toEqual({});
    rmSync(join(flow.dir, "site"), { recursive: true });
    flow.write(metadata(2));
    expect((await flow.reasons([], options)).one).toContain("package extra: 1 then, 2 now");
  });

  test("a run must pass today's callbacks", async () => {
    const before = `const below = defineCallback("below", z.strictObject({}), {
      onStep({ event, fail }) { if (event.loss > 9) fail("the loss is too high"); } });`;
    const body = "r = Reporter(); r.train_start(step=0, max_steps=1); r.step(1, loss=5); r.train_end(1)";
    const files = { "main.py": program(body, "from recipe_worker import Reporter") };
    const flow = await afterOneRun('call("main.main", {}, { callbacks: [below()] })', files, { before });
    flow.edit("recipes/flow.ts", "> 9", "> 8");
    expect(await flow.reason()).toBeUndefined();
    flow.edit("recipes/flow.ts", "> 8", "> 4");
    expect(await flow.reason()).toContain("it fails today's callbacks: below: the loss is too high");
    expect((await flow.status(flow.first.id)).state).toBe("succeeded");
  });

  test("a sweep trains the shared stage once", async () => {
    const flow = localPipeline(`pre: call("main.main"), sft: call("main.main", { lr: 1, from: "\${stage:pre.dir}" })`, {
      "main.py": NOTHING,
    });
    const swept = await flow.run(["-m", "sft.lr=1,2"]);
    expect(each(swept, "varied")).toEqual({ pre: undefined, "sft[0]": ["sft.lr=1"], "sft[1]": ["sft.lr=2"] });
    expect(await flow.reasons(["-m", "sft.lr=2,3"])).toEqual({ "sft[1]": "lr has changed" });
  });
});

describe.concurrent("earlier runs", () => {
  const WRITES = program('(current_job().run_dir / "out").write_text("ab")', "from recipe_worker.job import *");

  test.for([
    ["an output that is gone", (dir) => rmSync(join(dir, "out")), "its output out is gone"],
    ["an output that was cut short", (dir) => writeFileSync(join(dir, "out"), "a"), "its output out has been changed"],
    ["an output that was overwritten", (dir) => writeFileSync(join(dir, "out"), "ba"), "out has been changed"],
    ["a damaged record of outputs", (dir) => writeFileSync(join(dir, "attempts/0/outputs.json"), "["), "no record"],
    ["a folder that is gone", (dir) => rmSync(dir, { recursive: true }), "no earlier run"],
  ])("%s prevents reuse", async ([, damage, reason]) => {
    const flow = await afterOneRun('call("main.main")', { "main.py": WRITES });
    damage(flow.first.stages.one.dir);
    expect(await flow.reason()).toContain(reason);
    expect((await flow.run()).stages.one).toMatchObject({ state: "succeeded", reused: false });
  });

  test("--fresh repeats a stage and its children, and --reuse takes the run that it names", async () => {
    const flow = localPipeline(
      `pre: call("main.main", { lr: 1 }), post: { recipe: call("main.main"), after: ["pre"] }`,
      {
        "main.py": NOTHING,
      },
    );
    const first = await flow.run();
    expect(each(await flow.run(["--fresh", "pre"]), "reused")).toEqual({ pre: false, post: false });
    const taken = await flow.run(["pre.lr=2", "--reuse", `pre=${first.stages.pre.id}`]);
    expect(each(taken, "id")).toEqual(each(first, "id"));
    expect((await flow.command(["run", "flow", "--fresh", "pro"], { exitCode: 2 })).stderr).toContain(
      "Did you mean pre",
    );
  });

  test("a run that is still going is joined only with the same code", async () => {
    const waits = program('import os, time\n    while not os.path.exists(config["gate"]): time.sleep(0.1)');
    const flow = localPipeline('one: call("main.main", { gate: "${run:dir}/go" })', { "main.py": waits });
    const first = await flow.run(["--detach"]);
    expect((await flow.command(["run", "flow", "--dry-run"])).stdout).toContain(`joins ${first.stages.one.id}`);
    flow.write({ "other.py": "" });
    expect((await flow.reasons()).one).toContain("it is still going, and other.py has changed");
    await flow.command(["cancel", first.id, "--force"]);
  });

  test("data that changes while a run goes on keeps it from being joined or reused", async () => {
    const body = `import os, time
    open("ignored/read").read(); open(config["gate"] + "-reached", "w").close()
    while not os.path.exists(config["gate"]): time.sleep(0.1)`;
    const stage = '{ recipe: call("main.main", { gate: "${run:dir}/go" }), inputs: ["ignored/input", "recorded"] }';
    const files = { "ignored/read": "a", "ignored/input": "a", recorded: "a" };
    const flow = localPipeline(`one: ${stage}`, { "main.py": program(body), ".gitignore": "ignored/", ...files });
    async function whileItWaits(change) {
      const { id, stages } = await flow.run(["--detach", "--fresh", "one"]);
      await until(() => existsSync(join(stages.one.dir, "go-reached")));
      await change();
      writeFileSync(join(stages.one.dir, "go"), "");
      await flow.command(["status", id, "--follow"]);
    }
    await whileItWaits(async () => {
      flow.write({ "ignored/read": "b" });
      expect((await flow.reasons()).one).toContain("it is still going, and ignored/read has changed");
    });
    await whileItWaits(() => flow.write({ "ignored/input": "b" }));
    flow.write({ "ignored/input": "a" });
    expect((await flow.reasons()).one).toContain("ignored/input was changed between its launch and its end");
    await whileItWaits(() => flow.write({ recorded: "b" }));
    flow.write({ recorded: "a" });
    expect(await flow.reasons()).toEqual({});
  });

  test("two stages that are alike keep their own runs", async () => {
    const flow = localPipeline('a: call("main.main"), b: call("main.main")', { "main.py": NOTHING });
    const first = await flow.run();
    expect(each(await flow.run(), "id")).toEqual(each(first, "id"));
  });

  test("a run outside a pipeline takes values from the run that it comes after", async () => {
    const single = (config) => `import { defineRecipe, pythonFunction } from "recipe-run";
      export default defineRecipe({ task: pythonFunction("copy_out.main", { instantiate: false }), config: ${config} });`;
    const copies = program('(current_job().run_dir / "out").write_text(open(config["file"]).read())', WRITES);
    const flow = await afterOneRun('call("main.main")', {
      ...{ "main.py": WRITES, "copy_out.py": copies, "recipes/next.ts": single('{ file: "${after:dir}/out" }') },
    });
    expect((await flow.command(["run", "next"], { exitCode: 2 })).stderr).toContain("needs --after with exactly one");
    const { dir } = await flow.json(["run", "next", "--after", flow.first.stages.one.id]);
    expect(readFileSync(join(dir, "out"), "utf8")).toBe("ab");
  });
});
