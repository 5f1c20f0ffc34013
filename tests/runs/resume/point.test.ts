import { appendFileSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { command, compile, defineRecipe } from "recipe-run";
import { expect, test } from "vitest";
import { localHost } from "../../../src/base/local-host.ts";
import { resumePoint } from "../../../src/runs/resume/point.ts";
import { RunFolder } from "../../../src/runs/store/folder.ts";
import { folder, writeFiles } from "../../support/cli.ts";

const plan = compile(defineRecipe({ task: command(["train"]), config: {} }));
const launcher = { home: async ({ dir }) => ({ host: localHost, dir }) };
const pointOf = (run, wish = {}) => resumePoint(run, launcher, { attempt: run.latestAttempt() + 1, ...wish });

function save(run, step, name = `${step}.pt`, file = undefined) {
  writeFiles(run.dir, { [`checkpoints/${name}${file ? `/${file}` : ""}`]: "weights" });
  const event = { type: "checkpoint", time: 0, step, name, path: `checkpoints/${name}`, files: { [file ?? name]: 7 } };
  mkdirSync(run.attemptPath(run.latestAttempt(), "events"), { recursive: true });
  appendFileSync(run.eventsFile(run.latestAttempt()), `${JSON.stringify(event)}\n`);
}

function runWith(...steps) {
  const run = new RunFolder(folder({ "run.json": "{}" }), { id: "r" });
  run.addAttempt(0, plan, {});
  for (const step of steps) save(run, step);
  return run;
}

test("a reported checkpoint that is gone, shorter or longer is not announced", async () => {
  const run = runWith();
  save(run, 1, "one", "shard");
  for (const step of [2, 3, 4]) save(run, step);
  expect((await pointOf(run)).record).toEqual({ step: 4, checkpoint: "4.pt", rewinds: [] });
  rmSync(run.path("checkpoints/4.pt"));
  writeFiles(run.dir, { "checkpoints/3.pt": "cut", "checkpoints/2.pt": "weights and more" });
  expect(await pointOf(run)).toMatchObject({
    origin: "step 1",
    notes: [
      "skipped the checkpoint 4.pt: it is gone",
      "skipped the checkpoint 3.pt: it is not as it was saved",
      "skipped the checkpoint 2.pt: it is not as it was saved",
    ],
  });
  rmSync(run.path("checkpoints/one/shard"));
  await expect(pointOf(run)).rejects.toThrow("none is usable");
  rmSync(run.path("checkpoints"), { recursive: true });
  expect((await pointOf(run)).origin).toBe("the start, since it has no checkpoint");
});

test("checkpoints that lie one folder deeper are named", async () => {
  const run = runWith(1);
  mkdirSync(run.path("checkpoints/restored"));
  renameSync(run.path("checkpoints/1.pt"), run.path("checkpoints/restored/1.pt"));
  await expect(pointOf(run)).rejects.toThrow("restored/1.pt: it lies one folder deeper");
});

test("a failed check sends the run back, and what came after it stays superseded in later attempts", async () => {
  const run = runWith(1, 2, 3, 4);
  const { record, origin, notes } = await pointOf(run, { failedAtStep: 3 });
  expect(origin).toBe("step 2, the last checkpoint before the check that failed at step 3");
  expect(notes).toEqual(["the checkpoints of later steps (3, 4) are kept, but are superseded"]);
  run.addAttempt(1, plan, { files: { "resume.json": JSON.stringify(record) } });
  run.addAttempt(2, plan, { files: { "resume.json": "{ damaged" } });
  expect((await pointOf(run)).record).toEqual(record);
  await expect(pointOf(run, { fromStep: 4 })).rejects.toThrow("It has checkpoints of these steps: 1, 2.");
  save(run, 3);
  expect((await pointOf(run)).record.step).toBe(3);
  expect((await pointOf(run, { fromStep: 1 })).record.rewinds).toEqual([...record.rewinds, { attempt: 3, step: 1 }]);
});

test("a program that overwrote its only checkpoint after the failed check starts again", async () => {
  const run = runWith();
  for (const step of [1, 5]) save(run, step, "latest.pt");
  expect((await pointOf(run, { failedAtStep: 4 })).origin).toMatch(
    /^the start, since it has no checkpoint from before/,
  );
  expect((await pointOf(run, { failedAtStep: 4, fromStep: 5 })).notes[0]).toMatch(
    /^warning: a check had already failed/,
  );
});

test("a damaged line or a missing event file does not break a resume", async () => {
  const run = runWith(1);
  appendFileSync(run.eventsFile(0), '{"type":"checkpoint","st\0\0\n');
  save(run, 2);
  expect((await pointOf(run)).record.step).toBe(2);
  rmSync(run.eventsFile(0));
  expect((await pointOf(run)).origin).toMatch(/^the newest entry in its checkpoints folder/);
});
