import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shellQuote } from "../../src/base/shell.ts";
import { recipe, until } from "../support/cli.ts";
import { clusterHome, useCluster } from "../support/cluster.ts";
import { bowlProject, driverPid, json, pointsOf, searching, statesOf } from "./bowl.ts";

const cluster = useCluster();

/** A project whose cluster `lab` has a folder of its own, and finds its Python only through a setup line. */
function on(kind, name, setup = []) {
  const dir = `${clusterHome}/${kind} ${name}`;
  const own = { kind, dir: `~/${kind} ${name}`, python: "python", setup: ["PATH=/run/opt/python/bin:$PATH", ...setup] };
  const cwd = bowlProject({ "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings(own) } }) });
  const there = (...path) => join(cluster.outside(dir), ...path);
  return { cwd, there };
}

describe.concurrent.each(["slurm", "ssh"])("a search on a cluster of the kind %s", (kind) => {
  test("goes on by itself, and after its driver is killed or it is cancelled", async () => {
    const { cwd, there } = on(kind, "alone");
    const note = `note='$(touch owned) "%j" #SBATCH'`;
    const { stdout: id, stderr } = await recipe(cwd, searching(3, "hold=-001", note, "--on", "lab", "--detach"));
    expect(id, stderr).toMatch(/^\d{8}-\S+$/);
    // No command of ours runs while the second trial is chosen and started.
    await until(() => existsSync(there("runs/bowl", `${id}-001`, "held")));
    await cluster.asUser(`kill -9 ${driverPid(there("searches", id))}`);
    expect(await json(cwd, ["status", id])).toMatchObject({ message: expect.stringContaining("was killed") });
    await recipe(cwd, ["resume", id, "--detach"]);
    const cancelled = await json(cwd, ["cancel", id]);
    expect([cancelled.state, ...statesOf(cancelled)]).toEqual(["cancelled", "succeeded", "cancelled"]);

    writeFileSync(there("runs/bowl", `${id}-001`, "release"), "");
    const ended = await json(cwd, ["resume", id]);
    expect(ended).toMatchObject({ exitCode: 0, runs: [0, 1, 0].map((attempt) => ({ state: "succeeded", attempt })) });
    expect(pointsOf(ended).slice(0, 2)).toEqual(pointsOf(cancelled));
    expect(ended.runs[2].checks).toContainEqual({ name: "own", result: "passed", message: "seen" });
    const again = await json(cwd, ["rerun", ended.best.id, "hold=none"]);
    expect(again).toMatchObject({ state: "succeeded", place: "lab", metrics: { val_loss: ended.best.value } });
    await recipe(cwd, ["clean", id, "--yes"]);
    expect([readdirSync(there("searches")), readdirSync(there("runs/bowl"))]).toEqual([[], [again.id]]);
  });

  test("prunes", async () => {
    const { cwd } = on(kind, "pruning");
    const grid = ["-m", "x=0.3,0.9", "steps=10", "hold=-001", "--metric", "val_loss", "--prune", "--max-parallel", "1"];
    const ended = await json(cwd, ["run", "bowl", ...grid, "--on", "lab"]);
    expect([ended.exitCode, ...statesOf(ended)], ended.stderr).toEqual([0, "succeeded", "pruned"]);
    expect(ended.runs[1].reason).toBe("SIGTERM");
  });
});

test("a search tries again when sbatch fails", async () => {
  const { cwd, there } = on("slurm", "flaky", ["PATH=~/flaky:$PATH"]);
  const sbatch = `#!/bin/bash
    [[ $1 != --parsable ]] || ! mkdir ~/flaky/failed 2>/dev/null || { echo "Unable to contact slurm controller" >&2; exit 1; }
    exec ${await cluster.asUser("command -v sbatch")} "$@"`;
  await cluster.asUser(`mkdir flaky; echo ${shellQuote(sbatch)} >flaky/sbatch; chmod +x flaky/sbatch`);
  const ended = await json(cwd, searching(1, "--on", "lab"));
  expect(ended).toMatchObject({ exitCode: 0, runs: [{ state: "succeeded", attempt: 1 }] });
  expect(readFileSync(there("searches", ended.id, "drivers/0/driver.log"), "utf8")).toContain("Unable to contact");
});
