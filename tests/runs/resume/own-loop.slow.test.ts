import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { recipe, writeFiles } from "../../support/cli.ts";
import { events, loopProject, status } from "../../support/runs.ts";

test("--from-step goes back, and the program's saves under the same names overwrite nothing", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "steps=4", "--run-dir", "r"]);
  const inode = statSync(join(dir, "r/saved-4")).ino;
  const refused = await recipe(dir, ["resume", "r", "--from-step", "9"]);
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("these steps: 1, 2, 3, 4.")]);

  expect((await recipe(dir, ["resume", "r", "--from-step", "2", "crash_at=4"])).stderr).toContain("from step 2");
  expect((await recipe(dir, ["resume", "r", "crash_at=0"])).stderr).toContain("resumes from step 3");
  expect(await status(dir, "r")).toMatchObject({ state: "succeeded", step: 4 });
  expect(readdirSync(join(dir, "r/.superseded/attempt-1"))).toEqual(["saved-3", "saved-4"]);
  expect(statSync(join(dir, "r/.superseded/attempt-1/saved-4")).ino).toBe(inode);
});

test("a program that ignores its checkpoint fails, and is told the way out", async () => {
  const dir = loopProject();
  const source = readFileSync(join(dir, "loop.py"), "utf8");
  writeFiles(dir, { "loop.py": source.replace("if report.last_checkpoint else", "if False else") });
  await recipe(dir, ["run", "loop", "crash_at=3", "--run-dir", "r"]);
  expect((await recipe(dir, ["resume", "r", "crash_at=0"])).exitCode).toBe(1);
  expect((await status(dir, "r")).message).toMatch(/was to resume from step 2, but this attempt is at step 0/);
  expect((await recipe(dir, ["resume", "r", "--from-step", "0"])).exitCode).toBe(0);
});

test("a run that was launched from a stored plan takes new launcher settings", async () => {
  const dir = loopProject();
  const { stdout } = await recipe(dir, ["plan", "loop", "crash_at=2", "bad_attempts=1", "--json"]);
  writeFiles(dir, { "plan.json": stdout });
  await recipe(dir, ["run", "plan.json", "--run-dir", "r"]);
  const resumed = await recipe(dir, ["resume", "r", "launcher.nproc_per_node=2"]);
  expect(resumed.exitCode, resumed.stderr).toBe(0);
  expect(readdirSync(join(dir, "r"))).toContain("pids-1");
  expect(events(join(dir, "r"), 1, "train_start")).toMatchObject([{ step: 1 }]);
});

test("a resume after a NaN starts from the last checkpoint before it, says so, and succeeds", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "steps=5", "nan_at=3", "--run-dir", "r"]);
  const { stderr } = await recipe(dir, ["resume", "r", "nan_at=0"]);
  expect(stderr).toContain("resumes from step 2, the last checkpoint before the check that failed at step 3");
  expect(events(join(dir, "r"), 1, "train_start")).toMatchObject([{ step: 2 }]);
  expect(await status(dir, "r")).toMatchObject({ state: "succeeded", step: 5 });
});

test("a checkpoint that was written over is refused with the way out, and --from-step with --force takes it", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "steps=12", "crash_at=2", "bad_attempts=1", "--run-dir", "r"]);
  writeFiles(dir, { "r/saved-1": "10" });
  const refused = await recipe(dir, ["resume", "r", "--force"]);
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("--from-step 1 --force takes it")]);
  const { stderr } = await recipe(dir, ["resume", "r", "--from-step", "1", "--force"]);
  expect(stderr).toContain("warning: saved-1 has changed since it was reported");
  expect(events(join(dir, "r"), 1, "train_start")).toMatchObject([{ step: 10 }]);
  expect(await status(dir, "r")).toMatchObject({ state: "succeeded", step: 12 });
  expect(JSON.parse(readFileSync(join(dir, "r/attempts/1/resume.json"), "utf8")).failure).toContain("the loop broke");
});

test("an attempt that was to go back past a failed check fails if it starts later", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "insane_at=3", "--run-dir", "r"]);
  writeFiles(dir, { "r/saved-1": "2" });
  const { stderr } = await recipe(dir, ["resume", "r"]);
  expect(stderr).toContain("resumes from step 1, the last checkpoint before the check that failed at step 2");
  expect((await status(dir, "r")).message).toContain("was to go back to step 1, but this attempt starts at step 2");
});
