import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa, execaSync } from "execa";
import { expect, test } from "vitest";
import { folder, recipe, writeFiles } from "../../support/cli.ts";
import { project, SHELL_RECIPE } from "../code/support.ts";

/** A small disk of its own. The test is skipped without the right to mount one. */
function smallDisk(size, { skip, onTestFinished }) {
  const dir = folder();
  skip(execaSync("mount", ["-t", "tmpfs", "-o", `size=${size}`, "tmpfs", dir], { reject: false }).failed);
  onTestFinished(() => execa("umount", ["-l", dir]));
  return { dir, fill: () => expect(() => writeFileSync(join(dir, "fill"), Buffer.alloc(4 << 20))).toThrow("ENOSPC") };
}

test("a first launch on a full disk leaves no empty .gitignore, and clean works on a full disk", async (context) => {
  const { dir, fill } = smallDisk("1m", context);
  writeFiles(dir, { "recipe.yaml": "code: { exclude: [fill] }", ...SHELL_RECIPE });
  fill();
  expect((await recipe(dir, ["run", "sh"])).stderr).toContain("ENOSPC");
  rmSync(join(dir, "fill"));
  expect((await recipe(dir, ["run", "sh"])).exitCode).toBe(0);
  expect(readFileSync(join(dir, "runs/.gitignore"), "utf8")).toBe("*\n");
  fill();
  expect((await recipe(dir, ["clean", "latest", "--yes"])).exitCode).toBe(0);
  expect(readdirSync(join(dir, "runs/sh"))).toEqual([]);
});

test("a full temporary folder is named as the cause", async (context) => {
  const env = { TMPDIR: smallDisk("4k", context).dir };
  const { stderr, exitCode } = await recipe(project({ ...SHELL_RECIPE, a: "a".repeat(5000) }), ["run", "sh"], { env });
  expect([exitCode, stderr]).toEqual([3, expect.stringContaining("set TMPDIR")]);
  expect(stderr).not.toContain("--run-dir");
});

test("the later points of a sweep run the recorded code after an edit, and rerun warns about a link", async () => {
  const dir = project({ ...SHELL_RECIPE, "go.sh": 'echo old >"$RECIPE_RUN_DIR/ran"', ".gitignore": "runs" });
  await execa("ln", ["-s", folder(), join(dir, "lib")]);
  const cmd = `cmd='sh go.sh; sed -i s/old/new/ ${dir}/go.sh'`;
  const { stderr } = await recipe(dir, ["run", "sh", "-m", "seed=1,2", cmd]);
  expect(stderr).toContain("edited since the launch (go.sh)");
  const points = readdirSync(join(dir, "runs/sh")).map((id) => join(dir, "runs/sh", id));
  expect(points.map((point) => readFileSync(join(point, "ran"), "utf8"))).toEqual(["old\n", "old\n"]);
  expect((await recipe(dir, ["rerun", points[0], "--dry-run"])).stderr).toMatch(/only the links were recorded: lib/);
});
