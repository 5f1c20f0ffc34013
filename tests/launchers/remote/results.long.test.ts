import { randomBytes } from "node:crypto";
import { appendFileSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { pull } from "../../../launchers/remote/pull.ts";
import { Connection } from "../../../launchers/remote/ssh/connection.ts";
import { remoteHost } from "../../../launchers/remote/ssh/host.ts";
import { crc32 } from "../../../src/base/crc32.ts";
import { makeRuns, project as plainProject } from "../../runs/code/support.ts";
import { folder, until, writeFiles } from "../../support/cli.ts";
import { clusterHome, useCluster } from "../../support/cluster.ts";
import { flakyLink } from "../../support/flaky-link.mjs";
import { project, readJson, succeeds } from "../slurm/project.ts";

const cluster = useCluster();
const logins = () => readFileSync(join(cluster.dir, "log/sshd.log"), "utf8").match(/^Accepted /gm).length;
const MB = 1 << 20;

async function relayed() {
  const link = await flakyLink(cluster.port());
  onTestFinished(link.close);
  return { link, ssh: { host: "cluster", config: cluster.configWith({ Port: link.port }) } };
}

/** A run whose folder on the cluster holds these files, and whose program has sent these events. */
async function runWith(files, { events = [], transport = "auto" } = {}) {
  const [[run], { link, ssh }] = [await makeRuns(plainProject()), await relayed()];
  const [notices, progress] = [[], []];
  const dialog = { notice: (text) => notices.push(text), progress: (line) => progress.push(line) };
  const connection = new Connection("lab", { ...ssh, transport }, dialog);
  onTestFinished(() => connection.close());
  const name = `it's ${run.id}`;
  const remote = (...path) => join(cluster.outside(clusterHome), name, ...path);
  writeFiles(remote(), files);
  const lines = events.map((event) => `${JSON.stringify({ time: 1, ...event })}\n`);
  writeFiles(run.dir, { "attempts/0/events/rank-0.jsonl": lines.join("") });
  const home = { host: remoteHost(connection), dir: `~/${name}` };
  const get = async (request) =>
    (await pull(home, run, { globs: [], ...request }, dialog)).map(({ path }) => path).sort();
  const same = (path) => readFileSync(run.path(path)).equals(readFileSync(remote(path)));
  return { run, link, remote, notices, progress, get, same };
}

describe("pull", () => {
  test.each(["openssh", "ssh2"])(
    "over %s continues a large file after a cut, and shows progress",
    async (transport) => {
      const { run, link, get, same, progress } = await runWith({ big: randomBytes(24 * MB) }, { transport });
      link.afterReceiving(16 * MB, link.cut);
      expect([await get(), same("big"), link.connections]).toEqual([["big"], true, 2]);
      expect(link.received).toBeLessThan(32 * MB);
      expect(progress.find(Boolean)).toMatch(/^Pulling \S+: .* of 2\d.* Mi?B, .*\/s$/);
      expect(existsSync(run.path(".pull"))).toBe(false);
    },
  );

  test("brings only the rest of many small files after a cut", async () => {
    const names = Array.from({ length: 24 }, (_, index) => `ü ${"long".repeat(40)}\n\\${index}`);
    const { link, get, same } = await runWith(Object.fromEntries(names.map((name) => [name, randomBytes(MB)])));
    link.afterReceiving(16 * MB, link.cut);
    expect([await get(), names.every(same)]).toEqual([names.sort(), true]);
    expect(link.received).toBeLessThan(32 * MB);
  });

  test.each([
    ["while the link is cut", 24, true],
    ["while it is read", 24, false],
    ["while it is read with the small files", 15, false],
  ])("never mixes two versions of a file that is rewritten %s", async (_when, size, cuts) => {
    const { link, remote, get, same } = await runWith({ file: randomBytes(size * MB) });
    link.afterReceiving(MB, () => {
      if (cuts) link.cut();
      writeFileSync(remote("file"), randomBytes(size * MB), { flag: "r+" });
    });
    expect([await get(), same("file")]).toEqual([["file"], true]);
  });

  test("takes a log that grows meanwhile as it was, without reading it twice", async () => {
    const log = randomBytes(24 * MB);
    const { run, link, remote, get } = await runWith({ log });
    link.afterReceiving(MB, () => appendFileSync(remote("log"), "more"));
    await get();
    expect(readFileSync(run.path("log")).equals(log)).toBe(true);
    expect(link.received).toBeLessThan(26 * MB);
  });

  test("brings a checkpoint again only if it was saved again, and never half of each save", async () => {
    const [name, checkpoint] = ["checkpoints/m--val_loss=1.00-step=1/weights", "last"];
    const save = (...shards) => ({
      [`${name}/metadata.json`]: randomBytes(9),
      ...Object.fromEntries(shards.map((shard) => [`${name}/${shard}`, randomBytes(4 * MB)])),
    });
    const { run, link, remote, get, same } = await runWith(save("a", "b"));
    await get({ checkpoint });
    expect((await get({ checkpoint })).every(same)).toBe(true);
    expect(link.received).toBeLessThan(9 * MB);

    rmSync(remote(name), { recursive: true });
    writeFiles(remote(), save("a"));
    const first = readFileSync(run.path(name, "a"));
    link.afterReceiving(MB, () => writeFiles(remote(), save("a")));
    await expect(get({ checkpoint })).rejects.toThrow("was saved again or removed on lab");
    expect(readFileSync(run.path(name, "a")).equals(first)).toBe(true);
    expect((await get({ checkpoint })).every(same)).toBe(true);
    expect(readdirSync(run.path(name))).toEqual(["a", "metadata.json"]);
  });

  const state = (step, eval_loss) => JSON.stringify({ log_history: [{ step, eval_loss }] });
  test.each([
    {
      layout: "nemo",
      best: { "m--val_loss=1.50-step=4/weights/a": "x" },
      last: { "m--val_loss=2.00-step=19-last/weights/a": "x" },
      others: { "m--val_loss=1.00-step=29/weights/a": "x", "m--val_loss=1.00-step=29-unfinished": "" },
    },
    {
      layout: "files",
      best: { "step_9.pt": "x" },
      last: { "step_10.pt": "x" },
      others: { "step_11.pt.tmp": "x", "step_12.pt": "", "notes.txt": "x" },
    },
    {
      layout: "transformers",
      best: { "checkpoint-5/model.safetensors": "x", "checkpoint-5/trainer_state.json": state(5, 1) },
      last: { "checkpoint-20/model.safetensors": "x", "checkpoint-20/trainer_state.json": state(20, 2) },
      others: { "checkpoint-30/model.safetensors": "x" },
    },
  ])("finds the last and the best of unreported checkpoints in the $layout layout", async ({ best, last, others }) => {
    const paths = (files) => Object.keys(files).map((path) => `checkpoints/${path}`);
    const events = [9, 10].map((step) => ({ type: "validation", step, metrics: { val_loss: step } }));
    const { remote, get } = await runWith({}, { events });
    writeFiles(remote("checkpoints"), { ...best, ...last, ...others });
    expect([await get({ checkpoint: "last" }), await get({ checkpoint: "best" })]).toEqual([paths(last), paths(best)]);
  });

  test("finds reported checkpoints wherever they are, but not damaged or superseded ones", async () => {
    const saved = (step, path, files, eval_loss) => [
      { type: "validation", step, metrics: { eval_loss } },
      { type: "checkpoint", step, name: basename(path), path, files },
    ];
    writeFiles(cluster.outside(clusterHome), { "elsewhere/checkpoint-2/model.bin": "12" });
    const events = [
      ...saved(2, `${clusterHome}/elsewhere/checkpoint-2`, { "model.bin": 2 }, 1),
      ...saved(4, "work/abc/out/any name", { "any name": 3 }, 2),
      ...saved(6, "checkpoints/cut.pt", { "cut.pt": 100 }, 0.5),
      ...saved(8, "checkpoints/superseded.pt", { "superseded.pt": 1 }, 0.1),
    ];
    const rewound = JSON.stringify({ step: 6, checkpoint: null, rewinds: [{ attempt: 1, step: 6 }] });
    const files = { "work/abc/out/any name": "123", "checkpoints/cut.pt": "1", "checkpoints/superseded.pt": "1" };
    const { run, get, notices } = await runWith({ ...files, "attempts/1/resume.json": rewound }, { events });
    expect(await get({ checkpoint: "last" })).toEqual(["work/abc/out/any name"]);
    expect(notices).toContainEqual(expect.stringMatching(/cut.pt is incomplete.* you get .*any name, from step 4/));
    expect(await get({ checkpoint: "best" })).toEqual(["checkpoints/checkpoint-2/model.bin"]);
    expect(readFileSync(run.path("checkpoints/checkpoint-2/model.bin"), "utf8")).toBe("12");
  });
});

describe("pull loses nothing", () => {
  const text = (run, path) => readFileSync(run.path(path), "utf8");
  const report = (run, step, name, files) => {
    const event = { time: 1, type: "checkpoint", step, name, files };
    appendFileSync(run.path("attempts/0/events/rank-0.jsonl"), `${JSON.stringify(event)}\n`);
  };
  const globs = ["checkpoints"];

  test("to a reported checkpoint that is cut short, altered or of an earlier step", async () => {
    const path = "checkpoints/latest.pt";
    const { run, remote, get, notices } = await runWith({});
    const pullOf = async (content, step) => {
      writeFiles(remote(), { [path]: content });
      if (step) report(run, step, "latest.pt", { "latest.pt": content.length });
      notices.length = 0;
      return [(await get({ globs })).length, text(run, path), notices.join()];
    };
    await pullOf("long step 3", 3);
    expect(await pullOf("step 4", 4)).toEqual([1, "step 4", ""]);
    expect(await pullOf("")).toEqual([0, "step 4", expect.stringContaining("has 0 bytes, but 6 were reported")]);
    expect(await pullOf("step 4")).toEqual([1, "step 4", ""]);
    expect(await pullOf("step 2", 2)).toEqual([1, "step 2", expect.stringMatching(/replaced\/1: .*at step 4.*step 2/)]);
    expect(await pullOf("000000")).toEqual([1, "000000", expect.stringContaining("changed since it was reported")]);
    expect([1, 2].map((shelf) => text(run, `.replaced/${shelf}/${path}`))).toEqual(["step 4", "step 2"]);
  });

  test("of a checkpoint's folder, of a file that shrank, or of a run that went back", async () => {
    const files = { "checkpoints/c/a": "4", "checkpoints/c/b": "same", log: "one", out: "long", score: "4" };
    const { run, remote, get } = await runWith(files);
    const status = vi.spyOn(run, "storedStatus").mockReturnValue({ step: 4 });
    report(run, 4, "c", { a: 1, b: 4 });
    await get({ globs: ["**"] });
    writeFiles(remote(), { out: "" });
    await get();
    expect([text(run, "out"), text(run, ".replaced/1/out")]).toEqual(["", "long"]);

    status.mockReturnValue({ step: 2 });
    report(run, 2, "c", { a: 1, b: 4 });
    writeFiles(remote(), { "checkpoints/c/a": "2", log: "one two", score: "2" });
    await get({ globs: ["**"] });
    const names = ["checkpoints/c/a", "checkpoints/c/b", "score"];
    expect(names.map((name) => text(run, name))).toEqual(["2", "same", "2"]);
    expect(names.map((name) => text(run, `.replaced/2/${name}`))).toEqual(["4", "same", "4"]);
    expect(readdirSync(run.path(".replaced/2")).sort()).toEqual(["checkpoints", "score"]);
  });

  test("to a checkpoint of the trainer that does not match its checksums", async () => {
    const weights = "checkpoints/m--val_loss=1.00-step=1-last/weights";
    const [shard, good] = [`${weights}/a.distcp`, Buffer.from("good")];
    const fields = { format: 1, step: 2, attempt: 0, plan_hash: "", world_size: 1, writer_threads: 1 };
    const sums = { files: { "a.distcp": 4 }, crc32: { "a.distcp": crc32(good) }, own_crc32: "00000000" };
    const blank = JSON.stringify({ ...fields, ...sums }, null, 2);
    const metadata = blank.replace("00000000", crc32(Buffer.from(blank)));
    const { run, remote, get } = await runWith({ [shard]: "\0\0\0\0", [`${weights}/metadata.json`]: metadata });
    await expect(get({ checkpoint: "last" })).rejects.toThrow("-last: a.distcp does not match its checksum");
    expect([existsSync(run.path(weights)), existsSync(run.path(".pull"))]).toEqual([false, false]);
    writeFiles(remote(), { [shard]: good });
    expect(await get({ checkpoint: "last" })).toHaveLength(2);
    for (const [content, problem] of [
      ["evil", "does not match"],
      ["go", "has 2 bytes of 4"],
    ]) {
      writeFiles(remote(), { [shard]: content, other: `${problem} ${content}` });
      await expect(get({ globs: ["**/*.distcp", "other"] })).rejects.toThrow(`a.distcp ${problem}`);
      expect([text(run, shard), text(run, "other")]).toEqual(["good", `${problem} ${content}`]);
    }
  });

  test("to a name that is not UTF-8", async () => {
    const { remote, get, notices } = await runWith({ "ü.txt": "x", "real \ufffd": "x" });
    writeFileSync(Buffer.concat([Buffer.from(remote("caf")), Buffer.from("\xe9.txt", "latin1")]), "x");
    expect(await get()).toEqual(["real \ufffd", "ü.txt"]);
    expect(notices).toEqual([expect.stringContaining("not UTF-8: caf\ufffd.txt.")]);
  });

  test("to a purge, after which logs prints the pulled copy and a checkpoint can be put back", async () => {
    const lab = project(
      cluster,
      {},
      {
        "recipes/saver.ts": `import { defineRecipe, pythonFunction } from "recipe-run";
        export default defineRecipe({ task: pythonFunction("saver.main", { instantiate: false }), config: {} });`,
        "saver.py": [
          "import os, pathlib, recipe_worker",
          "def main(config):",
          "    reporter = recipe_worker.Reporter()",
          "    if reporter.last_checkpoint: return print('from', open(reporter.last_checkpoint).read())",
          "    path = pathlib.Path(os.environ['RECIPE_RUN_DIR'], 'checkpoints/latest.pt')",
          "    path.parent.mkdir(exist_ok=True)",
          "    path.write_text('four')",
          "    reporter.checkpoint(4, path)",
          "    print('saved')",
          "    raise SystemExit(7)",
        ].join("\n"),
      },
    );
    await lab.run("saver");
    const [run] = lab.runs();
    await succeeds(lab.cli(["pull", run.id, "checkpoints"]));
    const { stdout } = await succeeds(lab.cli(["pull", run.id, "checkpoints", "attempts/0/logs"]));
    expect(stdout).toMatch(/^1 file .* had 1 other already$/);

    rmSync(run.remote(), { recursive: true });
    const stderr = expect.stringContaining(`${run.id}, is gone.`);
    const logs = () => lab.cli(["logs", run.id]);
    expect(await logs()).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("saved"), stderr });
    for (const flags of [[], ["--checkpoint", "last"]]) {
      expect(await lab.cli(["pull", run.id, ...flags])).toMatchObject({ exitCode: 2, stdout: "", stderr });
    }
    rmSync(join(run.dir, "attempts/0/logs"), { recursive: true });
    expect(await logs()).toMatchObject({ exitCode: 2, stdout: "", stderr });

    const [config, there] = [cluster.configWith({}), run.record().launcher.dir];
    await execa("ssh", ["-F", config, "cluster", `mkdir -p ${there}`]);
    await execa("scp", ["-F", config, "-r", join(run.dir, "checkpoints"), `cluster:${there}/`]);
    await succeeds(lab.cli(["resume", run.id]));
    expect((await logs()).stdout).toContain("from four");
  });
});

describe("a second machine", () => {
  /** It shares the cluster's folder, and nothing that the first machine has trusted. */
  function secondMachine(settings) {
    const [lab, env] = [project(cluster, settings), { RECIPE_CACHE: folder() }];
    const cli = (...args) => lab.cli(args, { env });
    return { ...lab, cli, refresh: () => succeeds(cli("runs", "--on", "lab", "--refresh", "--json")) };
  }

  test("finds a run, follows it, and resumes it only with --trust, after which the first catches up", async () => {
    const dir = `${clusterHome}/two machines`;
    const [first, second] = [project(cluster, { dir, setup: ["export FIRST=1"] }), secondMachine({ dir })];
    const run = await first.submit("job", ["hold_at=1", "exit_at=2", "exit_attempts=1"]);
    await run.reached("attempts/0/holding-0");
    let before = logins();
    expect(JSON.parse((await second.refresh()).stdout)).toMatchObject([{ id: run.id, state: "running" }]);
    expect(logins()).toBe(before + 1);
    const [copy] = second.runs();
    expect(copy.record()).toMatchObject({ project: second.dir, launcher: { cluster: { setup: [] } } });
    expect(copy.jobId()).toBe(run.jobId());

    run.release();
    const followed = JSON.parse((await second.cli("status", run.id, "--follow", "--json")).stdout);
    expect(followed).toMatchObject({ state: "failed", step: 2 });
    expect(followed.checks).toContainEqual(expect.objectContaining({ name: "lossBelow", result: "skipped" }));
    for (const command of ["resume", "rerun"]) {
      expect(await second.cli(command, run.id)).toMatchObject({
        exitCode: 2,
        stderr: expect.stringContaining("--trust"),
      });
    }
    expect((await second.cli("clean", "--state", "failed", "--yes")).stderr).toContain("launched elsewhere");
    expect((await run.status()).state).toBe("failed");
    expect(existsSync(join(copy.dir, "code.tar"))).toBe(false);

    await succeeds(second.cli("resume", run.id, "--trust", "steps=4", "--allow-changes"));
    expect(readFileSync(join(copy.dir, "code.tar")).equals(readFileSync(join(run.dir, "code.tar")))).toBe(true);
    const caughtUp = await succeeds(first.cli(["runs", "--on", "lab", "--refresh", "--json"]));
    expect(JSON.parse(caughtUp.stdout)).toMatchObject([{ state: "succeeded", step: 4 }]);
    expect(readJson(join(run.dir, "attempts/1/plan.json")).config.steps).toBe(4);

    // A third has to get the attempts' history, and the second's own records stay as they are.
    const [third, record] = [secondMachine({ dir }), copy.record()];
    expect(JSON.parse((await third.refresh()).stdout)).toMatchObject([{ state: "succeeded", step: 4 }]);
    expect(readJson(join(third.runs()[0].dir, "attempts/0/exit.json")).code).toBe(7);
    await second.refresh();
    expect(copy.record()).toEqual(record);

    before = logins();
    await succeeds(third.cli("rerun", run.id, "--trust", "--after", run.id, "--detach"));
    expect(logins()).toBe(before + 1);
    await succeeds(third.cli("clean", third.runs()[1].id, run.id, "--yes"));
    expect(logins()).toBe(before + 2);
  });

  test("skips records that are not what they claim, and continues a pull that was killed", async () => {
    const dir = `${clusterHome}/odd records`;
    const run = await project(cluster, { dir }).submit("shell");
    await run.reached("attempts/0/exit.json");
    // Its heartbeat is removed after that, which would break the copying below.
    await run.left();
    const record = readJson(run.remote("run.json"));
    const changes = [
      { id: "../../outside" },
      { recipe: "../../outside" },
      { code_hash: "../../outside" },
      { source: { name: "job", file: "../outside.ts" } },
      { launcher: { ...record.launcher, job: { ...record.launcher.job, submission: "../outside" } } },
    ];
    for (const [index, change] of changes.entries()) {
      const id = `20200101-000000-${index}`;
      const copy = join(dirname(run.remote()), id);
      cpSync(run.remote(), copy, { recursive: true });
      writeFileSync(join(copy, "run.json"), JSON.stringify({ ...record, id, ...change }));
    }
    // This is how a requeue leaves the folder.
    cpSync(run.remote("attempts/0"), run.remote("attempts/1"), { recursive: true });
    appendFileSync(run.remote("config.yaml"), "#".repeat(MB));
    const { link, ssh } = await relayed();
    const second = secondMachine({ dir, ssh });
    const { stdout, stderr } = await second.refresh();
    expect(JSON.parse(stdout).map(({ id }) => id)).toEqual([run.id]);
    expect(stderr.match(/was skipped/g)).toHaveLength(changes.length);
    await second.refresh();
    expect(link.received, "a known run's records are copied only once").toBeLessThan(2 * MB);

    const big = randomBytes(24 * MB);
    writeFileSync(run.remote("big"), big);
    const [local, start] = [join(second.runs()[0].dir, "big"), link.received];
    link.afterReceiving(16 * MB, () => (link.silent = true));
    const killed = second.cli("pull", run.id, "big");
    await until(() => link.silent);
    killed.kill("SIGKILL");
    await killed;
    link.cut();
    link.silent = false;
    expect(existsSync(local)).toBe(false);
    expect((await succeeds(second.cli("pull", run.id, "big"))).stderr).toContain("Continuing an earlier pull");
    expect(readFileSync(local).equals(big)).toBe(true);
    expect(link.received - start).toBeLessThan(34 * MB);
  });
});
