import { statfsSync } from "node:fs";
import type { Command } from "commander";
import { execa } from "execa";
import { openLauncher, type Session } from "../../../launchers/registry.ts";
import { toSeconds } from "../../../schemas/duration.ts";
import { tryNotifying } from "../../audience/examine.ts";
import { checkWritable } from "../../base/atomic-folder.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import { signalExitCode } from "../../base/signals.ts";
import { formatBytes } from "../../base/units.ts";
import { findProject } from "../../project/project.ts";
import { openWorkspace } from "../../project/settings.ts";
import { findPython } from "../../python/find.ts";
import { gpusHere } from "../../python/gpus.ts";
import type { Finding, Launcher } from "../../runs/launcher.ts";
import { collect } from "../args/collect.ts";
import { openSession } from "../args/run-arguments.ts";
import { table } from "../views/table.ts";
import { dialog, print, style } from "../views/terminal.ts";

interface DoctorFlags {
  on?: string;
  job?: boolean;
  notify?: boolean;
  wait?: string;
  override?: string[];
  json?: boolean;
}

const DEFAULT_WAIT = "10m";
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export function define(command: Command): void {
  command
    .option("--on <cluster>", "check this cluster of recipe.yaml, instead of this machine")
    .option("--job", "with --on, also submit a short trial job to Slurm, which checks the compute nodes")
    .option("--wait <time>", `with --job, how long the trial job may wait in the queue (default: ${DEFAULT_WAIT})`)
    .option(
      "-o, --override <override>",
      "with --job, set a launcher key, as in launcher.partition=gpu; may be repeated",
      collect,
    )
    .option("--notify", "check nothing else, and send a trial message to each notification rule from this machine")
    .option("--json", "print the findings as JSON")
    .action(async (flags: DoctorFlags) => {
      const { on, job, wait, override, json } = flags;
      if (job && on === undefined) throw new UsageError("--job needs --on CLUSTER.");
      if (!job && (wait ?? override)) throw new UsageError(`--${wait ? "wait" : "override"} needs --job.`);
      if (!(toSeconds(wait ?? DEFAULT_WAIT) > 0))
        throw new UsageError(`--wait is ${wait}. Write a time such as 90s, 30m or 2h.`);
      if (flags.notify && on !== undefined)
        throw new UsageError(
          "--notify sends from this machine, so it takes no --on. Launch a short run there instead.",
        );
      const findings = flags.notify
        ? await tryNotifying(await openWorkspace())
        : await (on === undefined ? examineMachine() : examineCluster(on, flags));
      const rows = findings.map(({ name, ok, message }) => [
        ok ? style.green("ok") : style.red("problem"),
        name,
        message,
      ]);
      print(json ? JSON.stringify(findings, null, 2) : table(rows));
      if (findings.some(({ ok }) => !ok)) process.exitCode ||= 3;
    });
}

async function examineCluster(name: string, flags: DoctorFlags): Promise<Finding[]> {
  const session = await openSession();
  const launcher = await openLauncher(name, session);
  try {
    if (flags.job && !launcher.tryJob)
      throw new UsageError(`--job needs a Slurm cluster, and ${name} is not one. Leave --job out.`);
    const findings = await (launcher.examine?.() ?? examineMachine());
    if (!flags.job) return findings;
    // The trial job needs no PyTorch, and checks the limits again with the overrides that -o gave.
    if (findings.some(({ name, ok }) => !ok && !["python", "limits"].includes(name))) {
      const message = "The trial job was not submitted. Fix the problems above first.";
      return [...findings, { name: "not tested", ok: false, message }];
    }
    return [...findings, ...(await tryJob(launcher, session, flags))];
  } finally {
    await launcher.close();
  }
}

/** A first signal ends the trial job and waits until it has been removed. A second one ends this process as usual. */
async function tryJob(launcher: Launcher, { workspace, access }: Session, flags: DoctorFlags): Promise<Finding[]> {
  const stopping = new AbortController();
  const release = (): void => {
    for (const signal of STOP_SIGNALS) process.off(signal, stop);
  };
  const stop = (signal: NodeJS.Signals): void => {
    release();
    process.exitCode = signalExitCode(signal);
    stopping.abort();
    dialog.notice("Removing the trial job.");
  };
  for (const signal of STOP_SIGNALS) process.on(signal, stop);
  try {
    const [overrides, waitSeconds] = [flags.override ?? [], toSeconds(flags.wait ?? DEFAULT_WAIT)];
    return (await launcher.tryJob?.({ workspace, access, overrides, waitSeconds, signal: stopping.signal })) ?? [];
  } finally {
    release();
  }
}

async function examineMachine(): Promise<Finding[]> {
  const examine = (name: string, look: () => Promise<string>): Promise<Finding> =>
    look().then(
      (message) => ({ name, ok: true, message }),
      (error) => ({ name, ok: false, message: messageOf(error) }),
    );
  return Promise.all([
    examine("node", async () => `${process.version} at ${process.execPath}`),
    examine("project", describeProject),
    examine("runs", describeRunsDir),
    examine("python", describePython),
  ]);
}

async function describeProject(): Promise<string> {
  const { dir, hasProjectRoot, settings } = await openWorkspace();
  const clusters = Object.keys(settings.clusters).join(", ") || "none";
  return `${dir}${hasProjectRoot ? "" : " (a plain folder: no recipe.yaml or git root)"}; clusters: ${clusters}`;
}

async function describeRunsDir(): Promise<string> {
  const { runsDir } = await openWorkspace().catch(() => ({ runsDir: findProject().dir }));
  const { bavail, bsize } = statfsSync(checkWritable(runsDir));
  return `${runsDir}, ${formatBytes(bavail * bsize)} free`;
}

async function describePython(): Promise<string> {
  const python = await findPython({ torch: true });
  if (!python) throw new Error("none with PyTorch was found. Run `recipe setup`, or set RECIPE_PYTHON.");
  const found = `${python.program} (from ${python.source}): Python ${python.version}, PyTorch ${python.torch}`;
  const [major = 0, minor = 0] = (python.torch ?? "").split(".").map(Number);
  if (major < 2 || (major === 2 && minor < 11)) throw new Error(`${found}, and the trainer needs 2.11 or newer`);

  const count = `import sys; sys.path = [folder for folder in sys.path if folder]
import numpy, torch; print(torch.cuda.device_count() if torch.cuda.is_available() else 0)`;
  const [probe, { visible: gpus, caveat }] = await Promise.all([
    execa(python.program, ["-c", count], { reject: false }),
    gpusHere(),
  ]);
  if (probe.failed) throw new Error(`${found}, but importing fails: ${probe.stderr.split("\n").at(-1)}`);
  const usable = Number(probe.stdout.split("\n").at(-1));
  if (usable === 0 && gpus.length > 0)
    throw new Error(`${found}, which cannot use the ${gpus.length} GPUs here: check the driver`);
  return `${found}; GPUs: ${usable || "none, so training runs on the CPU"}${caveat ? `\n${caveat}` : ""}`;
}
