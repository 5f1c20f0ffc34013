import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { until, writeFiles } from "../../support/cli.ts";
import { clusterHome, clusterPython, useCluster } from "../../support/cluster.ts";
import { project } from "./project.ts";

const cluster = useCluster({ slurmConf: ["PartitionName=single Nodes=node2"] });
/** The cluster's GPUs are only counted. With this grace, Slurm warns at its first look, and not at its second. */
const QUICK = ["-o", "launcher.gpus_per_node=0", "-o", "launcher.grace=295"];
const WITHOUT_TORCH = "/usr/bin/python3";

function trial(name, settings = {}, flags = QUICK) {
  const dir = `${clusterHome}/${name}`;
  const lab = project(cluster, { dir, ...settings });
  const command = lab.cli(["doctor", "--on", "lab", "--job", "--json", ...flags]);
  let said = "";
  command.stderr.on("data", (text) => (said += text));
  const ended = command.then(async ({ stdout, stderr, exitCode }) => {
    const [, id] = /Submitted job (\d+)/.exec(stderr) ?? [];
    expect(id, stdout + stderr).toBeDefined();
    expect((await cluster.asUser("squeue -h -o %i")).split("\n")).not.toContain(id);
    for (const folder of ["runs", "jobs"]) expect(readdirSync(cluster.outside(`${dir}/${folder}`))).toEqual([]);
    expect(existsSync(join(lab.dir, "runs"))).toBe(false);
    const rows = JSON.parse(stdout);
    const messages = (ok) =>
      Object.fromEntries(rows.filter((row) => row.ok === ok).map((row) => [row.name, row.message]));
    return { exitCode, fine: messages(true), problems: messages(false) };
  });
  return { command, ended, says: (words) => until(() => said.includes(words), words) };
}

const like = (pattern) => expect.stringMatching(pattern);
const hideFrom = (node, path) => cluster.asRoot(`on-node ${node} mount -t tmpfs -o mode=755 tmpfs ${path}`);

describe.concurrent("doctor --job", () => {
  test("a healthy cluster passes", async () => {
    const { exitCode, fine, problems } = await trial("healthy").ended;
    expect([exitCode, problems]).toEqual([0, {}]);
    expect(fine).toMatchObject({
      "shared folder": like(/^node1 and node2 can write/),
      "node python": like(/with PyTorch 2.*on node1 and node2/),
      "all-reduce": like(/among 2 ranks with gloo: the sum is right, and the bus bandwidth is [\d.]+ GB\/s/),
      warning: like(/SIGUSR1 reached every rank/),
      requeue: like(/every rank started again/),
    });
  });

  test("ranks that never meet are given up on, and GPUs that PyTorch cannot use are named", async () => {
    // Each node has a loopback of its own.
    const { problems } = await trial("apart", { env: { MASTER_ADDR: "127.0.0.1" }, max_requeues: 0 }, [
      "-o",
      "launcher.gpus_per_node=1",
    ]).ended;
    expect(problems).toEqual({
      gpu: like(/^rank 1 on node2 has (no GPU|PyTorch).*Set `python` or `setup`/),
      "all-reduce": like(/rank 0 at 127.0.0.1.*GLOO_SOCKET_IFNAME/),
      requeue: like(/max_requeues is 0/),
    });
  });

  test("no PyTorch and a forbidden requeue are both found in one trial", async () => {
    const { exitCode, fine, problems } = await trial("strict", {
      python: WITHOUT_TORCH,
      sbatch: { "no-requeue": true },
    }).ended;
    expect([exitCode, fine.warning]).toEqual([3, like(/reached/)]);
    expect(problems).toEqual({
      "node python": like(/cannot import PyTorch on node1 and node2.*recipe setup --on lab/),
      requeue: like(/does not allow it.*`no-requeue`/),
      "not tested": like(/^all-reduce\./),
    });
  });

  test("a partition of one node gets a trial on one node, whose second start need not come", async () => {
    const settings = { python: WITHOUT_TORCH, partition: "single" };
    const { says, ended } = trial("single", settings, [...QUICK, "--wait", "35s"]);
    await says("The trial ");
    await cluster.asRoot("scontrol update PartitionName=single State=DOWN");
    const { fine } = await ended;
    expect(fine).toMatchObject({
      "shared folder": like(/^node2 can write/),
      requeue: like(/not waited for.*was requeued/),
    });
  });

  test("a wrapper that keeps the warning from Python is found", async () => {
    writeFiles(cluster.outside(clusterHome), { wrapper: `#!/bin/bash\n${WITHOUT_TORCH} "$@"\nexit\n` });
    await cluster.asRoot(`chmod +x ${clusterHome}/wrapper`);
    const { problems } = await trial("wrapped", { python: `${clusterHome}/wrapper` }).ended;
    expect(problems.warning).toMatch(/did not get SIGUSR1.*`signal`.*`exec`/);
  });

  test.for(["node1", "node2"])("a folder that %s does not share is found", async (node) => {
    await cluster.asUser(`mkdir apart-${node}`);
    await hideFrom(node, `${clusterHome}/apart-${node}`);
    const { problems } = await trial(`apart-${node}`, { python: WITHOUT_TORCH }).ended;
    const culprit = node === "node1" ? "its first node" : "node2 cannot use";
    expect(problems).toEqual({
      "shared folder": like(new RegExp(`${culprit}.*Set \`dir\``, "s")),
      "not tested": like(/requeue/),
    });
  });

  test("a Python that one node lacks is found", async () => {
    await cluster.asUser(`mkdir local && ln -s ${clusterPython} local/python`);
    await hideFrom("node2", `${clusterHome}/local`);
    const { problems } = await trial("lacking", { python: `${clusterHome}/local/python` }).ended;
    expect(problems["node python"]).toMatch(/^Python does not start on node2: .*No such file.*Set `python`/);
  });

  test("a job that stays pending is given up on", async () => {
    const { exitCode, problems } = await trial("pending", { sbatch: { begin: "now+1hour" } }, ["--wait", "2s"]).ended;
    expect([exitCode, problems]).toEqual([3, { job: like(/had not started after 2 s \(.*BeginTime.*--wait/) }]);
  });

  test.for([
    ["Submitted job", { begin: "now+1hour" }],
    ["The trial is running", {}],
  ])("Ctrl-C after '%s' leaves nothing behind", async ([words, sbatch]) => {
    const flags = ["-o", "launcher.gpus_per_node=0"];
    const { command, says, ended } = trial(`interrupted-${words.length}`, { python: WITHOUT_TORCH, sbatch }, flags);
    await says(words);
    command.kill("SIGINT");
    expect((await ended).exitCode).toBe(130);
  });
});
