import { type Command, InvalidArgumentError, Option } from "commander";
import type { Streams } from "../../../launchers/exec/job.ts";
import { FORWARDED_SIGNALS } from "../../../launchers/exec/signals.ts";
import { toSeconds } from "../../../schemas/duration.ts";
import { collect } from "../args/collect.ts";
import { sharedHelp } from "../args/shared-help.ts";
import { acceptTorchrunSpellings, petVariable } from "./spellings.ts";

export interface ExecFlags {
  nprocPerNode: number | "gpu" | "cpu" | "auto";
  nnodes: number;
  nodeRank?: number;
  masterAddr?: string;
  masterPort?: number;
  standalone?: boolean;
  rdzvBackend?: "static" | "c10d";
  rdzvEndpoint?: string;
  rdzvId?: string;
  rdzvConf?: Record<string, string>;
  localAddr?: string;
  maxRestarts: number;
  module?: boolean;
  python: boolean;
  role?: string;
  logDir?: string;
  redirects?: Streams;
  tee?: Streams;
  localRanksFilter?: number[];
  logLinePrefixTemplate?: string;
  shutdownTimeout?: number;
  grace?: number;
  dryRun?: boolean;
  on?: string;
  override?: string[];
  detach?: boolean;
  skipPreflight?: boolean;
  json?: boolean;
}

/** Adds torchrun's flags, each of which also reads its `PET_` variable, and our own. */
export function withExecFlags(command: Command): Command {
  const torchrun = (flags: string, description: string, parse?: (text: string) => unknown): Option => {
    const option = new Option(flags, description).helpGroup("torchrun's flags:");
    if (option.required) option.env(petVariable(option.long as string));
    return parse ? option.argParser(parse) : option;
  };
  const options = [
    torchrun(
      "--nproc-per-node <n>",
      "how many workers each node runs: a number, gpu, cpu or auto",
      workerCount,
    ).default(1),
    torchrun("--nnodes <n>", "the number of nodes", nodeCount).default(1),
    torchrun("--node-rank <n>", "with the static backend, this node's rank", integer(0)),
    torchrun("--master-addr <host>", "with the static backend, the address of node 0"),
    torchrun(
      "--master-port <port>",
      "the port of node 0; by default a free one for a single node, and otherwise 29500",
      integer(0, 65_535),
    ),
    torchrun("--standalone", "run on a single node, and use a free port"),
    torchrun("--rdzv-backend <name>", "how the nodes find each other").choices(["static", "c10d"]),
    torchrun("--rdzv-endpoint <host:port>", "the address at which the nodes find each other"),
    torchrun("--rdzv-id <id>", "the job's name, which must be the same on every node"),
    torchrun(
      "--rdzv-conf <pairs>",
      "settings of the rendezvous, as in join_timeout=SECONDS,is_host=BOOLEAN",
      rendezvousSettings,
    ),
    torchrun("--local-addr <host>", "with the c10d backend, the address at which the workers reach node 0"),
    torchrun("--max-restarts <n>", "how many times all workers are restarted after a failure", integer(0)).default(0),
    torchrun("-m, --module", "run the script as `python -m` does"),
    torchrun("--no-python", "run the script directly, without Python"),
    torchrun("--role <name>", "the value of ROLE_NAME, which also begins the prefix that --tee prints"),
    torchrun("--log-dir <dir>", "the folder for log files"),
    torchrun(
      "-r, --redirects <streams>",
      "send output to log files: 1 for stdout, 2 for stderr, 3 for both, or by local rank, as in 0:3,1:2",
      streams,
    ),
    torchrun("-t, --tee <streams>", "like --redirects, but also print the output, with a prefix on each line", streams),
    torchrun("--local-ranks-filter <ranks>", "print the output of only these comma-separated local ranks", ranks),
    torchrun(
      "--log-line-prefix-template <text>",
      "the prefix that --tee prints, which may contain ${role_name}, ${local_rank}, ${rank} and ${hostname}",
    ),
    torchrun("--shutdown-timeout <seconds>", "the same as --grace", seconds).hideHelp(),
    // These change nothing: a worker's end is seen at once, scripts are never forked, and the signals always pass.
    torchrun("--monitor-interval <seconds>", "", seconds).hideHelp(),
    torchrun("--start-method <method>", "").choices(["spawn", "fork", "forkserver"]).hideHelp(),
    torchrun("--signals-to-handle <signals>", "", forwardedSignals).hideHelp(),
  ];
  for (const option of options) command.addOption(option);
  command
    .option(
      "--grace <seconds>",
      "how long workers get to exit after a signal before they are killed (default: 30)",
      seconds,
    )
    .option("--dry-run", sharedHelp.dryRun)
    .option("--on <cluster>", sharedHelp.on)
    .option(
      "-o, --override <override>",
      "with --on, set a launcher key, as in launcher.time=4h; may be repeated",
      collect,
    )
    .option("--skip-preflight", `with --on, ${sharedHelp.skipPreflight}`)
    .option("--detach", `with --on, ${sharedHelp.detach}`)
    .option("--json", `with --on or --dry-run, ${sharedHelp.json}`);
  return acceptTorchrunSpellings(command.passThroughOptions());
}

function refuse(advice: string): never {
  throw new InvalidArgumentError(advice);
}

function integer(least: number, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  const range = most === Number.MAX_SAFE_INTEGER ? `${least} or more` : `from ${least} to ${most}`;
  return (text) =>
    /^\s*\d+\s*$/.test(text) && Number(text) >= least && Number(text) <= most
      ? Number(text)
      : refuse(`Write a whole number, ${range}.`);
}

function workerCount(text: string): ExecFlags["nprocPerNode"] {
  if (text === "gpu" || text === "cpu" || text === "auto") return text;
  return /\d/.test(text) ? integer(1)(text) : refuse("Write a number, gpu, cpu or auto.");
}

function nodeCount(text: string): number {
  const [least, ...most] = text.split(":").map(integer(1)) as [number, ...number[]];
  if (most.every((count) => count === least)) return least;
  return refuse("Elastic jobs (--nnodes MIN:MAX) are not supported. Give one number.");
}

/** Timers overflow after 24 days. */
function seconds(text: string): number {
  const value = text.trim() === "" ? Number.NaN : toSeconds(text);
  return value >= 0 ? Math.min(value, 2_000_000) : refuse("Write seconds, or a duration such as 90s or 10m.");
}

function streams(text: string): Streams {
  if (/^[0-3]$/.test(text)) return Number(text);
  if (!/^\d+:[0-3](,\d+:[0-3])*$/.test(text)) refuse("Write 0, 1 (stdout), 2 (stderr), 3 (both), or pairs as 0:3,1:2.");
  return new Map(text.split(",").map((pair) => pair.split(":").map(Number) as [number, number]));
}

/** An empty list stands for all ranks. */
function ranks(text: string): number[] {
  return text === "" ? [] : text.split(",").map(integer(0));
}

function forwardedSignals(text: string): string {
  const other = text.split(",").find((name) => !(FORWARDED_SIGNALS as readonly string[]).includes(name.trim()));
  return other === undefined ? text : refuse(`${other} is not passed on. These are: ${FORWARDED_SIGNALS.join(", ")}.`);
}

// All but the first three tune a store and an elastic membership that we do not have.
const RENDEZVOUS_SETTINGS =
  /^(timeout|join_timeout|is_host|(read|close|last_call|heartbeat)_timeout|keep_alive_(interval|max_attempt))$/;

function rendezvousSettings(text: string): Record<string, string> {
  const pairs = text.split(",").filter((pair) => pair.trim() !== "");
  return Object.fromEntries(
    pairs.map((pair) => {
      const [key = "", value = ""] = pair.split("=").map((part) => part.trim());
      if (!RENDEZVOUS_SETTINGS.test(key)) refuse(`${key} is not supported. Set join_timeout or is_host.`);
      return [key, key === "is_host" ? value : String(seconds(value))];
    }),
  );
}
