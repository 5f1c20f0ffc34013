// What every launcher must do alike. common.slow.test.ts and kubernetes/common.long.test.ts run these.
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, until } from "../support/cli.ts";
import { project, readJson, slowly, succeeds } from "./slurm/project.ts";

/** The variables that a worker has because of recipe, and whose values do not depend on the place. */
const RANK_ENVIRONMENT = {
  ...{ RANK: "1", LOCAL_RANK: "1", WORLD_SIZE: "2", LOCAL_WORLD_SIZE: "2", NNODES: "1", NODE_RANK: "0" },
  ...{ GROUP_RANK: "0", GROUP_WORLD_SIZE: "1", ROLE_NAME: "default", ROLE_RANK: "1", ROLE_WORLD_SIZE: "2" },
  ...{ TORCHELASTIC_RESTART_COUNT: "0", TORCHELASTIC_MAX_RESTARTS: "0", TORCH_NCCL_ASYNC_ERROR_HANDLING: "1" },
  ...{ RECIPE_ATTEMPT: "0", RECIPE_MODE: "rank", RECIPE_NODES: "1", RECIPE_RANKS_PER_NODE: "2" },
  ...{ RECIPE_SIGNAL: "USR1", RECIPE_CLUSTER_VARS: "{}" },
};

export function launcherTests(cluster, { on, settings, isSupervised = true }) {
  const flags = on ? ["--on", on] : [];
  function open() {
    const { dir, cli, runs } = project(cluster, settings);
    const run = (name, args = [], options = {}) => cli(["run", name, ...flags, ...args], options);
    const describeRun = (found) => {
      const file = (path) => (on ? found.remote(path) : join(found.dir, path));
      const ended = () =>
        slowly(async () => {
          const status = await found.status();
          return !["pending", "running"].includes(status.state) && status;
        });
      return { ...found, file, ended, reached: (path) => until(() => existsSync(file(path)), path) };
    };
    const last = () => describeRun(runs().at(-1));
    const start = (name, args = []) => succeeds(run(name, [...args, "--detach"])).then(last);
    return { dir, cli, run, start, last, all: () => runs().map(describeRun) };
  }

  test("a run succeeds with the same environment, its secret and its log, and can be rerun and cleaned", async () => {
    const { run, cli, last, all } = open();
    const args = ["launcher.nproc_per_node=2", "extra=secret", "launcher.env.NOTE="];
    const options = { env: { TOKEN: "a 'secret'" } };
    await succeeds(run("job", [...args, "--dry-run"], options));
    expect(all()).toEqual([]);
    await succeeds(run("job", args, options));

    const first = last();
    const { env, config } = readJson(first.file("attempts/0/seen-1.json"));
    expect(env).toMatchObject({ ...RANK_ENVIRONMENT, TORCHELASTIC_RUN_ID: first.id, NOTE: "" });
    for (const name of ["MASTER_ADDR", "MASTER_PORT", "OMP_NUM_THREADS", "RECIPE_NOW"]) expect(env[name]).toBeTruthy();
    expect(config.text).toBe("a 'secret'");
    expect(await first.status()).toMatchObject({ state: "succeeded", step: 3, checks: [{ result: "passed" }] });
    expect((await cli(["logs", first.id, "--rank", "1"])).stdout).toBe("line 1\nline 2\nline 3");

    if (on) await succeeds(cli(["pull", first.id, "attempts/0/seen-0.json"]));
    expect(readJson(join(first.dir, "attempts/0/seen-0.json")).env.RANK).toBe("0");

    await succeeds(cli(["rerun", first.id], options));
    await succeeds(cli(["clean", first.id, "--yes"]));
    expect([existsSync(first.file("")), all().length]).toEqual([false, 1]);
  });

  test("a program that starts its own workers gets one process and no rank", async () => {
    const { run, last } = open();
    const line = 'line="echo $RANK,$WORLD_SIZE,$NODE_RANK,$NNODES,$LOCAL_WORLD_SIZE"';
    await succeeds(run("shell", [line, "launcher.mode=node", "launcher.nproc_per_node=2"]));
    expect(readdirSync(last().file("attempts/0/logs"))).toEqual(["rank-0.log"]);
    expect(readFileSync(last().file("attempts/0/logs/rank-0.log"), "utf8")).toBe(",,0,1,2\n");
  });

  test("a crash is restarted, and status gives the reason for each attempt's end", async () => {
    const { run, last } = open();
    const args = ["launcher.nproc_per_node=2", "exit_at=1", "exit_rank=1", "hold_at=2", "hold_attempts=9"];
    expect((await run("job", [...args, "launcher.max_restarts=1"])).exitCode).toBe(1);
    const message = "rank 1 exited with code 7";
    expect(await last().status()).toMatchObject({
      state: "failed",
      message,
      earlier_attempts: [{ attempt: 0, message }],
    });
  });

  test("a failed callback ends a run without a save or a restart, and verify does not", async () => {
    const { start, cli } = open();
    const run = await start("job", ["loss=99", "hold_at=1", "launcher.max_restarts=2"]);
    if (!isSupervised) {
      await run.reached("attempts/0/holding-0");
      expect((await cli(["verify", run.id])).exitCode).toBe(1);
      expect(await run.status()).toMatchObject({ state: "running" });
      expect(existsSync(run.file("attempts/0/stop.json"))).toBe(false);
      await cli(["status", run.id, "--follow"]);
    }
    await run.reached("attempts/0/exit.json");
    expect(await run.ended()).toMatchObject({ state: "failed", message: "lossBelow: the loss is 99", attempt: 0 });
    expect(existsSync(run.file("saved-0"))).toBe(false);
  });

  test("a live run is not cleaned, and a cancelled one saves and resumes with new launcher settings", async () => {
    const { start, cli } = open();
    const run = await start("job", ["hold_at=2"]);
    await run.reached("attempts/0/holding-0");
    await cli(["clean", run.id, "--yes"]);
    await succeeds(cli(["cancel", run.id]));
    expect(await run.status()).toMatchObject({ state: "cancelled", step: 2 });
    await succeeds(cli(["resume", run.id, "launcher.time=2h"]));
    expect(await run.status()).toMatchObject({ state: "succeeded", attempt: 1 });
    expect(readFileSync(run.file("attempts/1/logs/rank-0.log"), "utf8")).toBe("line 3\n");
    expect((await cli(["resume", run.id, "launcher.time=3h"])).stderr).toContain("nothing to resume");
  });

  test("a failed check is not restarted", async () => {
    const { run, last } = open();
    const line = "line=\"python3 -c 'import recipe_worker; recipe_worker.Reporter().check(str(1), False)'\"";
    await run("shell", [line, "launcher.max_restarts=2"]);
    expect(await last().status()).toMatchObject({ state: "failed", attempt: 0, checks: [{ result: "failed" }] });
  });

  test("a run that reports nothing at all is ended by launcher.start_timeout", async () => {
    const { run, last } = open();
    await run("shell", ['line="sleep 600"', "launcher.start_timeout=2"]);
    expect(await last().status()).toMatchObject({ state: "failed", message: expect.stringContaining("start_timeout") });
  });

  test("a failed point does not stop a sweep", async () => {
    const { run, all } = open();
    expect((await run("shell", ["-m", 'line="exit 0","exit 3"'])).exitCode).toBe(1);
    expect(await Promise.all(all().map(async (point) => (await point.status()).state))).toEqual([
      "succeeded",
      "failed",
    ]);
  });

  test.runIf(isSupervised)(
    "a sweep notifies with nobody following it, and status says what did not arrive",
    async () => {
      const { run, cli, all, dir } = open();
      const command = ["sh", "-c", '{ cat; echo "$HOOK"; } >>heard; exit 5'];
      const settings = JSON.stringify({ notify: [{ on: ["failed"], command, secrets: ["HOOK"] }] });
      const env = { HOOK: "a 'secret'", XDG_CONFIG_HOME: folder({ "recipe/recipe.yaml": settings }) };
      await succeeds(run("shell", ["-m", 'line="exit 3","exit 4","exit 0"', "--detach"], { env }));
      const heard = () =>
        (on ? all().map((point) => point.file(`work/${point.record().code_hash.slice(0, 12)}`)) : [dir])
          .map((place) => join(place, "heard"))
          .filter(existsSync)
          .map((file) => readFileSync(file, "utf8"))
          .join("");
      await until(() => heard().split("a 'secret'\n").length === 3, "two notifications");
      expect(heard()).toContain("has ended: 2 failed, 1 succeeded.");
      expect(heard()).toMatch(/rank 0 exited with code [34].*It is the first in the sweep/);
      await slowly(async () =>
        (await cli(["status", "latest"])).stdout.includes("not delivered: it exited with code 5"),
      );
    },
  );

  test("a sweep goes on with nobody following it, and keeps to --max-parallel", async () => {
    const { run, all } = open();
    // Other launchers' tests may be using the same folder of runs.
    const busy = `\${run:dir}/../busy-${randomUUID()}`;
    const line = `line='mkdir ${busy} && sleep 1 && rmdir ${busy}'`;
    await succeeds(run("shell", ["-m", line, "+point=range(3)", "--max-parallel", "1", "--detach"]));
    for (const point of all()) await point.reached("attempts/0/exit.json");
    for (const point of all()) expect(await point.ended()).toMatchObject({ state: "succeeded" });
  });

  test("a point that is cancelled as it waits can be resumed while its sweep goes on", async () => {
    const { run, all, cli } = open();
    await succeeds(run("job", ["-m", "hold_at=1,-1", "--max-parallel", "1", "--detach"]));
    const [first, second] = all();
    await first.reached("attempts/0/holding-0");
    await succeeds(cli(["cancel", second.id]));
    expect(await second.status()).toMatchObject({ state: "cancelled", step: 0 });
    await succeeds(cli(["resume", second.id]));
    await succeeds(cli(["cancel", first.id, "--force"]));
    expect([(await first.status()).state, (await second.status()).state]).toEqual(["cancelled", "succeeded"]);
  });

  test("doctor finds nothing wrong", async () => {
    expect((await succeeds(open().cli(["doctor", ...flags]))).stdout).toMatch(/^ok +python/m);
  });

  test("a run waits for every parent, and never starts if one of them fails", async () => {
    const { start } = open();
    const good = await start("job", ["hold_at=1"]);
    const bad = await start("job", ["hold_at=1", "exit_at=2"]);
    const child = await start("job", ["--after", good.id]);
    const orphan = await start("job", ["--after", bad.id, "--after", good.id]);
    expect(await child.status()).toMatchObject({ state: "pending" });
    for (const parent of [good, bad]) writeFileSync(parent.file("go"), "");
    expect(await child.ended()).toMatchObject({ state: "succeeded" });
    expect(await orphan.ended()).toMatchObject({ state: "cancelled", message: expect.stringContaining(bad.id) });
    expect(existsSync(orphan.file("attempts/0/seen-0.json"))).toBe(false);
  });
}
