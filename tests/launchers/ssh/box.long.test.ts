import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { devPython, until } from "../../support/cli.ts";
import { clusterHome, useCluster } from "../../support/cluster.ts";
import { flakyLink } from "../../support/flaky-link.mjs";
import { HOLD, pretendGpus } from "../../support/gpus.ts";
import { project, readJson, slowly, steps, succeeds } from "../slurm/project.ts";

vi.setConfig({ maxConcurrency: 3 });

const cluster = useCluster();
const gpus = (count) => `launcher.gpus_per_node=${count}`;
const box = (settings = {}, files = {}) => project(cluster, { kind: "ssh", ...settings }, { ...HOLD, ...files });
const gpusOf = (run) => run.reached("gpus").then(() => readFileSync(run.remote("gpus"), "utf8").trim());

let count = 0;
/** Settings that give the box these GPUs, and a folder and a queue that no other test has. */
function withGpus(gpuCount) {
  const tools = `${clusterHome}/tools-${count++}`;
  const machine = pretendGpus(cluster.outside(tools), gpuCount);
  const setup = [`PATH=${tools}:$PATH`, `export RECIPE_QUEUE_DIR=${tools}-queue`];
  return { ...machine, settings: { dir: `${tools}-dir`, setup } };
}

describe.concurrent("on a box", () => {
  test("runs of two projects wait in one queue, and status says for whom", async () => {
    const { settings } = withGpus(2);
    const [ours, theirs] = [box(settings), box({ ...settings, dir: `${settings.dir}-2` })];
    const holder = await theirs.submit("hold", [gpus(1)]);
    const [large, small] = [await ours.submit("hold", [gpus(2)]), await ours.submit("hold", [gpus(1)])];
    expect(await gpusOf(holder)).toBe("0");
    expect(await holder.status()).toMatchObject({ state: "running", message: "on GPU 0" });
    const reasons = `waiting for a GPU; 1 run came first: ${large.id} (tester); ${holder.id} (tester) holds GPU 0`;
    expect(await small.status()).toMatchObject({ state: "pending", message: reasons });
    expect((await ours.cli(["runs", "--refresh"])).stdout).toContain(reasons);

    const rude = await ours.submit("hold", [gpus(1), "--no-queue"]);
    expect(await gpusOf(rude)).toBe("0");
    await succeeds(ours.cli(["cancel", large.id]));
    expect([(await large.status()).state, await gpusOf(small)]).toEqual(["cancelled", "1"]);
    for (const run of [holder, small, rude]) run.release();
  });

  test.each(["ssh", "slurm"])("a folder of data is tokenized there, and a run is exported there: %s", async (kind) => {
    const lab = box(
      { kind, env: { RECIPE_CACHE: `${clusterHome}/cache-${kind}` } },
      { "corpus/a.txt": "The ferry leaves at six. ".repeat(99) },
    );
    const keys = ["data.paths=[corpus]", "trainer.max_iter=1"];
    const tokenized = await succeeds(lab.cli(["tokenize", "tiny_llama", ...keys, "--on", "lab"]));
    expect(tokenized.stdout + tokenized.stderr).toContain("Tokenizing corpus/a.txt");
    const trained = await succeeds(lab.run("tiny_llama", keys));
    expect(trained.stdout + trained.stderr).not.toContain("Tokenizing");
    const run = lab.runs().at(-1);
    await succeeds(lab.cli(["export", run.id, "--on", "lab", "--to", "tuned", "--dtype", "bf16"]));
    await succeeds(lab.cli(["pull", run.id, "tuned"]));
    expect(readJson(join(run.dir, "tuned/config.json")).torch_dtype).toBe("bfloat16");
  });

  test("a sweep fills the GPUs that the cluster's env leaves, and other programs do not use", async () => {
    const { settings, computeOn } = withGpus(4);
    const lab = box({ ...settings, env: { CUDA_VISIBLE_DEVICES: "1,2,3" } });
    const file = join(lab.dir, "recipe.yaml");
    writeFileSync(file, JSON.stringify({ ...readJson(file), queue: { respect_others: true } }));
    computeOn([2], 1);
    const last = await lab.submit("hold", ["-m", "point=range(3)", gpus(1)]);
    expect(await Promise.all(lab.runs().slice(0, 2).map(gpusOf))).toEqual(["1", "3"]);
    await slowly(async () => (await last.status()).message.includes("other programs are computing"));
    computeOn([]);
    expect(await gpusOf(last)).toBe("2");
    for (const run of lab.runs()) run.release();
  });

  test("a cut link harms neither a run that goes nor one that waits, and following goes on", async () => {
    const link = await flakyLink(cluster.port());
    const ssh = { host: "cluster", config: cluster.configWith({ Port: link.port }) };
    const lab = box({ ...withGpus(1).settings, ssh });
    const following = lab.run("job", ["-m", "hold_at=1,-1", gpus(1)]);
    let said = "";
    following.stderr.on("data", (text) => (said += text));
    await until(() => said.includes("Sent 2 runs"));
    const [first, second] = lab.runs();
    await first.reached("attempts/0/holding-0");
    link.down = true;
    link.cut();
    first.release();
    await second.reached("attempts/0/exit.json");
    link.down = false;
    await succeeds(following);
    for (const run of [first, second]) expect(steps(run, 0)).toEqual([1, 2, 3]);
    link.close();
  });

  test("a link that is cut as the box starts the run does not start it twice", async () => {
    const link = await flakyLink(cluster.port());
    const ssh = { host: "cluster", config: cluster.configWith({ Port: link.port }) };
    // Only the lines that start the supervisor have this variable.
    const setup = ["[[ ! $RECIPE_PACKAGE_DIR ]] || { echo >>starts; until [[ -e cut ]]; do sleep 0.1; done; }"];
    const running = box({ ssh, setup }).run("job");
    const home = (name) => cluster.outside(`${clusterHome}/${name}`);
    await until(() => existsSync(home("starts")));
    link.cut();
    writeFileSync(home("cut"), "");
    await succeeds(running);
    expect(readFileSync(home("starts"), "utf8")).toBe("\n");
    link.close();
  });

  test("a box with only Python gets its packages from setup --on, and is sent Node once", async () => {
    const wheels = `${clusterHome}/wheels`;
    await execa(devPython, [join(import.meta.dirname, "../slurm/wheels.py"), cluster.outside(wheels), "alpha-1.0"]);
    const uv = `#!/bin/sh\n[ "$2" != install ] || set -- "$@" --no-index\nexec /run/opt/python/bin/uv "$@"`;
    await cluster.asUser(`mkdir uv; echo '${uv}' >uv/uv; chmod +x uv/uv`);
    const lab = box(
      {
        dir: "~/bare box",
        python: undefined,
        node: undefined,
        setup: [`export UV_FIND_LINKS=${wheels} UV_OFFLINE=1 PATH=~/uv:$PATH`],
      },
      { "requirements.txt": "alpha\n", "train.py": "import alpha\nprint(alpha.VERSION)" },
    );
    const exec = () => lab.cli(["exec", "--on", "lab", "train.py"]);
    expect((await exec()).stderr).toContain("Run `recipe setup --on lab`");
    await succeeds(lab.cli(["setup", "--on", "lab"]));
    expect((await succeeds(exec())).stderr).toContain("Sent Node to lab");
    const run = await lab.submit("hold");
    expect(run.stderr).not.toContain("Node");
    await gpusOf(run);
    // Asking about a run needs Node too, so it is sent again after a purge.
    await cluster.asUser("rm -r 'bare box'/node");
    expect(await run.status()).toMatchObject({ state: "running" });
    run.release();
    expect((await lab.cli(["logs", lab.runs()[0].id])).stdout).toBe("1.0");
  });

  test("each refusal gives advice that works", async () => {
    const contained = `import { defineRecipe } from "recipe-run"; import shell from "./shell.ts";
      export default shell.with({ launcher: { nodes: 2, container: { runtime: "apptainer", image: "a.sif" } } });`;
    const lab = box(withGpus(1).settings, { "recipes/large.ts": contained });
    const overrides = [];
    for (const [words, advice] of [
      ["launcher.nodes is 2, and lab is one node. Name another cluster in --on, or set ", "launcher.nodes=1"],
      ["lab would run the workers outside it. Remove it with the override '", "~launcher.container"],
    ]) {
      for (const flags of [[], ["--dry-run"]]) {
        const { exitCode, stderr } = await lab.run("large", [...overrides, ...flags]);
        expect([exitCode, stderr]).toEqual([2, expect.stringContaining(words + advice)]);
      }
      overrides.push(advice);
    }
    const { exitCode, stderr } = await lab.run("large", [...overrides, gpus(2)]);
    expect([exitCode, stderr]).toEqual([3, expect.stringContaining("needs 2 GPUs, and lab has 1. Lower it, or name")]);
    expect(lab.runs()).toEqual([]);
    const accepted = await succeeds(lab.run("large", [...overrides, gpus(1), "launcher.time=1h", "launcher.mem=1G"]));
    expect(accepted.stderr).toContain("note: launcher.time, launcher.mem have no effect on lab.");
  });

  test("--dry-run does not connect, and shows what would run", async () => {
    const link = await flakyLink(cluster.port());
    const ssh = { host: "cluster", config: cluster.configWith({ Port: link.port }) };
    const lab = box({ ssh, setup: ["module load cuda"] });
    const args = ["-m", "loss=1,2", gpus(2), "extra=secret", "--dry-run"];
    const { stdout } = await succeeds(lab.run("job", args, { env: { TOKEN: "hush" } }));
    expect(stdout).toMatch(/^module load cuda\n[\s\S]* box start /m);
    expect(stdout.match(/^# {3}runs\/job\/.*once it has 2 GPUs$/gm)).toHaveLength(2);
    expect([stdout.includes("hush"), link.connections, lab.runs()]).toEqual([false, 0, []]);
    link.close();
  });

  test("a second machine finds a run, cancels it and resumes it", async () => {
    const { settings } = withGpus(1);
    const [laptop, desktop] = [box(settings), box(settings)];
    const run = await laptop.submit("job", ["hold_at=1", gpus(1)]);
    await run.reached("attempts/0/holding-0");
    const { stdout } = await succeeds(desktop.cli(["runs", "--on", "lab", "--refresh", "--json"]));
    expect(JSON.parse(stdout)).toMatchObject([{ id: run.id, state: "running", message: "on GPU 0" }]);
    await succeeds(desktop.cli(["cancel", run.id]));
    await succeeds(desktop.cli(["resume", run.id, "--trust"]));
    await succeeds(laptop.cli(["runs", "--on", "lab", "--refresh"]));
    expect(await run.status()).toMatchObject({ state: "succeeded", attempt: 1 });
  });

  test("exec --on starts a rank for each GPU that it was given", async () => {
    const script = "import os, sys\nprint(*map(os.environ.get, ['WORLD_SIZE', 'CUDA_VISIBLE_DEVICES']), sys.argv[1])";
    const lab = box(withGpus(3).settings, { "show.py": script });
    const holder = await lab.submit("hold", [gpus(1)]);
    await succeeds(lab.cli(["exec", "--on", "lab", "--nproc-per-node=gpu", "-o", gpus(2), "show.py", "a b"]));
    expect((await lab.cli(["logs", "latest", "--rank", "1"])).stdout).toBe("2 1,2 a b");
    holder.release();
  });

  test("a setup line that fails is named, also when the pre-flight is skipped", async () => {
    const lab = box({ setup: ["false"] });
    expect((await lab.run("shell")).stderr).toContain("A setup line of lab failed: false");
    const { exitCode, stderr } = await lab.run("shell", ["--skip-preflight"]);
    expect([exitCode, stderr]).toEqual([3, expect.stringContaining("a setup line failed: false")]);
    expect(await lab.runs()[0].status()).toMatchObject({ state: "failed" });
  });
});

describe("alone on the box", () => {
  /** One run that holds the only GPU, one that waits for it, and the ids of their processes on the box. */
  async function busyBox() {
    const lab = box(withGpus(1).settings);
    const running = await lab.submit("job", ["hold_at=2", gpus(1)]);
    const waiting = await lab.submit("job", [gpus(1)]);
    await running.reached("attempts/0/holding-0");
    const [first, second] = [running, waiting].map((run) => readJson(run.remote("attempts/0/owner.json")));
    const pids = [second, first, first.reaper, ...first.workers].map(({ pid }) => pid).join(" ");
    return { lab, running, waiting, pids };
  }

  async function rebootAndResume({ lab, running, waiting, pids }) {
    await cluster.asUser(`while ps -o stat= -p "${pids}" | grep -qv Z; do sleep 0.1; done`);
    // This changes the boot id only inside the test cluster's own mounts.
    await cluster.asRoot(
      "id=$(mktemp); cd /proc/sys/kernel/random; cat uuid >$id; chmod 444 $id; mount --bind $id boot_id",
    );
    const message = expect.stringContaining("the machine was restarted before the run had ended");
    for (const status of await Promise.all([running.status(), waiting.status()])) {
      expect(status).toMatchObject({ state: "failed", message });
    }
    for (const run of [running, waiting]) await succeeds(lab.cli(["resume", run.id]));
  }

  test("after an orderly reboot, runs are failed with that reason, and resume from what they saved", async () => {
    const busy = await busyBox();
    await cluster.asUser(`kill -TERM ${busy.pids}`);
    await rebootAndResume(busy);
    expect(steps(busy.running, 1)).toEqual([3]);
    expect(existsSync(busy.waiting.remote("attempts/0/seen-0.json"))).toBe(false);
  });

  test("after a power cut too, and the queue's old entries hold no GPU", async () => {
    const busy = await busyBox();
    await cluster.asUser(`kill -STOP ${busy.pids}; kill -KILL ${busy.pids}`);
    await rebootAndResume(busy);
    expect(steps(busy.running, 1)).toEqual([1, 2, 3]);
  });
});
