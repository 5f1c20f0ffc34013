import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { folder, until } from "../../support/cli.ts";
import { useKubernetes } from "../../support/kubernetes.ts";
import { RULES } from "../../support/kubernetes-cluster.mjs";
import { project, readJson, succeeds } from "../slurm/project.ts";

vi.setConfig({ maxConcurrency: 3 });

const cluster = useKubernetes();

const ofRuns = "--selector=recipe/submission";
const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();

function script(name, text) {
  const file = join(folder({ [name]: `#!/bin/bash\n${text}\n` }), name);
  chmodSync(file, 0o755);
  return file;
}

/** The requests that kubectl makes for one command, as it logs them itself. */
async function apiCalls(lab, args) {
  const logger = script("kubectl", `exec ${cluster.dir}/bin/kubectl -v=6 "$@" 2>>"$0.log"`);
  await lab.cli(args, { env: { PATH: `${join(logger, "..")}:${process.env.PATH}` } });
  return readFileSync(`${logger}.log`, "utf8").match(/verb="\w+" url="\S+\/namespaces\//g).length;
}

describe.concurrent("a submission to Kubernetes", () => {
  test("keeps its secret in a Secret alone, leaves nothing in the namespace, and outlives its pods", async () => {
    const namespace = await cluster.namespace("tidy");
    const lab = project(namespace);
    const token = "s3cr3t $(HOME) 'é'\nline";
    const run = await lab.submit("job", ["extra=secret", "hold_at=1"], { env: { TOKEN: token } });
    await run.reached("attempts/0/holding-0");
    const [[secret], [job]] = [await namespace.list("secrets"), await namespace.list("jobs", ofRuns)];
    expect(Buffer.from(secret.data.TOKEN, "base64").toString()).toBe(token);
    expect(readJson(run.remote("attempts/0/seen-0.json")).config.text).toBe(token);
    expect(JSON.stringify([await namespace.list("jobs,pods,services"), secret.metadata])).not.toContain("s3cr3t");
    const search = ["-rlE", `s3cr3t|${secret.data.TOKEN.slice(0, 8)}`, lab.dir, namespace.outside("/recipe")];
    expect((await execa("grep", search)).stdout).toBe(run.remote("attempts/0/seen-0.json"));

    // The hour that a finished Job stays is cut short, and no command looks on until all has gone.
    await namespace.kubectl(["patch", "job", job.metadata.name, "-p", '{"spec": {"ttlSecondsAfterFinished": 0}}']);
    run.release();
    const isEmpty = async () => (await namespace.list("jobs,pods,services,secrets")).length === 0;
    await until(async () => (await isEmpty()) || sleep(5000), "an empty namespace", 400);
    expect(await run.status()).toMatchObject({ state: "succeeded", step: 3 });
    expect((await lab.cli(["logs", run.id])).stdout).toBe("line 1\nline 2\nline 3");
  });

  test("of 200 points holds GPUs only for those that run, and is polled with no more calls than one run", async () => {
    const namespace = await cluster.namespace("sweep");
    const lab = project(namespace, { service_account: "driver" });
    const sweep = ["-m", "+point=range(200)", "hold_at=1", "launcher.gpus_per_node=1", "--max-parallel", "2"];
    await lab.submit("job", sweep);
    const points = lab.runs().sort((a, b) => a.record().sweep.index - b.record().sweep.index);
    const holders = async () =>
      (await namespace.list("pods", "--field-selector=status.phase!=Succeeded"))
        .filter(({ spec }) => spec.containers[0].resources.limits?.["nvidia.com/gpu"])
        .map(({ metadata }) => metadata.labels["recipe/job"])
        .sort();
    const jobsOf = (...indices) => indices.map((index) => points[index].record().launcher.job.name);
    for (const point of points.slice(0, 2)) await point.reached("attempts/0/holding-0");
    expect(await holders()).toEqual(jobsOf(0, 1));

    // The driver may be replaced at any moment.
    await namespace.evict(names(await namespace.list("pods")).find((name) => name.includes("-driver-")));
    points[0].release();
    await points[2].reached("attempts/0/holding-0");
    expect(await holders()).toEqual(jobsOf(1, 2));
    expect(await points[199].status()).toMatchObject({ state: "pending", message: "waiting for its turn" });

    const { id } = points[0].record().sweep;
    expect(await apiCalls(lab, ["status", id])).toBeLessThanOrEqual(await apiCalls(lab, ["status", points[1].id]));
    await succeeds(lab.cli(["cancel", id]));
    // The Job that has finished stays for an hour, and with it its pod and the Service.
    const left = async () => (await namespace.list("jobs,pods,services", ofRuns)).map(({ kind }) => kind);
    await until(async () => `${await left()}` === "Job,Pod,Service" || sleep(2000), "the other Jobs to go", 300);
    const states = JSON.parse((await lab.cli(["runs", "--json", "--limit", "200"])).stdout).map(({ state }) => state);
    expect(states.sort()).toEqual([...Array(199).fill("cancelled"), "succeeded"]);
  });

  test("goes through the user's login plugin, brings Node along, and is found from another laptop", async () => {
    const namespace = await cluster.namespace("plugin");
    const { kubeconfig } = namespace.settings();
    const config = readFileSync(kubeconfig, "utf8");
    const apiVersion = "client.authentication.k8s.io/v1";
    const credential = { apiVersion, kind: "ExecCredential", status: { token: /token: ([^}]+)/.exec(config)[1] } };
    const command = script("login", `touch "$0.used"; echo '${JSON.stringify(credential)}'`);
    const plugin = JSON.stringify({ apiVersion, command, interactiveMode: "Never" });
    writeFileSync(kubeconfig, config.replace(/token: [^}]+/, `exec: ${plugin}`));

    const settings = { node: undefined, setup: ["node() { false; }"] };
    const lab = project(namespace, settings);
    expect((await succeeds(lab.run("job"))).stderr).toContain("Sent Node to lab");
    expect(existsSync(`${command}.used`)).toBe(true);

    const other = project(namespace, settings);
    const { id } = lab.runs()[0];
    expect((await succeeds(other.cli(["runs", "--on", "lab", "--refresh"]))).stdout).toMatch(
      new RegExp(`${id} .*succeeded`),
    );
    expect((await other.cli(["logs", id])).stdout).toContain("line 3");
  });

  test("is still found after the user has made another context the current one", async () => {
    const namespace = await cluster.namespace("moved", { userRules: RULES.user });
    const lab = project(namespace);
    const run = await lab.submit("job", ["hold_at=1"]);
    await run.reached("attempts/0/holding-0");
    const { kubeconfig } = namespace.settings();
    const elsewhere = "contexts: [{name: elsewhere, context: {cluster: test, user: user, namespace: default}}, ";
    const config = readFileSync(kubeconfig, "utf8").replace("contexts: [", elsewhere);
    writeFileSync(kubeconfig, config.replace("current-context: test", "current-context: elsewhere"));
    // Kubernetes may report a pod as running some time after its program has started.
    await expect.poll(() => run.status(), { interval: 1000 }).toMatchObject({ state: "running" });
    await succeeds(lab.cli(["cancel", run.id]));
    await succeeds(lab.cli(["resume", run.id]));
  });
});
