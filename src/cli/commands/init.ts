import { join, resolve } from "node:path";
import { type Command, Option } from "commander";
import { UsageError } from "../../base/errors.ts";
import { shellQuote } from "../../base/shell.ts";
import type { HydraApp } from "../../codegen/init/hydra.ts";
import { initHydraProject, initProject } from "../../codegen/init/init.ts";
import { stringifyJson } from "../../config/json.ts";
import { isProgramName } from "../../recipe/load/find.ts";
import { dialog, print, style } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .argument("[folder]", "the project's folder, or a Hydra program, which means the same as --script", ".")
    .option("--config <path>", "the primary config file of a Hydra program, or the folder of its configs")
    .option(
      "--config-name <name>",
      "the name of the primary config, in the folder of --config or in the program's own config folder",
    )
    .option("--script <file>", "the Python file that has @hydra.main")
    .addOption(
      new Option("--module <name>", "the module that has @hydra.main, if you run it with `python -m`").conflicts(
        "script",
      ),
    )
    .option("--name <name>", "the name of the new Hydra recipe (default: the program's name)")
    .option("--json", "print the files as JSON")
    .action(async (given: string, { json, ...flags }: HydraApp & { json?: boolean }) => {
      const isProgram = isProgramName(given) && (flags.script ?? flags.module) === undefined;
      const [folder, app] = isProgram ? [".", { ...flags, script: given }] : [given, flags];
      const isHydra = (app.config ?? app.script ?? app.module) !== undefined;
      if ((app.name ?? app.configName) !== undefined && !isHydra) {
        throw new UsageError(`${app.name ? "--name" : "--config-name"} needs --config, --script or --module.`);
      }
      const dir = resolve(folder);
      const {
        written,
        kept,
        next,
        skipped = [],
      } = isHydra ? await initHydraProject(dir, app, dialog) : initProject(dir);
      for (const reason of skipped) dialog.notice(`warning: ${reason}`);
      if (json) return print(stringifyJson({ dir, written, kept }, 2));
      const here = dir === process.cwd() ? "" : folder;
      for (const file of written) print(`${style.green("wrote")} ${join(here, file)}`);
      for (const file of kept) print(`${style.dim("kept ")} ${join(here, file)}`);
      print(`\nNext: ${here && `cd ${shellQuote(here)} && `}recipe ${next}`);
    });
}
