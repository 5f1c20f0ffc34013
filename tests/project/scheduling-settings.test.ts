import { expect, test } from "vitest";
import { command, compile, defineRecipe } from "../../src/index.ts";
import { openWorkspace } from "../../src/project/settings.ts";
import { folder } from "../support/cli.ts";

async function lab(...lines) {
  const text = ["clusters:", "  lab:", ...["dir: /d", ...lines].map((line) => `    ${line}`)].join("\n");
  return (await openWorkspace({ dir: folder({ "recipe.yaml": text }), hasProjectRoot: true })).settings.clusters.lab;
}
const launcherOf = (launcher, overrides = []) =>
  compile(defineRecipe({ task: command(["true"]), config: {}, launcher }), overrides).launcher;

test.each([
  ["mem", 0, "0"],
  ["mem", 64000, "64000"],
  ["account", 462000, "462000"],
  ["account", "0462", "0462"],
  ["partition", 2080, "2080"],
  ["constraint", 7.5, "7.5"],
  ["constraint", "8.0", "8.0"],
  ["time", 30, "30m"],
  ["time", "30", "30m"],
  ["cpus_per_task", "8", 8],
  ["max_requeues", "0", 0],
])("%s: %j is %j in recipe.yaml, in a recipe and in an override", async (key, written, expected) => {
  const found = [
    await lab(`${key}: ${JSON.stringify(written)}`),
    launcherOf({ [key]: written }),
    launcherOf({}, [`launcher.${key}=${written}`]),
  ];
  expect(found.map((settings) => settings[key])).toEqual([expected, expected, expected]);
});

test("a cluster's key with nothing under it is left out", async () => {
  expect(await lab("env:", "sbatch:", "setup:", "links:", "partition:")).toEqual(await lab());
  expect(launcherOf({ env: null })).toEqual(launcherOf({}));
});

test("setup may be one text, and vars and gpu_memory may be numbers", async () => {
  expect(await lab("setup: module load cuda", "vars: { shards: 8 }", "gpu_memory: 80")).toMatchObject({
    setup: ["module load cuda"],
    vars: { shards: "8" },
    gpu_memory: 80,
  });
});

test.each([
  ["mem: 64", "write 64G"],
  ["time: 0", "write a time as"],
  ["cpus_per_task: eight", "write a whole number"],
  ["sbatch: { exclusive: }", "true for an option that takes no value"],
  ["vars: { version: 1.10 }", "put this value in quotes"],
  ["partition: [gpu, debug]", 'such as "gpu,debug"'],
  ["env: { D: }", '"" for an empty value'],
  ["ssh: cluster", "ssh: { host: NAME }"],
  ["gres: gpu:1", "write sbatch: { gres: VALUE }"],
  ["gpu_memory: large", "write a size in GiB"],
])("%s is refused", async (line, message) => {
  await expect(lab(line)).rejects.toThrow(message);
});

test("names and versions that look like numbers stay as they were typed", async () => {
  expect(
    await lab("account: 2024.10", "qos: 1e5", "env: { FOO: 3.10, SIZE: 4_096 }", "sbatch: { reservation: 2024_10 }"),
  ).toMatchObject({
    account: "2024.10",
    qos: "1e5",
    env: { FOO: "3.10", SIZE: 4096 },
    sbatch: { reservation: "2024_10" },
  });
});
