// Each tutorial is followed in an empty folder, with the wheel installed by pip and with no Node on PATH.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { devPython, folder, root } from "../support/cli.ts";
import { clusterHome, clusterPython, useCluster } from "../support/cluster.ts";
import { followPage, pageText } from "../support/manual.ts";
import { linkPrograms, useWheel } from "../support/wheel.ts";

// One tutorial starts Lightning eleven times, which a busy machine does slowly.
vi.setConfig({ testTimeout: 1_800_000 });

const PROGRAMS = ["bash", "cat", "env", "git", "head", "ls", "ps", "rm", "sed", "sh", "ssh"];
const tools = folder();
let wheel = "";

useWheel(folder(), async (built) => {
  wheel = built;
  await linkPrograms(PROGRAMS, tools);
});

async function sitePackages(python) {
  return (await execa(python, ["-c", "import site; print(site.getsitepackages()[0])"])).stdout;
}

/** Does what a tutorial's first block does. The packages that it installs beside the wheel are lent by the tests' Python. */
async function installFor(text, cwd) {
  const [venv, python] = [join(cwd, ".venv"), join(cwd, ".venv/bin/python")];
  const packages = /^pip install \S+\.whl(.*)$/m.exec(text)[1].split(" ").filter(Boolean);
  await execa(devPython, ["-m", "venv", "--without-pip", venv]);
  if (packages.length > 0) writeFileSync(join(await sitePackages(python), "lent.pth"), await sitePackages(devPython));
  await execa(devPython, ["-m", "pip", "--python", python, "install", "--no-index", wheel, ...packages]);
  return { VIRTUAL_ENV: venv, PATH: `${venv}/bin:${tools}` };
}

/** Returns the commands that failed. Each of `changes` is something that the page says, and what stands for it here. */
async function follow(name, { changes = [], env = {} } = {}) {
  let text = pageText(`docs/tutorials/${name}.md`);
  for (const [said, here] of changes) {
    expect(text.replaceAll(said, here), `the page no longer says ${said}`).not.toBe(text);
    text = text.replaceAll(said, here);
  }
  const home = folder({ ".gitconfig": "[user]\nname = Test\nemail = test@example.org\n" });
  const cwd = join(home, name);
  mkdirSync(cwd);
  const machine = { HOME: home, RECIPE_QUEUE_DIR: join(home, "queue"), CUDA_VISIBLE_DEVICES: "", OMP_NUM_THREADS: "1" };
  return followPage(text, { cwd, env: { ...machine, ...(await installFor(text, cwd)), ...env }, extendEnv: false });
}

test("a first recipe", async () => {
  expect(await follow("first-recipe")).toEqual([
    ["recipe run wave model.widht=64 steps=many", 2],
    ["recipe run wave -m lr=0.003,0.03,3", 1],
  ]);
});

// The two longest run side by side. Each keeps one core busy.
test.concurrent("bringing a Hydra and Lightning project", async () => {
  expect(await follow("hydra-lightning")).toEqual([
    ["recipe plan train.py trainer.max_epoch=8", 2],
    ["recipe rehearse train.py", 1],
  ]);
});

test.concurrent("fine-tuning a published model, with a tiny one in its place", async () => {
  const cache = folder();
  await execa(devPython, [join(root, "tests/docs/tutorials-model.py"), cache, "HuggingFaceTB/SmolLM2-135M-Instruct"]);
  // It packs other conversations into the first sample, and it learns nothing in ten steps.
  const changes = [
    [" named SmolLM, trained by Hugging Face", ""],
    ["Could you turn off the hall fan?", "..."],
    ["⟧hall fan off", "⟧..."],
    [/^(\[\w+\] .* ->).*/gm, "$1"],
    [/^(after .* succeeded .*)1$/gm, (_, row) => `${row}0`],
  ];
  const env = { HF_HUB_CACHE: cache, HF_HUB_OFFLINE: "1" };
  expect(await follow("fine-tuning", { changes, env })).toEqual([]);
});

describe("on Slurm", () => {
  const cluster = useCluster();

  test("a first job on a cluster", async () => {
    const changes = [
      ["{ host: login.example.org }", JSON.stringify(cluster.settings().ssh)],
      ["login.example.org", "cluster"],
      ["/scratch/me/venv/bin/python", clusterPython],
      ["/scratch/me", clusterHome],
    ];
    expect(await follow("cluster", { changes })).toEqual([["recipe run wave --on lab launcher.time=1000h", 2]]);
  });
});

test("reviewing configs in CI", async () => {
  expect(await follow("ci")).toEqual([
    ["recipe diff --base main --fail-on checkpoint", 1],
    ["recipe snapshot --check", 1],
  ]);
});
