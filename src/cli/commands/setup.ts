import type { Command } from "commander";
import { openLauncher } from "../../../launchers/registry.ts";
import { UsageError } from "../../base/errors.ts";
import { counted } from "../../base/wording.ts";
import { setUpPython } from "../../python/find.ts";
import { openSession } from "../args/run-arguments.ts";
import { dialog, print } from "../views/terminal.ts";

interface SetUpFlags {
  on?: string;
  trainer?: boolean;
  force?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .option("--on <cluster>", "build the project's environment with uv on this cluster of recipe.yaml")
    .option("--trainer", "with --on, build the built-in trainer's environment instead of the project's")
    .option("--force", "build the environment again even if it exists")
    .option("--json", "print the result as JSON")
    .action((flags: SetUpFlags) => (flags.on === undefined ? setUpHere(flags) : setUpOn(flags.on, flags)));
}

async function setUpHere({ trainer, force, json }: SetUpFlags): Promise<void> {
  if (trainer)
    throw new UsageError(
      "--trainer needs --on CLUSTER. On this machine, `recipe setup` always builds the trainer's environment.",
    );
  const python = await setUpPython(dialog, { force });
  print(json ? JSON.stringify(python) : `${python.program}: Python ${python.version}, PyTorch ${python.torch}`);
}

async function setUpOn(name: string, { trainer, force, json }: SetUpFlags): Promise<void> {
  const session = await openSession();
  const launcher = await openLauncher(name, session);
  try {
    if (!launcher.setUpPython) return await setUpHere({ trainer, force, json });
    const installed = await launcher.setUpPython({ project: session.workspace.dir, trainer, force });
    const { python: program, version, packages } = installed;
    const torch = packages.torch ?? null;
    const contents = `${counted(Object.keys(packages).length, "package")}, ${torch ? `PyTorch ${torch}` : "no PyTorch"}`;
    print(json ? JSON.stringify({ program, version, torch, packages }) : `${program}: Python ${version}, ${contents}`);
  } finally {
    await launcher.close();
  }
}
