import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Command, InvalidArgumentError } from "commander";
import { importModule } from "../../base/import-module.ts";
import { packageDir } from "../../base/install-paths.ts";
import type * as ui from "../../bin/ui.ts";
import { openWorkspace } from "../../project/settings.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .option(
      "--port <n>",
      "the port to listen on, on this machine's loopback address (default: any free one)",
      portNumber,
    )
    .action(async ({ port = 0 }: { port?: number }) => {
      const { startUi } = await importModule<typeof ui>(pathToFileURL(join(packageDir(), "dist/ui.mjs")).href);
      const address = await startUi(await openWorkspace(), port);
      // Unlike a signal's default action, this lets the temporary files be removed.
      for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit());
      print(address);
      dialog.notice("Open this address in a browser, and keep it to yourself. Ctrl-C ends the view, and stops no run.");
    });
}

function portNumber(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError("Write a whole number up to 65535, such as 8700.");
}
