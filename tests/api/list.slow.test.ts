import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { recipe, writeFiles } from "../support/cli.ts";
import { loopProject } from "../support/runs.ts";

test("a cluster's unfinished run is listed as last heard, whether or not the cluster is set up here", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "--run-dir", "runs/r"]);
  const edit = (name, changes) => {
    const file = join(dir, "runs/r", name);
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...changes }));
  };
  const cluster = { dir: join(dir, "cluster") };
  edit("run.json", { launcher: { kind: "slurm", place: "lab", cluster } });
  edit("status.json", { state: "running" });
  for (const settings of ["", JSON.stringify({ clusters: { lab: cluster } })]) {
    writeFiles(dir, { "recipe.yaml": settings });
    const { stdout, stderr } = await recipe(dir, ["runs", "--json"]);
    expect(JSON.parse(stdout)).toMatchObject([{ state: "running", place: "lab", as_of: expect.any(Number) }]);
    expect(stderr).toBe("");
  }
});
