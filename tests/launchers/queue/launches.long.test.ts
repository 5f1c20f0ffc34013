import { chmodSync, chownSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { bin, folder, recipe, root, until } from "../../support/cli.ts";
import { gpuUuid, HOLD, pretendGpus } from "../../support/gpus.ts";
import { requireProgram } from "../../support/programs.ts";
import { readJson, slowly, succeeds } from "../slurm/project.ts";

const gpus = (count) => `launcher.gpus_per_node=${count}`;
const NOBODY = 65534;

/** A machine with a queue of its own and this many GPUs. */
function machine(count) {
  const tools = folder();
  const queue = join(tools, "queue");
  const shared = { PATH: `${tools}:${process.env.PATH}`, RECIPE_QUEUE_DIR: queue, CUDA_VISIBLE_DEVICES: undefined };

  function project(files = {}, launch = recipe) {
    const dir = folder({ "recipe.yaml": "", ...HOLD, ...files });
    const cli = (args, env) => launch(dir, args, { env: { ...shared, ...env } });
    const runAt = (id) => {
      const file = (path) => join(dir, "runs/hold", id, path);
      const status = async () => JSON.parse((await cli(["status", id, "--json"])).stdout);
      return {
        ...{ id, file, status },
        gpus: () => until(() => existsSync(file("gpus")) && [readFileSync(file("gpus"), "utf8").trim()]).then(String),
        ended: () => until(() => existsSync(file("attempts/0/exit.json"))).then(status),
        release: () => writeFileSync(file("go"), ""),
      };
    };
    const runs = () => (existsSync(join(dir, "runs/hold")) ? readdirSync(join(dir, "runs/hold")) : []).map(runAt);
    const start = async (args, env) => runAt((await succeeds(cli(["run", "hold", "--detach", ...args], env))).stdout);
    onTestFinished(async () => {
      for (const run of runs()) run.release();
    });
    return { dir, cli, runs, start };
  }
  return { ...pretendGpus(tools, count), queue, project };
}

test("50 launches at once, of mixed sizes, never have a GPU together", async () => {
  // Each quarter of a GPU is a folder, which only one run can make.
  const quarters = folder();
  const use = `cd ${quarters}; echo "$CUDA_VISIBLE_DEVICES" >"$RECIPE_RUN_DIR/gpus"
    for gpu in $(echo "$CUDA_VISIBLE_DEVICES" | tr , ' '); do
      need=$QUARTERS
      for part in a b c d; do [ $need = 0 ] || ! mkdir $gpu$part || { need=$((need - 1)); mine="$mine $gpu$part"; }; done
      [ $need = 0 ] || exit 9
    done
    until [ -e go ]; do sleep 0.2; done; sleep 0.3; rmdir $mine`;
  const { project, queue } = machine(8);
  const projects = [project({ "hold.sh": use }), project({ "hold.sh": use })];
  const sizes = [[1], [2], [1, 0.25], [4], [1, 0.5], [3], [1], [8], [2, 0.5], [1, 0.25]];
  const asked = Array.from({ length: 50 }, (_, index) => sizes[index % sizes.length]);
  const runs = await Promise.all(
    asked.map(([count, share], index) =>
      projects[index % 2].start([gpus(count), ...(share ? [`launcher.gpu_share=${share}`] : [])], {
        QUARTERS: String(4 * (share ?? 1)),
      }),
    ),
  );
  writeFileSync(join(quarters, "go"), "");
  for (const run of runs) await until(() => existsSync(run.file("attempts/0/exit.json")), run.id, 600);
  expect(runs.map((run) => readJson(run.file("attempts/0/exit.json")).code)).toEqual(asked.map(() => 0));
  const given = await Promise.all(runs.map(async (run) => (await run.gpus()).match(/\d/g).length));
  expect(given).toEqual(asked.map(([count]) => count));
  await until(() => readdirSync(queue).length === 0);
});

test("runs and status say who holds what, across projects, and a cancelled run makes way", async () => {
  const { project } = machine(2);
  const [ours, theirs] = [project(), project()];
  const holder = await theirs.start([gpus(1)]);
  const [large, small] = [await ours.start([gpus(2)]), await ours.start([gpus(1)])];
  await holder.gpus();
  const who = ({ id }) => `${id} \\([^)]+\\)`;
  expect(await holder.status()).toMatchObject({ state: "running", message: "on GPU 0" });
  expect((await ours.cli(["status", small.id])).stdout).toMatch(
    new RegExp(`pending: waiting for a GPU; 1 run came first: ${who(large)}; ${who(holder)} holds GPU 0\n`),
  );
  const rows = [`${holder.id} .* holds GPU 0`, `${large.id} .* waits for 2 GPUs`, `${small.id} .* waits for a GPU`];
  expect((await ours.cli(["runs"])).stdout).toMatch(new RegExp(`GPUs of this machine\n${rows.join("\n")}$`));

  await succeeds(ours.cli(["cancel", large.id]));
  expect(await large.status()).toMatchObject({ state: "cancelled", message: expect.stringContaining("before it") });
  expect([await small.gpus(), existsSync(large.file("gpus"))]).toEqual(["1", false]);

  await succeeds(ours.cli(["resume", large.id, "--detach"]));
  expect(await large.status()).toMatchObject({ state: "pending", attempt: 1 });
  for (const run of [holder, small]) run.release();
  expect(await large.gpus()).toBe("0,1");
});

test("Ctrl-C takes a waiting run out of the queue, and so does the death of its command", async () => {
  const { project, queue } = machine(1);
  const { start, cli } = project();
  await start([gpus(1)]);
  for (const signal of ["SIGINT", "SIGKILL"]) {
    const command = cli(["run", "hold", gpus(1)]);
    let said = "";
    command.stderr.on("data", (text) => (said += text));
    await until(() => said.includes("waiting for a GPU"));
    command.kill(signal);
    await command;
    await until(() => readdirSync(queue).length === 1);
  }
  const states = JSON.parse((await cli(["runs", "--json"])).stdout).map(({ state }) => state);
  expect(states).toEqual(["failed", "cancelled", "running"]);
});

test.each([
  ["worker", "deaf.sh"],
  ["worker's child", "wrapper.sh"],
])("kill -9 of a supervisor frees its GPU, but not while its %s lives", async (_, script) => {
  const { start } = machine(1).project({
    "deaf.sh": `trap '' TERM; echo $$ >"$RECIPE_RUN_DIR/../../pid"; . ./hold.sh`,
    "wrapper.sh": "sh deaf.sh & wait",
    "next.sh": `! grep -qs '^State:.[^Z]' /proc/$(cat "$RECIPE_RUN_DIR/../../pid")/status`,
  });
  const killed = await start([gpus(1), `script=${script}`]);
  await killed.gpus();
  const next = await start([gpus(1), "script=next.sh"]);
  process.kill(readJson(killed.file("attempts/0/owner.json")).pid, "SIGKILL");
  expect([(await next.ended()).state, (await killed.status()).state]).toEqual(["succeeded", "failed"]);
});

test("Unix users share the queue, and one's killed run does not block the other", async ({ skip }) => {
  skip(process.getuid() !== 0, "only root can act as another user");
  const setpriv = requireProgram(skip, "setpriv");
  // The other user may not be able to read this checkout or the tests' Python.
  const copy = folder();
  for (const name of ["package.json", "dist", "worker", "recipes", "node_modules/esbuild", "node_modules/@esbuild"]) {
    cpSync(join(root, name), join(copy, name), { recursive: true, dereference: true });
  }
  cpSync(process.execPath, join(copy, "node"));
  const asNobody = (cwd, args, { env }) => {
    const user = [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
    const own = { HOME: home, RECIPE_CACHE: home, XDG_CONFIG_HOME: home, RECIPE_PYTHON: "/usr/bin/python3" };
    const words = [...user, join(copy, "node"), join(copy, "dist/recipe.cjs"), ...args];
    return execa(setpriv, words, { cwd, reject: false, env: { ...env, ...own } });
  };
  const { project, queue } = machine(1);
  const [ours, theirs, home] = [project(), project({}, asNobody), folder()];
  for (const dir of [theirs.dir, home]) chownSync(dir, NOBODY, NOBODY);

  const first = await ours.start([gpus(1)]);
  const second = await theirs.start([gpus(1)]);
  const third = await ours.start([gpus(1)]);
  await first.gpus();
  expect((await second.status()).message).toBe(`waiting for a GPU; ${first.id} (root) holds GPU 0`);
  process.kill(readJson(first.file("attempts/0/owner.json")).pid, "SIGKILL");
  expect(await second.gpus()).toBe("0");
  expect((await third.status()).message).toBe(`waiting for a GPU; ${second.id} (nobody) holds GPU 0`);
  second.release();
  expect(await third.gpus()).toBe("0");

  mkdirSync(`${queue}-private`);
  chmodSync(`${queue}-private`, 0o755);
  const env = { RECIPE_QUEUE_DIR: `${queue}-private` };
  const refused = await theirs.cli(["run", "hold", gpus(1), "script=/dev/null"], env);
  expect([refused.exitCode, refused.stderr]).toEqual([3, expect.stringContaining(`chmod 1777 ${queue}-private`)]);
  await succeeds(theirs.cli(["run", "hold", gpus(1), "script=/dev/null", "--no-queue"], env));
});

test("a project that init made waits for other programs, and another only avoids them", async () => {
  const { project, computeOn } = machine(2);
  const [polite, plain] = [project(), project()];
  await execa("rm", [join(polite.dir, "recipe.yaml")]);
  await succeeds(polite.cli(["init"]));
  computeOn([0]);
  const run = await polite.start([gpus(2)]);
  await slowly(async () => (await run.status()).message.includes("other programs are computing"));
  const passing = [await plain.start([gpus(1)]), await plain.start([gpus(1)])];
  expect([await passing[0].gpus(), await passing[1].gpus()]).toEqual(["1", "0"]);
  computeOn([]);
  for (const each of passing) each.release();
  expect(await run.gpus()).toBe("0,1");
});

test("CUDA_VISIBLE_DEVICES limits the choice, and an index and a UUID name the same GPU", async () => {
  const { start, cli } = machine(4).project();
  const within = (names) => ({ CUDA_VISIBLE_DEVICES: names });
  expect(await (await start([gpus(1)], within("2,3"))).gpus()).toBe("2");
  expect(await (await start([gpus(1)], within(`${gpuUuid(2)},GPU-333`))).gpus()).toBe("GPU-333");
  const waiting = await start([gpus(1)], within("3"));
  expect(await waiting.status()).toMatchObject({ state: "pending", message: expect.stringContaining("holds GPU") });
  expect(await (await start([gpus(1), "launcher.env.CUDA_VISIBLE_DEVICES=1"])).gpus()).toBe("1");
  expect(await (await start([gpus(1)])).gpus()).toBe("0");
  expect((await cli(["run", "hold", gpus(2)], within("1"))).stderr).toContain("needs 2 GPUs, and this machine has 1");
});

test("--no-queue, exec, a run that names no GPUs and a launch from inside a run start at once", async () => {
  const inner = `"${process.execPath}" "${bin}" run hold ${gpus(1)} script=/dev/null && . ./hold.sh`;
  const { start, cli } = machine(1).project({ "outer.sh": inner });
  expect(await (await start([gpus(1), "script=outer.sh"])).gpus()).toBe("0");
  expect(await (await start([gpus(1), "--no-queue"])).gpus()).toBe("0");
  expect(await (await start([])).gpus()).toBe("");
  await succeeds(cli(["exec", "--nproc-per-node=gpu", "--no-python", "true"]));
});

test("gpu_share packs a sweep, whose other points wait", async () => {
  const { start, runs, cli } = machine(2).project();
  const sweep = await start(["-m", "point=range(6)", "launcher.gpu_share=0.5"]);
  const points = runs().sort((a, b) => a.id.localeCompare(b.id));
  expect(await Promise.all(points.slice(0, 4).map((point) => point.gpus()))).toEqual([..."0011"]);
  expect((await sweep.status()).runs.map(({ message }) => message.split(";")[0])).toEqual([
    ...[0, 0, 1, 1].map((gpu) => `on 0.5 of GPU ${gpu}`),
    "waiting for 0.5 of a GPU",
    "waiting for earlier points of its sweep",
  ]);
  await succeeds(cli(["cancel", points[4].id]));
  points[2].release();
  expect(await points[5].gpus()).toBe("1");
});
