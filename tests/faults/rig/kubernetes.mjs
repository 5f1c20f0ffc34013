// A real Kubernetes as a place where runs go, like those of sites.mjs.
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { flakyLink } from "../../support/flaky-link.mjs";
import { kubernetesAt } from "../../support/kubernetes-cluster.mjs";
import { argumentsOf, family, hasVariable } from "./processes.mjs";

const HOME = "/recipe";
const INDEX = "batch.kubernetes.io/job-completion-index";

const pathOf = (run) => `runs/loop/${run.handle.id}`;
const isRunning = ({ status, metadata }) => status.phase === "Running" && !metadata.deletionTimestamp;
const indexOf = (pod) => Number(pod.metadata.annotations[INDEX]);

export class TestKubernetes {
  #links = [];

  static async start(dir) {
    const cluster = kubernetesAt(dir);
    await cluster.up();
    Object.assign(process.env, cluster.env);
    const init = Number.parseInt(readFileSync(join(dir, "init.pid"), "utf8"), 10);
    return Object.assign(new TestKubernetes(), { cluster, init });
  }

  /** Each lane has its own claim, access pod and link to the API server, so that a fault in these hits one run. */
  async namespace(name) {
    const namespace = await this.cluster.namespace(name);
    const lab = namespace.settings({ python: "/usr/bin/python3" });
    const config = readFileSync(lab.kubeconfig, "utf8");
    const [server, port] = /127\.0\.0\.1:(\d+)/.exec(config);
    const link = await flakyLink(Number(port));
    this.#links.push(link);
    writeFileSync(lab.kubeconfig, config.replace(server, `127.0.0.1:${link.port}`));
    return Object.assign(new Namespace(), { namespace, link, init: this.init, settings: { clusters: { lab } } });
  }

  async stop() {
    for (const link of this.#links) link.close();
    await this.cluster.down();
  }
}

class Namespace {
  home = HOME;
  on = "lab";
  nodes = [1, 2, 2];
  ranks = [1, 1, 2];
  /** About how much a resume sends. */
  submissionBytes = 110_000;

  outside = (path) => this.namespace.outside(path);
  folderOf = (run) => this.outside(`${HOME}/${pathOf(run)}`);
  admit() {}

  release(run) {
    if (run.handle) rmSync(this.folderOf(run), { recursive: true, force: true });
  }

  processesOf(run) {
    const isShell = (each) => each.role === "pod-shell" && argumentsOf(each).includes(pathOf(run));
    const shells = family(this.init).filter(isShell);
    // A subshell has the arguments of its parent.
    return shells.filter(({ parent }) => !shells.some(({ pid }) => pid === parent)).flatMap(({ pid }) => family(pid));
  }

  processIn(pod, run, role) {
    const index = `JOB_COMPLETION_INDEX=${indexOf(pod)}`;
    return run.processes.find((each) => each.role === role && hasVariable(each, index));
  }

  /** Whether a pod of this run has not ended, or a Job of it may still make one. */
  async holdsAllocation(run) {
    const hasEnded = ({ status }) =>
      /^(Succeeded|Failed)$/.test(status.phase) ||
      status.conditions?.some(({ type, status }) => status === "True" && /^(Complete|Failed)$/.test(type));
    return !(await this.#objectsOf(run, "jobs,pods")).every(hasEnded);
  }

  /** In the order of their indexes. */
  async runningPods(run) {
    const pods = (await this.#objectsOf(run, "pods")).filter(isRunning).sort((a, b) => indexOf(a) - indexOf(b));
    assert.equal(pods.length, run.nodes, "the run does not have one running pod for each node");
    return pods;
  }

  async accessPods() {
    const names = (await this.namespace.list("pods")).filter(isRunning).map(({ metadata }) => metadata.name);
    return names.filter((name) => name.startsWith("recipe-access-"));
  }

  evict(pod) {
    return this.namespace.evict(pod.metadata.name);
  }

  /** As the cluster's administrator. */
  remove(kind, names, { hasGrace = true } = {}) {
    const flags = hasGrace ? [] : ["--force", "--grace-period=0"];
    return this.namespace.kubectl(["delete", kind, ...names, "--wait=false", ...flags]);
  }

  async #objectsOf(run, kinds) {
    const isOfRun = ({ spec }) => (spec.template?.spec ?? spec).containers[0].command.includes(pathOf(run));
    return (await this.namespace.list(kinds)).filter(isOfRun);
  }
}
