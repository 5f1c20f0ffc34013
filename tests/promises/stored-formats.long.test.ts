// Each stored format that came after the first release, as tests/fixtures/stored-project holds it.
import { cpSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { readQueue } from "../../launchers/process/queue/entries.ts";
import { PulledFiles } from "../../launchers/remote/pulled-files.ts";
import { jobSettingsSchema } from "../../schemas/job.ts";
import { useSchema } from "../../schemas/pipeline.ts";
import { thisProcess } from "../../src/base/process-identity.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { studyIn } from "../search/bowl.ts";
import { devPython, folder, recipe, root, writeFiles } from "../support/cli.ts";
import { events } from "../support/runs.ts";
import { jsonOf, outputOf } from "./release.ts";

const fixture = join(root, "tests/fixtures/stored-project");
const namesIn = (path) => readdirSync(join(fixture, path)).sort();
const textOf = (...path) => readFileSync(join(...path), "utf8");
const linesOf = (...path) =>
  textOf(...path)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

function project() {
  const dir = folder();
  cpSync(fixture, dir, { recursive: true });
  const cli = (...args) => recipe(dir, args);
  return { dir, cli, json: (...args) => jsonOf(cli(...args, "--json")) };
}

test("every run is listed", async () => {
  const runs = await project().json("runs");
  expect(runs.map(({ recipe, place, state }) => `${recipe} ${place} ${state}`).sort()).toEqual([
    ...Array(2).fill("flow.count local succeeded"),
    "flow.words local succeeded",
    "loop box succeeded",
    "loop lab succeeded",
    "loop local failed",
    ...Array(2).fill("loop local succeeded"),
    "speck local stopped",
  ]);
});

test("a run keeps its attempts and its undelivered notifications, and its tracker goes on where it was", async () => {
  const { dir, cli, json } = project();
  const crash = expect.stringContaining("ValueError: the loop broke");
  const status = JSON.parse((await cli("status", "history/restarted", "--json")).stdout);
  expect(status).toMatchObject({ state: "failed", attempt: 2, step: 3, message: crash });
  expect(status.earlier_attempts).toEqual([0, 1].map((attempt) => ({ attempt, message: crash })));
  expect(status.warnings).toContainEqual(expect.stringContaining("was not delivered"));

  writeFiles(dir, { "recipe.yaml": "runs_dir: history\ntrackers: [{ kind: tensorboard }]" });
  expect(await json("resume", "history/restarted")).toMatchObject({ state: "succeeded", attempt: 3, step: 4 });
  await outputOf(cli("sync", "history/restarted"));
  const reader = [
    join(root, "tests/audience/read_trackers.py"),
    "tensorboard",
    "history/restarted/audience/tensorboard",
  ];
  const { metrics, state } = await jsonOf(execa(devPython, reader, { cwd: dir }));
  expect(metrics.loss).toEqual([1, 2, 3, 4].map((step) => [step, expect.closeTo(1 / step)]));
  expect(state).toContain("succeeded");
});

test("a pipeline shows its stages, and a new launch reuses one unless its output has changed", async () => {
  const { dir, cli, json } = project();
  const [words] = namesIn("history/flow.words");
  const [first, second] = namesIn("history/flow.count");
  const launch = namesIn("history/.pipelines").findLast((name) => name.endsWith(".json"));
  expect(await json("status", launch.replace(".json", ""))).toMatchObject({
    state: "succeeded",
    stages: { words: { id: words, reused: true }, count: { id: second, reused: false } },
  });
  const used = linesOf(fixture, "history/flow.count", first, "attempts/0/used/laptop.jsonl");
  expect(used.map((line) => useSchema.parse(line))).toContainEqual(["read", "loop.py"]);

  // Git does not keep a file's time, by which an output is known to be unchanged.
  const output = join(dir, "history/flow.words", words, "words.txt");
  utimesSync(output, 0, 0);
  expect(await outputOf(cli("run", "flow", "--dry-run"))).toMatch(new RegExp(`words +reuses ${words}`));
  writeFileSync(output, "other");
  expect(await outputOf(cli("run", "flow", "--dry-run"))).toMatch(/words +runs.*words\.txt/);
});

test("a search shows its trials, and goes on with the same study", async () => {
  const { dir, json } = project();
  const [id] = namesIn("history/.searches");
  const points = ({ runs }) => runs.map(({ state, sweep }) => `${sweep.varied} ${state}`);
  const stored = ["x=0.00657696 succeeded", "x=0.939573 succeeded"];
  expect(points(await json("status", id))).toEqual(stored);
  expect(points(await json("resume", id, "--trials", "3"))).toEqual([...stored, expect.stringMatching(/succeeded$/)]);
  const { trials } = await studyIn(join(dir, "history/.searches", id));
  expect(trials.map(({ state }) => state)).toEqual(Array(3).fill("COMPLETE"));
  expect(trials[0].value).toBeCloseTo((0.00657696 - 0.3) ** 2 + 1 / 4);
});

test.each([
  ["lab", "slurm"],
  ["box", "ssh"],
])("a run on %s opens while that cannot be reached, and knows what was pulled", async (place, kind) => {
  const { dir, json } = project();
  const cluster = { kind, ssh: { host: "cluster", config: "./ssh_config" }, dir: "/run/cluster/home/recipe" };
  writeFiles(dir, {
    "recipe.yaml": JSON.stringify({ runs_dir: "history", clusters: { [place]: cluster } }),
    ssh_config: "ProxyCommand false",
  });
  const path = `history/on-${place}`;
  expect(await json("status", path)).toMatchObject({
    ...{ place, state: "succeeded", step: 4, metrics: { loss: 0.25 } },
    checks: [{ name: "finiteLoss", result: "passed" }],
  });
  const run = new RunFolder(join(dir, path));
  expect(run.record.launcher).toMatchObject({ kind, dir: `/run/cluster/home/recipe/runs/loop/${run.record.id}` });
  const pulled = new PulledFiles(run);
  expect(pulled.paths()).toContain("attempts/0/logs/rank-0.log");
  expect([pulled.stepOf("saved-1"), pulled.stepOf("saved-4")]).toEqual([1, 4]);
});

test("the settings of a Slurm job are read whole", () => {
  const stored = JSON.parse(textOf(fixture, "job.json"));
  expect(jobSettingsSchema.parse(stored)).toMatchObject({ ...stored, signal: "USR1", grace_seconds: 120 });
});

test("an entry of the GPU queue holds its GPU for as long as its supervisor lives", () => {
  const [ticket] = namesIn("gpu-queue");
  const stored = JSON.parse(textOf(fixture, "gpu-queue", ticket));
  expect(readQueue(folder({ [ticket]: JSON.stringify(stored) }))).toEqual([]);
  const living = { ...stored, supervisor: { ...stored.supervisor, ...thisProcess() } };
  expect(readQueue(folder({ [ticket]: JSON.stringify(living) }))).toMatchObject([
    { ...stored, supervisor: { pid: process.pid }, state: "holding", share: 0.5, gpus: [{ name: "0" }] },
  ]);
});

test("a bound ConfigStore gives a plan its types and defaults", async () => {
  const { cli, json } = project();
  expect((await json("plan", "app.py", "epochs=5")).config).toEqual({ lr: 0.5, epochs: 5 });
  expect(await cli("plan", "app.py", "epochs=many")).toMatchObject({ exitCode: 2 });
});

test("a checkpoint's checksums find a changed byte", async () => {
  const { dir, cli } = project();
  expect(await outputOf(cli("verify", "history/trained"))).toMatch(/passed +checksums/);
  const [checkpoint] = namesIn("history/trained/checkpoints");
  const shard = join(dir, "history/trained/checkpoints", checkpoint, "weights/__0_0.distcp");
  writeFileSync(
    shard,
    readFileSync(shard).map((byte, index) => (index === 1000 ? ~byte : byte)),
  );
  expect(await outputOf(cli("verify", "history/trained"), 1)).toContain("__0_0.distcp does not match");
});

test("training resumes from the cached tokens, with the losses of an unbroken run", async () => {
  const { dir, cli } = project();
  await outputOf(cli("resume", "history/trained"));
  const run = join(dir, "history/trained");
  const unbroken = linesOf(fixture, "unbroken-steps.jsonl").slice(2);
  expect(events(run, 1, "step").map(({ step, loss }) => [step, loss])).toEqual(
    unbroken.map(({ step, loss }) => [step, expect.closeTo(loss, 4)]),
  );
  const tokenizes = (attempt) => events(run, attempt, "notice").some(({ message }) => /tokenizing/i.test(message));
  expect([tokenizes(0), tokenizes(1)]).toEqual([true, false]);
});
