import { randomBytes } from "node:crypto";
import {
  chmodSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { LoginNode } from "../../../launchers/remote/login-node.ts";
import { uploadCode } from "../../../launchers/remote/upload.ts";
import { directives } from "../../../launchers/slurm/options.ts";
import { clusterSchema } from "../../../schemas/cluster.ts";
import { hashFile } from "../../../src/base/digest.ts";
import { folder, root, until } from "../../support/cli.ts";
import { clusterHome, clusterPackage, clusterPython, useCluster, withNode } from "../../support/cluster.ts";
import { flakyLink } from "../../support/flaky-link.mjs";
import { project, readJson, slowly, succeeds } from "./project.ts";

vi.setConfig({ maxConcurrency: 6 });

const cluster = useCluster({
  slurmConf: ["MaxArraySize=3", "MaxJobCount=500", "PartitionName=small Nodes=ALL MaxTime=30 MaxNodes=1"],
});
const seen = (run, rank = 0) => readJson(run.remote(`attempts/0/seen-${rank}.json`));
const jobsOf = async (run) => (await cluster.asUser(`squeue -h -t all -n job.${run.id} -o %i`)).split("\n");

async function overFlakyLink(transport, dir, files) {
  const link = await flakyLink(cluster.port());
  const ssh = { host: "cluster", transport, config: cluster.configWith({ Port: link.port }) };
  return { link, lab: project(cluster, { ssh, dir }, files) };
}

describe("a submission", () => {
  test.concurrent("sends the script of the dry run, and gives each rank torchrun's variables and Slurm's options", async () => {
    const settings = { time: "1h", mem: "2G", cpus_per_task: 3, env: { A: "cluster", B: "cluster" } };
    const lab = project(cluster, { ...settings, sbatch: { comment: "from the cluster" }, srun: { job_name: "step" } });
    const args = ["launcher.nodes=2", "launcher.gpus_per_node=2", "launcher.time=90m", "+launcher.env.B=recipe"];
    const dryRun = await succeeds(lab.run("job", [...args, "--dry-run"]));
    await succeeds(lab.run("job", args));
    const [run] = lab.runs();

    const timeless = (script) => script.replace(/\d{8}-\d{6}-\w{6}/g, "").trim();
    const sent = readFileSync(run.remote(`../../../jobs/${run.id}.0/0.sbatch`), "utf8");
    expect(timeless(sent)).toBe(timeless(dryRun.stdout));
    expect([await run.slurm("l"), await run.slurm("m"), await run.slurm("k")]).toEqual([
      "1:30:00",
      "2G",
      "from the cluster",
    ]);
    expect(seen(run, 3).env).toMatchObject({
      ...{
        RANK: "3",
        LOCAL_RANK: "1",
        WORLD_SIZE: "4",
        LOCAL_WORLD_SIZE: "2",
        GROUP_RANK: "1",
        MASTER_ADDR: "192.0.2.11",
      },
      ...{ MASTER_PORT: seen(run, 0).env.MASTER_PORT, OMP_NUM_THREADS: "3", CUDA_VISIBLE_DEVICES: "0,1" },
      ...{ A: "cluster", B: "recipe" },
    });
  });

  test.concurrent.each([
    ["node", ["0:", "1:"]],
    ["head", ["0:"]],
  ])("in launcher.mode %s starts one process for each node, or one in all", async (mode, expected) => {
    const lab = project(cluster);
    const shape = [`launcher.mode=${mode}`, "launcher.nodes=2", "launcher.nproc_per_node=2"];
    await succeeds(lab.run("shell", ['line="echo -n $NODE_RANK:$RANK"', ...shape]));
    const logs = lab.runs()[0].remote("attempts/0/logs");
    expect(readdirSync(logs).map((file) => readFileSync(join(logs, file), "utf8"))).toEqual(expected);
  });

  test.concurrent("keeps text as text, in names, paths and values", async () => {
    const odd = "a b'c\"d $HOME; `id` %j #e";
    await cluster.asUser("mkdir -p data; echo tokens >data/shard");
    const settings = {
      dir: `${clusterHome}/${odd}`,
      vars: { odd },
      env: { ODD: `${odd}\n\\` },
      links: { [`in/${odd}`]: "~/data" },
      sbatch: { comment: odd, "job-name": odd },
    };
    const lab = project(cluster, settings, { [`${odd}.txt`]: "" });
    const files = `launcher.requires.files=["in/\${cluster:odd}/shard", "\${cluster:odd}.txt"]`;
    await succeeds(lab.run("job", ["text=${cluster:odd}", files]));
    const [run] = lab.runs();
    const { config, env, cwd } = seen(run);
    expect([config.text, env.ODD, env.SLURM_JOB_NAME, await run.slurm("k")]).toEqual([odd, `${odd}\n\\`, odd, odd]);
    expect(readdirSync(cluster.outside(cwd))).toContain(`${odd}.txt`);
    expect(readdirSync(cluster.outside(`${cwd}/in`))).toEqual([odd]);
    expect(existsSync(run.remote("slurm.log"))).toBe(true);
  });

  test.concurrent("starts the worker beside a project's own signal.py", async () => {
    await succeeds(project(cluster, {}, { "signal.py": "raise SystemExit(9)" }).run("shell"));
  });

  test.concurrent("quotes any directive so that Slurm reads it back", async () => {
    const unit = fc.constantFrom(..." '\"$;`%#\\=,-~é\ta");
    const comments = fc.sample(fc.string({ unit, minLength: 1 }), { seed: 5, numRuns: 60 });
    for (const [index, comment] of comments.entries()) {
      const lines = directives({ hold: true, "job-name": "quoting", comment, output: "/dev/null" });
      writeFileSync(cluster.outside(`${clusterHome}/quoting-${index}.sh`), ["#!/bin/sh", ...lines, "true"].join("\n"));
    }
    const read = await cluster.asUser(`for i in {0..59}; do sbatch -Q quoting-$i.sh; done
      squeue -h -n quoting -S i -o '<%k>'; scancel -n quoting`);
    expect(read.split("\n")).toEqual(comments.map((comment) => `<${comment}>`));
  });

  test.concurrent("runs the code as it was, and sends it only once", async () => {
    const lab = project(cluster, { dir: "~/unchanged", sbatch: { hold: true } });
    const first = await lab.submit("job");
    const second = await lab.submit("job", ["steps=1"]);
    expect([first.stderr, second.stderr].map((text) => text.includes("Sent the code"))).toEqual([true, false]);
    writeFileSync(join(lab.dir, "job.py"), readFileSync(join(lab.dir, "job.py"), "utf8").replace("first", "edited"));
    const third = await lab.submit("job");
    await cluster.asUser(`scontrol release ${first.jobId()},${second.jobId()},${third.jobId()}`);
    await Promise.all([first, second, third].map((run) => run.left()));
    expect([first, second, third].map((run) => seen(run).version)).toEqual(["first", "first", "edited"]);
    expect(seen(first).cwd).not.toBe(seen(second).cwd);
  });

  test.concurrent("resumes on today's code if asked, and clean keeps every snapshot that a run names", async () => {
    const lab = project(cluster, { dir: "~/tidy" });
    const source = readFileSync(join(lab.dir, "job.py"), "utf8");
    const edit = (version) => writeFileSync(join(lab.dir, "job.py"), source.replace("first", version));
    const snapshots = () => readdirSync(cluster.outside(`${clusterHome}/tidy/code`)).sort();
    await lab.run("job", ["exit_at=1", "exit_attempts=1"]);
    const [kept] = lab.runs();
    edit("mended");
    await succeeds(lab.cli(["resume", kept.id, "--current-code"]));
    expect([seen(kept).version, readJson(kept.remote("attempts/1/seen-0.json")).version]).toEqual(["first", "mended"]);
    const named = snapshots();
    expect(named).toHaveLength(2);

    edit("abandoned");
    await succeeds(lab.run("job"));
    await succeeds(lab.cli(["clean", lab.runs()[1].id, "--yes"]));
    expect(snapshots()).toHaveLength(3);
    await cluster.asUser("touch -d '2 hours ago' tidy/code/*");
    await succeeds(lab.cli(["clean", "--on", "lab", "--yes"]));
    expect(snapshots()).toEqual(named);
    expect(await kept.status()).toMatchObject({ state: "succeeded" });
  });

  test.concurrent("keeps private settings from the cluster's other users", async () => {
    const lab = project(cluster, { env: { API_KEY: "private" } });
    chmodSync(join(lab.dir, "recipe.yaml"), 0o600);
    await succeeds(lab.run("job"));
    const [run] = lab.runs();
    const paths = [".", `../../../jobs/${run.id}.0`, `../../../jobs/${run.id}.0/0.sbatch`];
    expect(paths.map((path) => statSync(run.remote(path)).mode & 0o777)).toEqual([0o700, 0o700, 0o600]);
  });

  test.concurrent("shows the progress of its upload", async () => {
    const lines = [];
    const dialog = { notice: (line) => lines.push(line), progress: (line) => lines.push(line) };
    const site = new LoginNode("lab", clusterSchema.parse(cluster.settings({ dir: "~/progress" })), dialog);
    const file = join(folder({ "code.tar": Buffer.alloc(2 << 20) }), "code.tar");
    await uploadCode(site, new Map([[hashFile(file), file]])).finally(() => site.connection.close());
    // The login clears the progress line first.
    expect(lines.slice(lines.findIndex(Boolean))).toEqual([
      "Sending the code to lab: 0 B of 2 MiB",
      "Sending the code to lab: 1 MiB of 2 MiB",
      undefined,
      "Sent the code to lab (2 MiB).",
    ]);
  });

  test.concurrent.each(["ssh2", "openssh"])("over %s never uses an upload that was cut", async (transport) => {
    const weights = randomBytes(3_000_000);
    const { link, lab } = await overFlakyLink(transport, `~/cut-${transport}`, { weights });
    link.cutAfter = 2_500_000;
    const { stderr } = await succeeds(lab.run("job"));
    link.close();
    expect(stderr).toContain("Reconnecting");
    expect(readFileSync(cluster.outside(`${seen(lab.runs()[0]).cwd}/weights`)).equals(weights)).toBe(true);
    expect(readdirSync(cluster.outside(`${clusterHome}/cut-${transport}/code`))).toHaveLength(1);
  });

  test.concurrent("becomes arrays, split by resources and by MaxArraySize, and --max-parallel holds across them", async () => {
    const lab = project(cluster);
    const line = "mkdir ~/alone || exit 9; sleep 0.3; rmdir ~/alone; exit ${code}";
    const args = ["-m", `line="${line}"`, "+code=0,3,4,5", "launcher.mem=1G,2G", "--max-parallel", "1"];
    const { exitCode, stderr } = await lab.run("shell", args);
    expect(exitCode, stderr).toBe(1);
    const ids = lab.runs().map((run) => run.jobId());
    expect(ids.filter((id) => id.includes("_"))).toHaveLength(6);
    expect(new Set(ids.map((id) => id.split("_")[0])).size).toBe(4);
    const codes = lab.runs().map(({ dir }) => readJson(join(dir, "attempts/0/exit.json")).code);
    expect(codes).toEqual([0, 0, 3, 3, 4, 4, 5, 5]);
  });

  test.concurrent("never makes a link beyond a symbolic link of the project, where it would replace data", async () => {
    await cluster.asUser("mkdir -p corpus/raw; echo tokens >corpus/raw/shard");
    const lab = project(cluster, { links: { "corpus/raw": "/usr" } });
    symlinkSync(`${clusterHome}/corpus`, join(lab.dir, "corpus"));
    const { stdout, stderr } = await lab.run("shell");
    expect(stdout + stderr).toContain("corpus/raw lies under another symbolic link");
    expect(await cluster.asUser("cat corpus/raw/shard")).toBe("tokens");
  });

  test.concurrent("from within another job takes nothing of that job's allocation", async () => {
    cpSync(join(root, "tests/fixtures/slurm"), cluster.outside(`${clusterHome}/inner`), { recursive: true });
    await cluster.asRoot(`chown -R tester ${clusterHome}/inner`);
    const launch = `srun node ${clusterPackage}/dist/recipe.js run shell --on lab --detach`;
    const record = await cluster.asUser(`${withNode}; cd inner; echo 'clusters: { lab: { dir: ~/within } }' >recipe.yaml
      sbatch -Q -o /dev/null --array=1 --mem=100 --wrap '${launch}'
      timeout 100 sh -c 'until cat ~/within/runs/*/*/attempts/0/exit.json; do sleep 0.5; done'`);
    expect(JSON.parse(record)).toMatchObject({ succeeded: true });
  });

  test.concurrent("works on a login node, without SSH", async () => {
    const dir = cluster.outside(`${clusterHome}/project`);
    cpSync(join(root, "tests/fixtures/slurm"), dir, { recursive: true });
    writeFileSync(join(dir, "recipe.yaml"), `clusters: { lab: { dir: ~/here, python: ${clusterPython} } }`);
    await cluster.asRoot(`chown -R tester ${clusterHome}/project`);
    const output =
      await cluster.asUser(`${withNode}; cd project; recipe() { node ${clusterPackage}/dist/recipe.js "$@"; }
      SBATCH_TIMELIMIT=5 recipe run job --on lab launcher.nodes=2 launcher.time=1h >/dev/null && recipe logs latest
      squeue -h -t all -o '%j %l' | grep "$(ls runs/job)"`);
    expect(output).toMatch(/line 3[\s\S]* 1:00:00$/);
  });
});

describe("the pre-flight", () => {
  const refusal = async (settings, name, args, files) => {
    const lab = project(cluster, settings, files);
    const { exitCode, stderr } = await lab.run(name, args, { env: { ONLY_ON_THE_LAPTOP: "1" } });
    expect(lab.runs()).toEqual([]);
    return `${exitCode} ${stderr}`;
  };

  test.concurrent.each([
    [
      { partition: "small" },
      ["launcher.time=1h", "launcher.nodes=2"],
      /^2 .*at most 00:30:00.*\n.*nodes is 2.*at most 1/,
    ],
    [{}, ["launcher.nodes=3"], /^2 .*partition gpu allows at most 2/],
    [{}, ["launcher.gpus_per_node=3"], /^2 .*Slurm refuses.*--gpus-per-node=3/],
    [{ srun: { lable: true } }, [], /^2 .*srun: unrecognized option '--lable'/],
    [{ partition: "smal" }, [], /^2 .*no partition smal.*small/],
    [{}, ["launcher.requires.min_gpus=1"], /^2 .*launcher.gpus_per_node/],
    [{}, ["-m", "steps=range(500)"], /^3 .*Too many jobs.*500/],
    [
      { dir: "/nowhere/recipe", python: "/no/python" },
      [],
      /^3 .*\/nowhere\/recipe cannot be made.*\n\/no\/python does not run/,
    ],
    [
      { links: { data: "/no/data" }, sbatch: { output: "/no/logs/%j" } },
      [],
      /^3 .*\/no\/data does not.*\n\/no\/logs does not/,
    ],
    [{ setup: ["true", "module load cuda"] }, [], /^3 .*module load cuda\n.*command not found/],
    [
      { setup: ["export D=/no/d"] },
      ["launcher.requires.files=['${oc.env:D}/a']"],
      /^3 .*\/no\/d\/a does not exist on lab/,
    ],
    [{}, ["text=${oc.env:ONLY_ON_THE_LAPTOP}"], /^2 [\s\S]*ONLY_ON_THE_LAPTOP/],
    [{}, ["extra=secret"], /^2 [\s\S]*TOKEN/],
  ])("refuses %j %j before anything is made", async (settings, args, expected) => {
    expect(await refusal(settings, "job", args)).toMatch(expected);
  });

  test.concurrent("finds a missing PyTorch, a missing data file, and one that the snapshot leaves out", async () => {
    const paths = "data.paths=[/no/corpus.txt,runs/ignored.txt]";
    const said = await refusal({ python: "/usr/bin/python3" }, "tiny_llama", [paths], { "runs/ignored.txt": "text" });
    expect(said).toMatch(
      /^3 .*has no PyTorch.*\nruns\/ignored.txt is not in the code snapshot.*\n\/no\/corpus.txt does not/,
    );
  });

  test.concurrent("says why a path in data.paths that is no folder is taken for a shard", async () => {
    expect(await refusal({}, "tiny_llama", ["data.paths=[/no/corpus]"])).toMatch(/^3 [\s\S]*is no folder/);
  });

  test.concurrent("runs alone as recipe doctor, after the setup lines", async () => {
    const lab = project(cluster, { python: "python", setup: [withNode, "PATH=/run/opt/python/bin:$PATH"] });
    const { stdout } = await succeeds(lab.cli(["doctor", "--on", "lab"]));
    expect(stdout).toMatch(/without accounting[\s\S]*with PyTorch \d[\s\S]*callbacks run in the job/);
    expect((await project(cluster, { time: "2-0" }).cli(["doctor", "--on", "lab"])).exitCode).not.toBe(0);
  });
});

describe("alone on the cluster", () => {
  /** A submission whose sbatch is at work until `resume` is called: the profile puts a gate before the real one. */
  async function hangingSubmission(transport, name) {
    const gate = `${clusterHome}/${name}-gate`;
    await cluster.asUser(`cat >.bash_profile <<'END'
sbatch() { [[ $1 != --parsable ]] || until [[ -e ${gate} ]]; do sleep 0.1; done; command sbatch "$@"; }
END`);
    const { link, lab } = await overFlakyLink(transport, `~/${name}`);
    const submitting = lab.run("job", ["--detach"]);
    const run = await until(() => lab.runs()[0]);
    await run.reached(`../../../jobs/${run.id}.0/0.id`);
    return { link, submitting, run, resume: () => cluster.asUser(`touch ${gate}; rm .bash_profile`) };
  }

  test.each(["ssh2", "openssh"])(
    "a link cut over %s while sbatch runs ends with exactly one job",
    async (transport) => {
      const { link, submitting, run, resume } = await hangingSubmission(transport, `once-${transport}`);
      link.cut();
      const uploads = () =>
        readdirSync(run.remote(`../../../jobs/${run.id}.0`)).filter((name) => name.startsWith("upload"));
      const { sent } = link;
      await until(() => link.connections === 2 && link.sent > sent + 10_000 && uploads().length === 1);
      await resume();
      await succeeds(submitting);
      expect(await jobsOf(run)).toEqual([run.jobId()]);
      link.close();
    },
  );

  test("a client that dies while sbatch runs leaves a job that status finds", async () => {
    const { link, submitting, run, resume } = await hangingSubmission("ssh2", "died");
    submitting.kill("SIGKILL");
    await submitting;
    expect(await run.status()).toMatchObject({ state: "pending", message: "being submitted" });
    await resume();
    await slowly(async () => (await run.status()).state === "succeeded");
    expect(await jobsOf(run)).toEqual([run.jobId()]);
    link.close();
  });

  test("the job's setup lines have the profile's functions, and its preferences change nothing", async ({
    onTestFinished,
  }) => {
    const profile = `activate() { export ACTIVE=$1; }; venv=mine; ls() { echo colours; }
      set -o noclobber; shopt -s failglob; trap 'echo goodbye' EXIT`;
    writeFileSync(cluster.outside(`${clusterHome}/.bash_profile`), profile);
    onTestFinished(() => cluster.asRoot(`rm ${clusterHome}/.bash_profile`));
    const lab = project(cluster, { setup: ["activate $venv", "trap 'echo tidy' EXIT"] });
    await succeeds(lab.run("job"));
    expect(seen(lab.runs()[0]).env.ACTIVE).toBe("mine");
  });

  test("a job is taken while the nodes are drained, and waits", async () => {
    await cluster.asRoot("scontrol update nodename=node[1-2] state=drain reason=test");
    const run = await project(cluster).submit("job");
    expect(await run.status()).toMatchObject({ state: "pending" });
    await cluster.asRoot("scontrol update nodename=node[1-2] state=resume");
    expect(await run.ended()).toMatchObject({ state: "succeeded" });
  });

  test("unchanged code is submitted in two remote commands, and a sweep's status takes one", async () => {
    const lab = project(cluster, { sbatch: { hold: true } });
    await lab.submit("job");
    writeFileSync(join(cluster.dir, "sshd.d/log.conf"), "LogLevel VERBOSE\n");
    const commands = () => readFileSync(join(cluster.dir, "log/sshd.log"), "utf8").match(/Starting session/g).length;
    const run = await lab.submit("job", ["-m", "steps=range(20)"]);
    expect(commands()).toBe(2);
    await succeeds(lab.cli(["status", run.record().sweep.id]));
    expect(commands()).toBe(3);
    await succeeds(lab.cli(["cancel", run.record().sweep.id]));
    expect(await run.status()).toMatchObject({ state: "cancelled" });
  });
});
