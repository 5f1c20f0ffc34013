import { readdirSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import { useKubernetes } from "../../support/kubernetes.ts";
import { project, succeeds } from "../slurm/project.ts";

vi.setConfig({ maxConcurrency: 4 });

const cluster = useKubernetes();

/** Gives the error of a launch that must be refused, and leave neither a run nor a run's Job. */
async function refusal(namespace, settings, args = []) {
  const lab = project(namespace, settings);
  const { exitCode, stderr } = await lab.run("job", [...args, "--detach"], { env: { TOKEN: "x" } });
  expect([2, 3], stderr).toContain(exitCode);
  expect(stderr).not.toMatch(/\n\s+at /);
  expect(lab.runs()).toEqual([]);
  return stderr;
}

const documentsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());

describe.concurrent("the pre-flight on Kubernetes", () => {
  test("names the rights that are missing", async () => {
    const userRules = [
      { apiGroups: ["batch"], resources: ["jobs"], verbs: ["create", "get", "list", "patch", "delete"] },
      { apiGroups: [""], resources: ["pods"], verbs: ["get", "list", "delete"] },
    ];
    const namespace = await cluster.namespace("few-rights", { userRules });
    expect(await refusal(namespace, {}, ["extra=secret"])).toContain(
      "you may not create pods/exec, create services, create secrets.",
    );
    const none = await cluster.namespace("no-rights", { userRules: [] });
    expect(await refusal(none)).toMatch(/In the namespace no-rights of lab, you may not create jobs, /);
  });

  test("names a missing claim and those that exist, and refuses one that several nodes cannot share", async () => {
    expect(await refusal(cluster, { claim: "run" })).toMatch(/has no claim called run\..*name one of: runs/);
    const namespace = await cluster.namespace("one-node", { accessModes: ["ReadWriteOnce"] });
    expect(await refusal(namespace, {}, ["launcher.nodes=2"])).toContain(
      "The claim runs is ReadWriteOnce, and pods on",
    );
    expect((await succeeds(project(namespace).run("job"))).stderr).toContain(
      "warning: the claim runs is ReadWriteOnce",
    );
  });

  test("refuses a run that a quota will never allow", async () => {
    const namespace = await cluster.namespace("small-quota");
    await namespace.limit({ "requests.nvidia.com/gpu": 1 });
    expect(await refusal(namespace, {}, ["launcher.nodes=2", "launcher.gpus_per_node=1"])).toContain(
      "The quota limits allows 1 of requests.nvidia.com/gpu, and one run needs 2.",
    );
  });

  test("passes on what the server says against the Job and its pods", async () => {
    expect(await refusal(cluster, { pod: { toleratoins: [] } })).toContain("toleratoins");
    expect(await refusal(cluster, { pod: { priorityClassName: "urgent" } })).toContain(
      "no PriorityClass with name urgent",
    );
  });

  test("finds an image that cannot be pulled, a missing Python and a setup line that fails", async () => {
    expect(await refusal(cluster, { image: "localhost/absent:1" })).toMatch(/No pod can start on lab: .*ImagePull/);
    expect(await refusal(cluster, { python: "python9" })).toContain("python9");
    expect(await refusal(cluster, { setup: ["cd /nowhere"] })).toContain("A setup line of lab failed: cd /nowhere");
  });

  test("prints a Role for the driver, which is enough once it has been applied", async () => {
    const namespace = await cluster.namespace("no-driver");
    const sweep = ["-m", "steps=1,2", "--max-parallel", "1"];
    expect(await refusal(namespace, {}, sweep)).toContain("set service_account: recipe-driver");
    expect(await refusal(namespace, { service_account: "default" }, sweep)).toContain(
      "it may not list jobs, patch jobs",
    );
    const advice = await refusal(namespace, { service_account: "new" }, sweep);
    await namespace.kubectl(["apply"], documentsIn(/^apiVersion.*?\n\n/ms.exec(`${advice}\n\n`)[0]));
    await succeeds(project(namespace, { service_account: "new" }).run("job", sweep));
  });

  test("says so when kubectl is missing, the context is unknown, or a setting has no meaning here", async () => {
    const { stderr } = await project(cluster).run("job", [], { env: { PATH: "/nowhere" } });
    expect(stderr).toContain("there is no kubectl on PATH");
    expect(await refusal(cluster, { context: "other" })).toMatch(/context.*other/);
    expect(await refusal(cluster, { pod: { containers: [{ name: "proxy" }] } })).toContain("under initContainers");
    expect(await refusal(cluster, {}, ["launcher.gpu_share=0.5"])).toContain("launcher.gpu_share");
  });

  test("is not run for --dry-run, whose manifests the server accepts and which hold no secret", async () => {
    const args = ["extra=secret", "launcher.nodes=2", "launcher.gpus_per_node=4", "launcher.mem=2G", "--dry-run"];
    const lab = project(cluster, { pod: { tolerations: [{ key: "gpu", operator: "Exists" }] } });
    const { stdout } = await succeeds(lab.run("job", args, { env: { TOKEN: "hunter2", PATH: "/nowhere" } }));
    expect(stdout).not.toMatch(new RegExp(`hunter2|${btoa("hunter2").slice(0, 8)}`));
    expect(readdirSync(lab.dir)).not.toContain("runs");
    const [job, service] = documentsIn(stdout);
    expect(job.spec).toMatchObject({ completionMode: "Indexed", completions: 2, ttlSecondsAfterFinished: 3600 });
    expect(job.spec.template.spec).toMatchObject({
      subdomain: service.metadata.name,
      tolerations: [{ key: "gpu" }],
      containers: [{ resources: { limits: { "nvidia.com/gpu": 4, memory: "2Gi" } } }],
    });
    expect(service.spec.clusterIP).toBe("None");
    await cluster.kubectl(["create", "--dry-run=server"], [job, service]);
  });
});
