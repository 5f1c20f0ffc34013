import type { Command } from "commander";
import { clusterNamed } from "../../../launchers/registry.ts";
import { resolveHost } from "../../../launchers/remote/ssh/config.ts";
import { LOGIN_HOURS, logIn, logOut } from "../../../launchers/remote/ssh/openssh.ts";
import { sshOf } from "../../../schemas/cluster.ts";
import { openWorkspace } from "../../project/settings.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .argument("<cluster>", "the name of a cluster in recipe.yaml")
    .option("--close", "close the shared connection")
    .action(async (name: string, flags: { close?: boolean }) => {
      const ssh = sshOf(clusterNamed(await openWorkspace(), name));
      if (!ssh) return print(`${name} has no ssh settings, so it needs no login.`);
      const host = await resolveHost(ssh);
      if (flags.close) return print((await logOut(host)) ? `Logged out of ${name}.` : `Not logged in to ${name}.`);
      const opened = await logIn(host, dialog);
      print(
        `${opened ? "Logged" : "Already logged"} in to ${name}. ` +
          `Commands use this connection until it has been idle for ${LOGIN_HOURS} hours. To close it sooner: recipe login ${name} --close`,
      );
    });
}
