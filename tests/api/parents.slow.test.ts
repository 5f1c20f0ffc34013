import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { recipe } from "../support/cli.ts";
import { endless, loopProject, status } from "../support/runs.ts";

const run = (dir, name, ...args) => recipe(dir, ["run", "loop", "--run-dir", name, ...args]);

test("every parent is recorded, and honoured by run and by resume", async () => {
  const dir = loopProject();
  await run(dir, "good");
  await run(dir, "slow", ...endless, "--detach");
  await run(dir, "child", "--after", "slow", "--after", "good", "--after", "good", "--detach");
  const { after } = JSON.parse(readFileSync(join(dir, "child/run.json"), "utf8"));
  expect(after.map((parent) => parent.dir)).toEqual([join(dir, "slow"), join(dir, "good")]);
  expect((await recipe(dir, ["clean", "good", "--yes"])).stderr).toContain("runs after it, and has not ended");

  await recipe(dir, ["cancel", "slow"]);
  expect((await recipe(dir, ["status", "child", "--follow"])).exitCode).toBe(1);
  const refused = await recipe(dir, ["resume", "child"]);
  expect(refused.stderr).toContain(`recipe resume ${after[0].id}`);
  expect(refused.stderr).not.toContain("resumes from");
  expect(refused.exitCode).toBe(2);

  await recipe(dir, ["resume", "slow", "--detach"]);
  await recipe(dir, ["resume", "child", "--detach"]);
  expect(await status(dir, "child")).toMatchObject({ state: "pending", attempt: 1 });
  await recipe(dir, ["cancel", "slow"]);
  expect((await recipe(dir, ["status", "child", "--follow"])).exitCode).toBe(1);
  expect(existsSync(join(dir, "child/pids-0"))).toBe(false);

  rmSync(join(dir, "slow"), { recursive: true });
  expect((await recipe(dir, ["resume", "child"])).stderr).toContain("which has been removed");
  expect((await recipe(dir, ["resume", "child", "--force"])).exitCode).toBe(0);
});

test("a parent that has been cleaned does not block a child that has already run", async () => {
  const dir = loopProject();
  await run(dir, "parent");
  expect((await run(dir, "child", "crash_at=2", "--after", "parent")).exitCode).toBe(1);
  await recipe(dir, ["clean", "parent", "--yes"]);
  expect(existsSync(join(dir, "parent/run.json"))).toBe(false);
  expect((await recipe(dir, ["resume", "child", "crash_at=0"])).exitCode).toBe(0);
});
