import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { clusterHome, useCluster } from "../../support/cluster.ts";
import { project, readJson, succeeds } from "./project.ts";

vi.setConfig({ maxConcurrency: 4 });

const cluster = useCluster({
  accounting: true,
  slurmConf: [
    "AccountingStorageEnforce=associations,limits,qos",
    "AccountingStoreFlags=job_env",
    "PartitionName=week Nodes=ALL MaxTime=7-0",
    "PartitionName=ample Nodes=ALL DefCpuPerGPU=8 DefMemPerGPU=20000",
  ],
});
const admin = (...commands) => cluster.asRoot(commands.map((command) => `sacctmgr -i ${command}`).join(" && "));
const seen = (run, rank = 0) => readJson(run.remote(`attempts/0/seen-${rank}.json`)).env;
const held = "+launcher.sbatch.hold=true";

/** A folder of shell scripts on the cluster, and the setup line that puts it first on PATH. */
async function programs(name, scripts) {
  await cluster.asUser(`mkdir ${name}`);
  for (const [program, script] of Object.entries(scripts)) {
    writeFileSync(cluster.outside(`${clusterHome}/${name}/${program}`), `#!/bin/bash\n${script}`, { mode: 0o755 });
  }
  return `PATH=~/${name}:$PATH`;
}

/** The exit code, and all that was said, of a submission that is left waiting. */
async function outcome(settings, args, name = "job", options = {}) {
  const { exitCode, stderr } = await project(cluster, settings).run(name, [held, "--detach", ...args], options);
  return `${exitCode} ${stderr}`;
}

describe("a site's limits", () => {
  beforeAll(async () => {
    await admin(
      "add qos long flags=PartitionTimeLimit maxwall=3-0",
      "add qos brief maxwall=10",
      "add qos generous maxwall=5:00:00",
      "add account 462000",
      "add user tester account=462000",
      "modify user tester set qos+=long,brief",
      "modify user tester where account=462000 set defaultqos=long",
    );
    await cluster.asRoot("scontrol create partitionname=roomy nodes=ALL qos=generous");
  });

  test.concurrent.each([
    ["a default QOS that lifts the partition's limit", { account: 462000, mem: 0 }, ["launcher.time=2-0"]],
    [
      "a partition's QOS that replaces the job's",
      { partition: "roomy", qos: "brief", account: "lab" },
      ["launcher.time=60"],
    ],
  ])("do not stop a job under %s", async (_, settings, args) => {
    const { stderr } = await succeeds(project(cluster, settings).run("shell", args));
    expect(stderr).not.toContain("never start");
  });

  test.concurrent.each([
    [{ account: "lab", time: "2-0" }, /^2 .*partition gpu allows at most 1-00:00:00.*\n.*--skip-preflight/],
    [{ account: 462000, time: "4-0" }, /^2 .*the QOS long allows at most 3-00:00:00/],
    [{ setup: ["export SBATCH_QOS=brief"], time: 30 }, /^2 .*time is 00:30:00, and the QOS brief/],
    [{ time: "2-0" }, /^0 [\s\S]*may take this job and never start it: time is 2-00:00:00/],
  ])("catch a job with %j that would wait for ever", async (settings, expected) => {
    expect(await outcome(settings, [])).toMatch(expected);
  });

  test.concurrent("are not guessed at when the trial gets no answer", async () => {
    // 124 is what `timeout` exits with.
    const slow = await programs("slow", { sbatch: '[[ $1 != --test-only ]] || exit 124; exec /usr/bin/sbatch "$@"' });
    expect(await outcome({ setup: [slow], dir: "~/slow-dir" }, [])).toMatch(/^0 [\s\S]*submitted without that check/);
  });

  test.concurrent("are learnt without a listing of other users' jobs", async () => {
    const logging = await programs("logging", { squeue: 'echo "$*" >>~/squeue.log; exec /usr/bin/squeue "$@"' });
    expect(await outcome({ setup: [logging], dir: "~/logging-dir" }, ["-m", "steps=1,2"])).toMatch(/^0 /);
    for (const call of (await cluster.asUser("cat squeue.log")).split("\n")) expect(call).toMatch(/--user=|--jobs=/);
  });
});

test.concurrent("--skip-preflight goes past checks that are wrong, in run, resume, rerun and exec", async () => {
  const setup = ["[[ $SLURM_JOB_ID ]] || module load only-on-compute-nodes"];
  const lab = project(cluster, { setup });
  const args = ['line="test $RECIPE_ATTEMPT = 1"', "launcher.requires.files=[/on/compute/nodes]"];
  const refused = { exitCode: 3, stderr: expect.stringContaining("--skip-preflight") };
  expect(await lab.run("shell", args)).toMatchObject(refused);
  expect((await lab.run("shell", [...args, "--skip-preflight"])).exitCode).toBe(1);
  expect(await lab.cli(["resume", "latest"])).toMatchObject(refused);
  await succeeds(lab.cli(["resume", "latest", "--skip-preflight"]));
  await succeeds(lab.cli(["rerun", "latest", "--skip-preflight", "--detach"]));
  await succeeds(lab.cli(["exec", "--on", "lab", "--skip-preflight", "--detach", "--no-python", "true"]));
  expect(await outcome({}, ["extra=secret", "--skip-preflight"])).toMatch(/^2 [\s\S]*TOKEN/);
});

test.concurrent("setup reaches the real sbatch, and the job runs it as if for the first time", async () => {
  const load = "[[ $LOADED ]] || { export LOADED=1 WHERE=$(hostname) PATH=/opt/module:$PATH; unset LOGNAME; }";
  const lab = project(cluster, {
    setup: ["export SBATCH_PARTITION=week WAS=$LOGNAME", load, "job=x; cd /tmp; set -eu"],
  });
  await succeeds(lab.run("job"));
  const env = seen(lab.runs()[0]);
  expect(env).toMatchObject({ SLURM_JOB_PARTITION: "week", WHERE: expect.stringMatching(/^node/), WAS: "tester" });
  expect(env.PATH.match(/\/opt\/module/g)).toHaveLength(1);
  expect(Object.keys(env).filter((name) => name.includes("BEFORE_SETUP"))).toEqual([]);
});

test.concurrent("a secret that the site would store gets a warning", async () => {
  const said = await outcome({}, ["extra=secret"], "job", { env: { TOKEN: "made-up" } });
  expect(said).toMatch(/^0 [\s\S]*stores each job's environment.*TOKEN/);
});

describe("a GPU job", () => {
  test.concurrent("is warned of one CPU and little memory, and the overrides that it is given fix both", async () => {
    const shape = ["launcher.gpus_per_node=2", "launcher.mode=node"];
    const said = await outcome({}, shape);
    expect(said).toMatch(/gets 1 CPU for 2 GPUs.*\n.*gets 1000 MB of memory for 2 GPUs/);
    const overrides = said.match(/(?<=Add )launcher\S+/g);
    expect(overrides).toEqual(["launcher.cpus_per_task=16", "launcher.mem=56G"]);
    expect((await succeeds(project(cluster).run("shell", [...shape, ...overrides]))).stderr).not.toContain("warning");
  });

  test.concurrent.each([{ partition: "ample" }, { sbatch: { exclusive: true } }])(
    "is not warned under %j",
    async (settings) => {
      expect(await outcome(settings, ["launcher.gpus_per_node=2"])).toMatch(/^0 (?![\s\S]*warning)/);
    },
  );

  test.concurrent.each([{ "gpus-per-node": 2 }, { gres: "gpu:2" }, { "gpus-per-task": 1 }])(
    "shows each rank the GPU that LOCAL_RANK names under %j",
    async (sbatch) => {
      const lab = project(cluster, { sbatch });
      await succeeds(lab.run("job", ["launcher.nodes=2", "launcher.nproc_per_node=2", "launcher.requires.min_gpus=4"]));
      const envs = [0, 1, 2, 3].map((rank) => seen(lab.runs()[0], rank));
      expect(envs.map((env) => env.CUDA_VISIBLE_DEVICES.split(",")[env.LOCAL_RANK])).toEqual(["0", "1", "0", "1"]);
    },
  );

  test.concurrent("runs with the plan's number of GPUs where the cluster's gres has another", async () => {
    const lab = project(cluster, { sbatch: { gres: "gpu:1" } });
    await succeeds(lab.run("job", ["launcher.gpus_per_node=2"]));
    expect(seen(lab.runs()[0], 1).CUDA_VISIBLE_DEVICES).toBe("0,1");
  });

  test.concurrent("is warned if its own options bind each rank to a GPU", async () => {
    const said = await outcome({ srun: { "gpu-bind": "single:1" } }, ["launcher.gpus_per_node=2"]);
    expect(said).toMatch(/^0 [\s\S]*gpu-bind lets each rank see only its own GPU/);
  });

  test.concurrent("that is far too large for gpu_memory is refused", async () => {
    const said = await outcome({ gpu_memory: "0.01GB" }, ["launcher.gpus_per_node=1"], "tiny_llama");
    expect(said).toMatch(/^2 .*a GPU has 0.01 GiB[\s\S]*--skip-preflight/);
  });
});

describe("a container", () => {
  test.concurrent("is refused under Pyxis where srun has none", async () => {
    expect(await outcome({ container: { runtime: "pyxis", image: "ubuntu" } }, [])).toMatch(/^2 .*not to have Pyxis/);
  });

  test.concurrent("whose image sets PYTHONPATH and other variables still gets the worker and the cluster's env", async () => {
    const apptainer = 'until [[ $1 == *.sif ]]; do shift; done; shift; PYTHONPATH=/image A=image exec "$@"';
    const container = { runtime: "apptainer", image: "torch.sif" };
    const lab = project(cluster, { container, env: { A: "a $b" }, setup: [await programs("image", { apptainer })] });
    await succeeds(lab.run("job"));
    expect(seen(lab.runs()[0])).toMatchObject({ A: "a $b", PYTHONPATH: expect.stringMatching(/\/worker:\/image$/) });
  });
});

describe("a second cluster, whose plugin chooses a partition by the time limit", () => {
  const conf = "/run/cluster/other/slurm.conf";
  const other = (command) => cluster.asUser(`SLURM_CONF=${conf} ${command}`);
  beforeAll(async () => {
    await cluster.asRoot("mkdir -p /run/cluster/other/state");
    const lines = [
      ...[
        "ClusterName=other",
        "SlurmctldHost=login(192.0.2.10)",
        "SlurmctldPort=6917",
        "SlurmctldPidFile=/run/other.pid",
      ],
      ...[
        "StateSaveLocation=/run/cluster/other/state",
        "MailProg=/bin/true",
        "JobSubmitPlugins=lua",
        "FirstJobId=9000",
      ],
      ...[
        "AccountingStorageType=accounting_storage/slurmdbd",
        "AccountingStorageHost=login",
        "SelectType=select/cons_tres",
      ],
      "NodeName=far NodeAddr=192.0.2.10 Port=6918 CPUs=4 State=IDLE",
      "PartitionName=theirs Nodes=far Default=YES MaxTime=60",
      "PartitionName=days Nodes=far MaxTime=2-0",
    ];
    writeFileSync(cluster.outside(conf), `${lines.join("\n")}\n`);
    writeFileSync(
      join(cluster.dir, "other/job_submit.lua"),
      `function slurm_job_submit(job) if job.time_limit ~= slurm.NO_VAL and job.time_limit > 60 then job.partition = "days" end return 0 end
       function slurm_job_modify() return 0 end`,
    );
    await admin("add cluster other");
    await cluster.asRoot(`SLURM_CONF=${conf} slurmctld -L /run/cluster/log/other.log
      timeout 30 sh -c 'until scontrol -M other show partition; do sleep 0.2; done'`);
  });

  test.concurrent("is asked about its own partitions", async () => {
    expect(await outcome({ sbatch: { clusters: "other" }, partition: "theirs" }, [])).toMatch(/^0 (?![\s\S]*warning)/);
    expect(await outcome({ sbatch: { clusters: "other" }, partition: "their" }, [])).toMatch(/^2 .*mean theirs/);
  });

  test.concurrent("gets a job that is too long for the default partition, and warns of one too long for any", async () => {
    expect(await outcome({ sbatch: { clusters: "other" }, time: "1-0" }, [])).toMatch(/^0 (?![\s\S]*warning)/);
    expect(await outcome({ sbatch: { clusters: "other" }, time: "3-0" }, [])).toMatch(/^0 [\s\S]*never start.*days/);
  });

  test.concurrent.each([`SLURM_CONF=${conf}`, "SLURM_CLUSTERS=other"])(
    "is followed and cancelled when setup has %s",
    async (choice) => {
      const lab = project(cluster, { setup: [`export ${choice}`], dir: `~/by-${choice.split("=")[0]}` });
      const run = await lab.submit("job", [held]);
      const state = () => other(`squeue -h -t all -j ${run.jobId()} -o %T`);
      expect([await state(), (await run.status()).state]).toEqual(["PENDING", "pending"]);
      await succeeds(lab.cli(["cancel", run.id]));
      expect(await state()).toBe("CANCELLED");
    },
  );
});
