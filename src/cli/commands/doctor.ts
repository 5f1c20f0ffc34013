import { statfsSync } from "node:fs";
import type { Command } from "commander";
import { execa } from "execa";
import { openLauncher } from "../../../launchers/registry.ts";
import { checkWritable } from "../../base/atomic-folder.ts";
import { messageOf } from "../../base/errors.ts";
import { formatBytes } from "../../base/units.ts";
import { findProject } from "../../project/project.ts";
import { openWorkspace } from "../../project/settings.ts";
import { findPython } from "../../python/find.ts";
import { visibleGpus } from "../../python/gpus.ts";
import type { Finding } from "../../runs/launcher.ts";
import { openSession } from "../args/run-arguments.ts";
import { table } from "../views/table.ts";
import { print, style } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .option("--on <cluster>", "run a cluster's pre-flight")
    .option("--json", "print the findings as JSON")
    .action(async ({ on, json }: { on?: string; json?: boolean }) => {
      const findings = on === undefined ? await examineMachine() : await examineCluster(on);
      const rows = findings.map(({ name, ok, message }) => [
        ok ? style.green("ok") : style.red("problem"),
        name,
        message,
      ]);
      print(json ? JSON.stringify(findings, null, 2) : table(rows));
      if (findings.some(({ ok }) => !ok)) process.exitCode = 3;
    });
}

async function examineCluster(name: string): Promise<Finding[]> {
  const launcher = await openLauncher(name, await openSession());
  try {
    return await (launcher.examine?.() ?? examineMachine());
  } finally {
    await launcher.close();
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
  const [probe, gpus] = await Promise.all([execa(python.program, ["-c", count], { reject: false }), visibleGpus()]);
  if (probe.failed) throw new Error(`${found}, but importing fails: ${probe.stderr.split("\n").at(-1)}`);
  const usable = Number(probe.stdout.split("\n").at(-1));
  if (usable === 0 && gpus.length > 0)
    throw new Error(`${found}, which cannot use the ${gpus.length} GPUs here: check the driver`);
  return `${found}; GPUs: ${usable || "none, so training runs on the CPU"}`;
}
