import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { devPython, until, writeFiles } from "../../support/cli.ts";
import { clusterHome, useCluster } from "../../support/cluster.ts";
import { flakyLink } from "../../support/flaky-link.mjs";
import { project, readJson, succeeds } from "./project.ts";

const cluster = useCluster();
const wheels = `${clusterHome}/wheels`;
const offline = `export UV_FIND_LINKS=${wheels} UV_OFFLINE=1 PIP_FIND_LINKS=${wheels} PIP_NO_INDEX=1`;
const addWheels = (...names) =>
  execa(devPython, [join(import.meta.dirname, "wheels.py"), cluster.outside(wheels), ...names]);

/** The real uv, which waits before it installs for as long as the file `hold` exists. */
const uv = `#!/bin/bash
if [[ $2 == install ]]; then echo $$ >>~/installs; while [[ -e ~/hold ]]; do sleep 0.1; done; fi
exec /run/opt/python/bin/uv "$@" $([[ $2 != install ]] || echo --no-index)`;
const home = (name) => cluster.outside(`${clusterHome}/${name}`);
const installs = () => (existsSync(home("installs")) ? readFileSync(home("installs"), "utf8").trim().split("\n") : []);

beforeAll(async () => {
  if (!cluster.dir) return;
  const ours = [
    "torch-2.11.0",
    "ijson-1",
    "numpy-2.0",
    "pyarrow-1",
    "safetensors-1",
    "sentencepiece-1",
    "tensorboard-1",
    "tokenizers-1",
  ];
  await addWheels("alpha-1.0:beta", "alpha-2.0:beta", "beta-1.0", "gamma-1.0", "uv-1.0", ...ours);
  writeFiles(home("tools"), { uv });
  await cluster.asRoot(`chmod +x ${clusterHome}/tools/uv`);
});

const TRAIN = `import os, sys, alpha
open(os.environ["RECIPE_RUN_DIR"] + "/seen-" + os.environ["RECIPE_ATTEMPT"], "w").write(alpha.VERSION)
sys.exit(0 if os.environ["RECIPE_ATTEMPT"] != "0" else 1)`;
const RECIPE = `import { defineRecipe, pythonScript } from "recipe-run";
export default defineRecipe({ task: pythonScript("train.py"), config: {} });`;

let count = 0;
function bare(files, { setup = [offline, "PATH=~/tools:$PATH"], ...more } = {}) {
  const settings = { python: undefined, dir: `${clusterHome}/lab ${count++}`, setup, ...more };
  const made = project(cluster, settings, { "train.py": TRAIN, "recipes/train.ts": RECIPE, ...files });
  const setUp = (...flags) => made.cli(["setup", "--on", "lab", "--json", ...flags]);
  const built = async (...flags) => {
    const { stdout, stderr } = await succeeds(setUp(...flags));
    const result = JSON.parse(stdout);
    return { ...result, stderr, folder: cluster.outside(dirname(dirname(result.program))) };
  };
  return { ...made, setUp, built };
}

test("an environment serves later runs, a resume keeps it, and rerun names what has changed", async () => {
  const lab = bare({ "requirements.txt": "-r lists/base.txt\n", "lists/base.txt": "alpha==1.0\ngamma\n" });
  const refused = await lab.run("train");
  expect(refused.exitCode).toBe(3);
  expect(refused.stderr).toContain(
    "python3 on lab has no module alpha, which train.py imports. Run `recipe setup --on lab`",
  );
  expect(lab.runs()).toEqual([]);

  const first = await lab.built();
  expect(first.packages).toEqual({ alpha: "1.0", beta: "1.0", gamma: "1.0" });
  expect(first.stderr).toMatch(/^\[\d+ s\] \S/m);
  expect((await lab.built()).stderr).toContain("has an environment for requirements.txt already");
  await lab.run("train");
  const [run] = lab.runs();
  expect(readJson(run.remote("attempts/0/packages.json"))).toMatchObject({
    python: first.program,
    packages: first.packages,
  });

  writeFiles(lab.dir, { "lists/base.txt": "alpha==2.0\nnumpy\n" });
  const stale = await succeeds(lab.run("shell", ["line='command -v python >../../which'"]));
  expect(stale.stderr).toContain("dependencies have changed since the environment on lab was built");
  expect(readFileSync(lab.runs()[1].remote("which"), "utf8").trim()).toBe(first.program);

  expect((await lab.built()).program).not.toBe(first.program);
  await succeeds(lab.cli(["resume", run.id]));
  expect(readFileSync(run.remote("seen-1"), "utf8")).toBe("1.0");

  const { stderr } = await lab.cli(["rerun", run.id]);
  expect(stderr).toContain(
    "package alpha: 1.0 then, 2.0 now\n  packages removed: gamma 1.0\n  packages added: numpy 2.0",
  );
  expect(readFileSync(lab.runs()[2].remote("seen-0"), "utf8")).toBe("2.0");

  const named = await lab.run("train", ["launcher.python=/usr/bin/python3"]);
  expect(named.stderr).toContain("/usr/bin/python3 on lab has no module alpha");
});

test("a purged environment is named as damaged, and setup gives it back the versions that it had", async () => {
  await addWheels("delta-1.0");
  const lab = bare({ "requirements.txt": "alpha\ndelta\n" });
  const { folder, packages } = await lab.built();
  await addWheels("delta-2.0");
  const [python] = readdirSync(join(folder, "lib"));
  for (const [lost, words] of [
    [`lib/${python}/site-packages/beta/part.py`, "it has lost 1 of its files, such as lib/"],
    ["recipe-files.txt", "it has lost the list of its files"],
    ["", "its folder is gone"],
  ]) {
    rmSync(join(folder, lost), { recursive: true });
    const { exitCode, stderr } = await lab.run("train");
    expect([exitCode, stderr]).toEqual([3, expect.stringContaining(`is damaged: ${words}`)]);
    expect((await lab.built()).packages).toEqual(packages);
    expect(existsSync(join(folder, lost))).toBe(true);
  }
  expect((await lab.built("--force")).packages.delta).toBe("2.0");

  for (const version of ["1.0", "2.0"]) rmSync(home(`wheels/delta-${version}-py3-none-any.whl`));
  const failed = await lab.setUp("--force");
  expect([failed.exitCode, failed.stderr]).toEqual([3, expect.stringMatching(/could not be built on lab[\s\S]*delta/)]);
  expect((await lab.built()).stderr).toContain("already");
});

test("a build outlives its command, two calls share it, and one that was killed is begun again", async () => {
  const lab = bare({ "requirements.txt": "alpha\n" });
  const before = installs().length;
  writeFileSync(home("hold"), "");
  const killed = lab.setUp();
  await until(() => installs().length === before + 1);
  await cluster.asUser(`kill -KILL -- -$(ps -o pgid= -p ${installs().at(-1)} | tr -d ' ')`);
  expect((await killed).stderr).toContain("It was killed");
  expect((await lab.run("train")).stderr).toContain("has not finished, so its environment is not used");

  const racing = [lab.setUp(), lab.setUp()];
  const said = racing.map(() => "");
  for (const [index, { stderr }] of racing.entries()) stderr.on("data", (text) => (said[index] += text));
  await until(() => said.join().includes("Another set-up is building") && said.join().includes("Building an"));
  const starter = said.findIndex((text) => text.includes("Building an"));
  racing[starter].kill("SIGINT");
  await racing[starter];
  rmSync(home("hold"));
  expect(JSON.parse((await succeeds(racing[1 - starter])).stdout).packages.alpha).toBe("2.0");
  expect(installs().length).toBe(before + 2);
});

test("a set-up goes on over a link that is cut", async () => {
  const link = await flakyLink(cluster.port());
  const ssh = { host: "cluster", config: cluster.configWith({ Port: link.port }) };
  const before = installs().length;
  writeFileSync(home("hold"), "");
  const building = bare({ "requirements.txt": "gamma\n" }, { ssh }).built();
  await until(() => installs().length === before + 1);
  const { connections } = link;
  link.cut();
  await until(() => link.connections > connections);
  rmSync(home("hold"));
  expect([(await building).packages, installs().length]).toEqual([{ gamma: "1.0" }, before + 1]);
  link.close();
});

const PYPROJECT = `[project]\nname = "mine"\nversion = "0"\nrequires-python = ">=3.10"\ndependencies = ["alpha<2"]
[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"
[tool.uv]\nno-index = true\n`;
const PACKAGE = { "pyproject.toml": PYPROJECT, "src/mine/__init__.py": "import alpha", "train.py": "import mine" };

test("uv is fetched with pip, and a project's own package is taken from each job's copy", async () => {
  const lab = bare(PACKAGE, { setup: [offline] });
  const { packages, stderr } = await lab.built();
  expect(stderr).toContain("The cluster has no uv");
  expect(packages).toEqual({ alpha: "1.0", beta: "1.0" });
  await succeeds(lab.run("train"));
});

test("uv.lock decides the versions", async () => {
  writeFiles(home("locking"), { "pyproject.toml": PYPROJECT.replace("alpha<2", "alpha") });
  await cluster.asRoot(`chown -R tester ${clusterHome}/locking`);
  await cluster.asUser(`cd locking; ${offline}; /run/opt/python/bin/uv lock --upgrade-package alpha==1.0`);
  const files = ["pyproject.toml", "uv.lock"].map((name) => [name, readFileSync(home(`locking/${name}`))]);
  const lab = bare({ ...PACKAGE, ...Object.fromEntries(files), "requirements.txt": "gamma" });
  expect((await lab.built()).packages).toEqual({ alpha: "1.0", beta: "1.0" });
  await succeeds(lab.run("train"));
});

test("the trainer gets its own requirements, and doctor misses a PyTorch that the project imports", async () => {
  const lab = bare({ "train.py": "import torch" });
  const python = async () =>
    JSON.parse((await lab.cli(["doctor", "--on", "lab", "--json"])).stdout).find(({ name }) => name === "python");
  expect(await python()).toMatchObject({
    ok: false,
    message: expect.stringContaining("no PyTorch, which train.py imports"),
  });
  const ours = await lab.built();
  expect(await python()).toMatchObject({ ok: true, message: expect.stringContaining("with PyTorch 2.11.0") });

  writeFiles(lab.dir, { "requirements.txt": "-e .\n", "pyproject.toml": "[tool.ruff]\n" });
  const own = await lab.built();
  expect(own.packages).toEqual({});
  expect((await lab.built("--trainer")).program).toBe(ours.program);
  expect((await lab.submit("tiny_llama")).record().launcher.python).toBe(ours.program);
});

test("a module that may yet be found is only warned of, and a failed setup line is named", async () => {
  const script =
    "import sys\ntry:\n  import wandb\nexcept ImportError:\n  pass\nsys.path.append(__file__[:-8] + 'x.zip')\nimport job\n";
  const lab = bare({ "train.py": `${script}sys.modules['made'] = sys\nimport made` });
  const { stderr } = await succeeds(lab.run("train"));
  expect(stderr).toContain("warning: python3 on lab has no module made, which train.py imports. The task changes");

  const broken = await bare({}, { setup: ["module load python"] }).setUp();
  expect([broken.exitCode, broken.stderr]).toEqual([3, expect.stringContaining("`module load python` failed")]);
});
