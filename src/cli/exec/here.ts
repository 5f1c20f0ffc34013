import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { workerCommands } from "../../../launchers/exec/commands.ts";
import type { ExecJob } from "../../../launchers/exec/job.ts";
import { runJob } from "../../../launchers/exec/run.ts";
import { EnvironmentError, UsageError } from "../../base/errors.ts";
import { pythonForExec } from "../../python/for-exec.ts";
import { dialog, relay } from "../views/terminal.ts";
import type { ExecFlags } from "./flags.ts";

const STATIC_PORT = 29_500;
const C10D_PORT = 29_400;

/** Runs the workers on this machine, which may be one node of several. */
export async function execHere(argv: string[], flags: ExecFlags): Promise<void> {
  const remote = (["override", "detach"] as const).find((flag) => flags[flag]);
  if (remote) throw new UsageError(`--${remote} needs --on CLUSTER.`);
  if (flags.json && !flags.dryRun)
    throw new UsageError("--json needs --on or --dry-run, because otherwise the workers write to standard output.");
  const job = await jobOf(argv, flags);
  if (flags.dryRun) return describe(job, flags);
  process.exitCode = await runJob(job, { notice: dialog.notice, relay });
}

async function jobOf(argv: string[], flags: ExecFlags): Promise<ExecJob> {
  const { TORCH_ELASTIC_SHUTDOWN_TIMEOUT, TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE } = process.env;
  const [script = ""] = argv;
  if (flags.python && !flags.module && !existsSync(script)) {
    throw new UsageError(`There is no script ${script}. Put -m before a module, and --no-python before a program.`);
  }
  return {
    ...rendezvousOf(flags),
    python: flags.python ? pythonForExec() : undefined,
    argv: flags.module ? ["-m", ...argv] : argv,
    nodes: flags.nnodes,
    ranksPerNode: await countWorkers(flags.nprocPerNode),
    role: flags.role ?? "default",
    maxRestarts: flags.maxRestarts,
    graceSeconds: flags.grace ?? flags.shutdownTimeout ?? (Number(TORCH_ELASTIC_SHUTDOWN_TIMEOUT) || 30),
    logs: {
      dir: flags.logDir,
      redirects: flags.redirects ?? 0,
      tee: flags.tee ?? 0,
      shownRanks: flags.localRanksFilter?.length ? flags.localRanksFilter : undefined,
      prefix: flags.logLinePrefixTemplate || TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE || "[${role_name}${local_rank}]:",
    },
  };
}

function rendezvousOf(flags: ExecFlags): Pick<ExecJob, "id" | "meeting" | "masterAddress" | "masterPort"> {
  const { nnodes, nodeRank = 0, rdzvEndpoint, rdzvConf = {}, masterAddr = "127.0.0.1" } = flags;
  if (flags.standalone) return { id: crypto.randomUUID(), masterAddress: flags.localAddr ?? "127.0.0.1" };

  const isStatic = flags.rdzvBackend !== "c10d";
  if (isStatic && nodeRank >= nnodes) {
    throw new UsageError(`--node-rank is ${nodeRank}, and with --nnodes ${nnodes} the last node is ${nnodes - 1}.`);
  }
  const endpoint = rdzvEndpoint?.trim() ? parseEndpoint(rdzvEndpoint.trim()) : undefined;
  const host = endpoint?.host ?? (isStatic ? masterAddr.replace(/^\[(.*)\]$/, "$1") : "localhost");
  const stated = endpoint?.port ?? (isStatic ? flags.masterPort : undefined);
  const masterAddress = (!isStatic && flags.localAddr) || host;
  const id = flags.rdzvId ?? (nnodes === 1 && isStatic && stated === undefined ? crypto.randomUUID() : "none");
  if (nnodes === 1) return { id, masterAddress, masterPort: (isStatic && stated) || undefined };

  const port = stated ?? (isStatic ? STATIC_PORT : C10D_PORT);
  if (port === 0) throw new UsageError("With port 0 the other nodes could not find node 0. Choose a port.");
  const meeting = {
    host,
    port,
    nodeRank: isStatic ? nodeRank : undefined,
    isHost: rdzvConf.is_host === undefined ? undefined : /^(1|t|true|y|yes)$/i.test(rdzvConf.is_host),
    timeoutSeconds: Number(rdzvConf.join_timeout ?? rdzvConf.timeout ?? 900),
  };
  return { id, meeting, masterAddress, masterPort: isStatic ? port : undefined };
}

function parseEndpoint(text: string): { host: string; port: number | undefined } {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text) ?? [];
  const host = bracketed ?? plain;
  if (host && Number(port ?? 0) < 2 ** 16) return { host, port: port === undefined ? undefined : Number(port) };
  throw new UsageError(`--rdzv-endpoint is ${text}. Write HOST or HOST:PORT, with an IPv6 address in brackets.`);
}

async function countWorkers(wanted: ExecFlags["nprocPerNode"]): Promise<number> {
  if (typeof wanted === "number") return wanted;
  const gpus = wanted === "cpu" ? [] : (await (await import("../../python/gpus.ts")).gpusHere()).visible;
  if (gpus.length > 0 || wanted !== "gpu") return gpus.length || availableParallelism();
  throw new EnvironmentError("--nproc-per-node is gpu, and nvidia-smi shows no GPU to use. Give a number, or auto.");
}

async function describe(job: ExecJob, flags: ExecFlags): Promise<void> {
  const [{ showCommand }, { printDryRun }] = await Promise.all([
    import("../../../launchers/process/show-command.ts"),
    import("../args/launching.ts"),
  ]);
  const { nodes, ranksPerNode, masterAddress, masterPort = STATIC_PORT } = job;
  const nodeRank = job.meeting?.nodeRank ?? 0;
  const place = { nodeRank, firstRank: nodeRank * ranksPerNode, worldSize: nodes * ranksPerNode };
  const commands = workerCommands(job, { ...place, masterAddress, masterPort }, 0).map(showCommand);
  const note = job.masterPort ? [] : ["# A free port takes the place of MASTER_PORT when the job starts."];
  printDryRun([...note, ...commands].join("\n"), flags);
}
