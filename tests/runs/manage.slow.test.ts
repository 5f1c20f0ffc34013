import { appendFileSync, cpSync, existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { folder, recipe, writeFiles } from "../support/cli.ts";
import { commitAll, endless, events, living, loopProject, pidsOf, status, stepping } from "../support/runs.ts";

const listed = async (dir, ...flags) => JSON.parse((await recipe(dir, ["runs", "--json", ...flags])).stdout);
const edit = (file, from, to) => writeFileSync(file, readFileSync(file, "utf8").replace(from, to));

test("a detached run survives its terminal, and is followed, kept and cancelled from new processes", async () => {
  const dir = loopProject();
  const terminal = recipe(dir, ["run", "loop", ...endless, "--detach", "--run-dir", "out"], { detached: true });
  const { stdout: id } = await terminal;
  // What a closing terminal does to whatever is left of the command.
  await execa("sh", ["-c", `kill -s HUP -- -${terminal.pid}`], { reject: false });
  await stepping(join(dir, "out"));

  const logs = recipe(dir, ["logs", id.slice(0, -2), "-f"]);
  expect((await status(dir, id)).state).toBe("running");
  expect((await recipe(dir, ["resume", id])).stderr).toContain("is running");
  expect((await recipe(dir, ["clean", id, "--yes"])).stderr).toContain(`Keeping ${id}: it is running`);
  expect((await recipe(dir, ["cancel", id])).stdout).toContain("cancelled");
  expect(await living(pidsOf(join(dir, "out")))).toEqual([]);
  expect((await logs).stdout).toBe("hello from 0 in attempt 0, version one");
});

test("a sweep goes on past a failed point, exits 1, and retries only its failures", async () => {
  const dir = loopProject();
  const result = await recipe(dir, [
    "run",
    "loop",
    "-m",
    "crash_at=0,2,9",
    "lr=3,1,2",
    "--zip",
    "crash_at,lr",
    "bad_attempts=1",
  ]);
  expect(result.exitCode).toBe(1);
  expect(result.stdout).toMatch(/crash_at=2 lr=1 +failed +1\/3 .*the loop broke/);
  const sweep = await status(dir);
  expect(sweep.runs.map(({ state }) => state)).toEqual(["succeeded", "failed", "succeeded"]);
  expect((await listed(dir, "--state", "failed")).map(({ id }) => id)).toEqual([`${sweep.id}-1`]);

  expect((await recipe(dir, ["resume", sweep.id, "--failed"])).exitCode).toBe(0);
  expect((await status(dir, sweep.id)).runs.map(({ attempt }) => attempt)).toEqual([0, 1, 0]);
  expect((await listed(dir, "--sort", "loss")).map((run) => run.sweep.index)).toEqual([1, 2, 0]);
  const firstTry = await recipe(dir, ["logs", `${sweep.id}-1`, "--attempt", "0", "--rank", "0"]);
  expect(firstTry.stdout).toMatch(/^hello from 0 in attempt 0[\s\S]*the loop broke/);
});

test("cancelling a sweep ends the points that wait too", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "-m", "lr=1,2,3", ...endless, "--detach"]);
  await stepping((await status(dir)).runs[0].dir);
  const { runs } = JSON.parse((await recipe(dir, ["cancel", "latest", "--json"])).stdout);
  expect(runs.map(({ state, step }) => [state, step > 0])).toEqual([
    ["cancelled", true],
    ["cancelled", false],
    ["cancelled", false],
  ]);
});

test("--after waits for a run, and gives up if that does not succeed", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", ...endless, "--detach", "--run-dir", "parent"]);
  await recipe(dir, ["run", "loop", "--after", "parent", "--detach", "--run-dir", "child"]);
  expect((await status(dir, "child")).state).toBe("pending");
  await recipe(dir, ["cancel", "parent"]);
  expect((await recipe(dir, ["status", "child", "--follow"])).stdout).toMatch(/cancelled: .* ended as cancelled/);
  expect((await recipe(dir, ["run", "loop", "--after", "parent"])).exitCode).toBe(2);

  await recipe(dir, ["run", "loop", "pause=0.5", "--detach", "--run-dir", "good"]);
  expect((await recipe(dir, ["run", "loop", "--after", "good", "--run-dir", "next"])).exitCode).toBe(0);
  expect(events(join(dir, "next"))[0].time).toBeGreaterThan(events(join(dir, "good")).at(-1).time);
});

test("resume and rerun use the recorded code, unless today's is asked for", async () => {
  const dir = loopProject();
  await commitAll(dir);
  await recipe(dir, ["run", "loop", "crash_at=2", "--run-dir", "out"]);
  edit(join(dir, "loop.py"), "version one", "version two");
  edit(join(dir, "recipes/loop.ts"), "lr: float(1)", "lr: float(5)");

  expect((await recipe(dir, ["resume", "out"])).stderr).toContain("attempt 1, version one");
  const guarded = await recipe(dir, ["resume", "out", "--current-code"]);
  expect(guarded.stderr).toMatch(/lr.*1\.0.*5\.0[\s\S]*--allow-changes/);
  expect((await recipe(dir, ["resume", "out", "--current-code", "--allow-changes"])).stderr).toContain(
    "attempt 2, version two",
  );
  edit(join(dir, "loop.py"), "version two", "version three");
  const last = await recipe(dir, ["resume", "out", "crash_at=0", "--allow-changes"]);
  expect([last.exitCode, last.stderr]).toEqual([0, expect.stringContaining("attempt 3, version two")]);

  const { stderr } = await recipe(dir, ["rerun", "out", "--run-dir", "again"]);
  expect(stderr).toMatch(
    /recipe: lr.*1\.0.*5\.0[\s\S]*uncommitted edits: none then, some now[\s\S]*attempt 0, version one/,
  );
  expect(readFileSync(join(dir, "again/plan.json"))).toEqual(readFileSync(join(dir, "out/plan.json")));
});

test("the guard refuses a change that breaks checkpoints even with --allow-changes, and adds no attempt", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "crash_at=2", "--run-dir", "out"]);
  const refused = await recipe(dir, ["resume", "out", "note=other", "--allow-changes"]);
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("would not load")]);
  expect((await recipe(dir, ["resume", "out", "lr=2"])).exitCode).toBe(2);
  expect(readdirSync(join(dir, "out/attempts"))).toEqual(["0"]);
});

test("of two resumes at once, one runs and the other is told why it does not", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", ...endless, "crash_at=2", "bad_attempts=1", "--run-dir", "out"]);
  const results = await Promise.all([1, 2].map(() => recipe(dir, ["resume", "out", "--detach"])));
  await recipe(dir, ["cancel", "out"]);
  expect(results.map(({ exitCode }) => exitCode).sort()).toEqual([0, 2]);
  expect(results.find(({ exitCode }) => exitCode === 2).stderr).toMatch(/has just resumed|is (running|pending)/);
  expect(readdirSync(join(dir, "out/attempts"))).toEqual(["0", "1"]);
});

test("a run folder with a torn event can be moved out of its project and resumed", async () => {
  const [dir, elsewhere] = [loopProject(), folder()];
  await recipe(dir, ["run", "loop", "crash_at=3", "bad_attempts=1", "--run-dir", "out"]);
  renameSync(join(dir, "out"), join(elsewhere, "moved"));
  appendFileSync(join(elsewhere, "moved/attempts/0/events/rank-0.jsonl"), '{"type":"step","ti');
  expect((await recipe(elsewhere, ["verify", "moved"], { all: true })).all).toContain("ends in a torn line");
  expect((await recipe(elsewhere, ["resume", "moved"])).exitCode).toBe(0);
  expect(events(join(elsewhere, "moved"), 1, "step").map(({ step }) => step)).toEqual([3]);
});

test("a detached run sees the project's ignored data, but not later edits", async () => {
  const dir = loopProject({
    ".gitignore": "data/\n",
    "data/words.txt": "ignored data",
    "recipes/show.ts": `import { command, defineRecipe } from "recipe-run";
      export default defineRecipe({ task: command(["sh", "-c", "until [ -e data/go ]; do sleep 0.1; done; cat data/words.txt code.txt"]), config: {} });`,
    "code.txt": ", old code",
  });
  await commitAll(dir);
  await recipe(dir, ["run", "show", "--detach"]);
  writeFiles(dir, { "code.txt": ", new code", "data/go": "" });
  expect((await recipe(dir, ["logs", "latest", "-f"])).stdout).toBe("ignored data, old code");
});

test("a custom callback that throws fails the run, and is replayed only for a user who trusts it", async () => {
  const dir = loopProject({
    "recipes/judged.ts": `import { defineCallback, z } from "recipe-run";
      import loop from "./loop.ts";
      const picky = defineCallback("picky", z.object({}), { onStep({ event }) { if (event.step === 3) JSON.parse("{"); } });
      export default loop.with({ callbacks: [picky()] });`,
  });
  const result = await recipe(dir, ["run", "judged", "--run-dir", "out"]);
  expect([result.exitCode, result.stdout]).toEqual([
    1,
    expect.stringMatching(/failed +picky +threw in onStep at step 3/),
  ]);

  const stranger = folder();
  cpSync(join(dir, "out"), join(stranger, "theirs"), { recursive: true });
  const verdict = async (...args) => {
    const { stdout } = await recipe(stranger, [...args, "theirs", "--json"], {
      env: { RECIPE_CACHE: join(stranger, "cache") },
    });
    const { state, checks } = JSON.parse(stdout);
    return [state, checks.find(({ name }) => name === "picky").result];
  };
  expect(await verdict("status")).toEqual(["failed", "skipped"]);
  expect(await verdict("verify")).toEqual(["failed", "skipped"]);
  expect(await verdict("verify", "--trust")).toEqual(["failed", "failed"]);
});

test("clean shows what it would remove, wants a yes, and keeps the snapshots still in use", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop"]);
  edit(join(dir, "loop.py"), "version one", "version two");
  await recipe(dir, ["run", "loop", "crash_at=1"]);
  const [failed, good] = await listed(dir);

  const unasked = await recipe(dir, ["clean", "--state", "failed"]);
  expect([unasked.exitCode, unasked.stdout]).toEqual([
    2,
    expect.stringMatching(new RegExp(`^run .*${failed.id}\nsnapshot `)),
  ]);
  expect((await recipe(dir, ["clean", "--older-than", "1d", "--yes"])).stderr).toContain("Nothing to remove");
  expect(existsSync(failed.dir)).toBe(true);

  await recipe(dir, ["clean", "--state", "failed", "--yes"]);
  expect((await listed(dir)).map(({ id }) => id)).toEqual([good.id]);
  expect(readdirSync(join(dir, "runs/.code"))).toHaveLength(1);
});

test("a run of a newer format is refused by name, and does not hide the others", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "-m", "lr=1,2"]);
  const [newer] = await listed(dir);
  edit(join(newer.dir, "run.json"), '"format": 1', '"format": 2');
  const refused = await recipe(dir, ["status", newer.dir]);
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("has format 2")]);
  expect(await listed(dir)).toHaveLength(1);
});

test("a --run-dir that holds anything is left alone", async () => {
  const dir = loopProject({ "out/notes.txt": "mine" });
  expect((await recipe(dir, ["run", "loop", "--run-dir", "out"])).exitCode).toBe(2);
  expect(readdirSync(join(dir, "out"))).toEqual(["notes.txt"]);
});
