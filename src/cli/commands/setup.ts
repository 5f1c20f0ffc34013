import type { Command } from "commander";
import { setUpPython } from "../../python/find.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .option("--force", "make the environment afresh")
    .option("--json", "print the result as JSON")
    .action(async ({ force, json }: { force?: boolean; json?: boolean }) => {
      const python = await setUpPython(dialog, { force });
      print(json ? JSON.stringify(python) : `${python.program}: Python ${python.version}, PyTorch ${python.torch}`);
    });
}
