// The places where runs go. Each says how to launch there, and where that place's files and processes are.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { root } from "../../../scripts/shell.mjs";
import { flakyLink } from "../../support/flaky-link.mjs";
import { family, hasVariable } from "./processes.mjs";

export class ThisMachine {
  nodes = [1];
  ranks = [1, 1, 2];
  settings = {};

  constructor(dir, canMount) {
    Object.assign(this, { home: dir, canMount });
  }

  outside = (path) => path;
  folderOf = (run) => run.dir;
  diskOf = (run) => join(run.project, "runs");
  holdsAllocation = async () => false;
  processesOf = (run, start) => family(run.command?.pid ?? start.parent);

  /** Each project keeps its runs on a small disk of its own. */
  async admit(run) {
    mkdirSync(this.diskOf(run));
    if (this.canMount) await execa("mount", ["-t", "tmpfs", "-o", "size=16m", "tmpfs", this.diskOf(run)]);
  }

  async release(run) {
    if (this.canMount) await execa("umount", ["--lazy", this.diskOf(run)]);
  }
}

const SCRIPT = join(root, "tests/support/test-cluster");
const HOME = "/run/cluster/home";
const BOOT_ID = "/proc/sys/kernel/random/boot_id";
const SLURM_CONF = [
  "PreemptType=preempt/partition_prio",
  "PreemptMode=REQUEUE",
  "PartitionName=low Nodes=ALL PriorityTier=0",
  "KillWait=30",
  // A node that is marked as down stays so, although its daemon still answers.
  "ReturnToService=0",
];

/** A real Slurm of two nodes, with its runs on a small disk, behind a link that can be cut. */
export class TestCluster {
  home = HOME;
  on = "lab";
  ranks = [1];
  /** About how much a resume sends. */
  submissionBytes = 20_000;
  #queue;

  /** `nodes` is what a run may ask for. */
  static async start(dir, nodes) {
    const env = {
      SHARE: `node/node=${process.execPath}`,
      EXTRA_SLURM_CONF: SLURM_CONF.join("\n"),
      OWNER_PID: String(process.pid),
    };
    await execa(SCRIPT, ["up", dir], { env });
    const config = readFileSync(join(dir, "ssh_config"), "utf8");
    const link = await flakyLink(Number(/Port (\d+)/.exec(config)[1]));
    writeFileSync(join(dir, "linked"), config.replace(/Port \d+/, `Port ${link.port}\n  HostKeyAlias login`));
    const init = Number.parseInt(readFileSync(join(dir, "init.pid"), "utf8"), 10);
    const cluster = Object.assign(new this(), { dir, link, init, nodes });
    await cluster.asRoot(`mkdir ${HOME}/disk; mount -t tmpfs -o size=192m,mode=777 tmpfs ${HOME}/disk`);
    return cluster;
  }

  get settings() {
    const ssh = { host: "cluster", config: join(this.dir, "linked") };
    const programs = { python: "/usr/bin/python3", node: "/run/opt/node/node" };
    return { clusters: { lab: { ssh, dir: `${HOME}/disk/recipe`, partition: "low", ...programs } } };
  }

  outside = (path) => `/proc/${this.init}/root${path}`;
  folderOf = (run) => this.outside(`${HOME}/disk/recipe/runs/loop/${run.handle.id}`);
  diskOf = () => this.outside(`${HOME}/disk`);
  processesOf = (_, { job }) => family(this.init).filter((each) => hasVariable(each, `SLURM_JOB_ID=${job}`));
  admit() {}

  /** The cluster's listener starts an sshd for each connection. */
  sshSessions() {
    const listener = Number.parseInt(readFileSync(join(this.dir, "listener.pid"), "utf8"), 10);
    return family(listener).filter(({ role }) => role === "sshd");
  }

  release(run) {
    if (run.handle && existsSync(this.folderOf(run))) rmSync(this.folderOf(run), { recursive: true, force: true });
  }

  /** Whether a job of this run is queued or running. All who ask at one time share one `squeue`. */
  async holdsAllocation(run) {
    this.#queue ??= this.asRoot("squeue --noheader --Format=StdOut:300").finally(() => {
      this.#queue = undefined;
    });
    return (await this.#queue).includes(run.handle.id);
  }

  async asRoot(line) {
    const enter = ["-t", String(this.init), "-m", "-n", "-p", "-u", "-i", "env", "-i", "PATH=/usr/sbin:/usr/bin"];
    return (await execa("nsenter", [...enter, "sh", "-ec", line])).stdout;
  }

  async stop() {
    this.link.close();
    await execa(SCRIPT, ["down", this.dir]);
  }
}

/** The same cluster's login node, as a machine that runs the work itself. */
export class TestBox extends TestCluster {
  ranks = [1, 1, 2];
  holdsAllocation = async () => false;

  get settings() {
    const { partition, ...shared } = super.settings.clusters.lab;
    return { clusters: { lab: { kind: "ssh", ...shared } } };
  }

  processesOf = (run) => {
    const ofRun = `RECIPE_RUN_DIR=${HOME}/disk/recipe/runs/loop/${run.handle.id}`;
    return family(family(this.init).find((each) => each.role === "worker" && hasVariable(each, ofRun))?.parent);
  };

  /** Only the cluster's own mount namespace sees the new id. */
  async changeBootId() {
    await this.asRoot(`[ -e /run/boot_id ] || { touch /run/boot_id; mount --bind /run/boot_id ${BOOT_ID}; }
      echo ${randomUUID()} >/run/boot_id`);
  }
}
