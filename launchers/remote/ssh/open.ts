import type { SshSettings } from "../../../schemas/cluster.ts";
import type { Dialog } from "../../../src/base/dialog.ts";
import { isRecipeError } from "../../../src/base/errors.ts";
import { resolveHost, resolveRoute } from "./config.ts";
import { loginTransport, openOpenSsh } from "./openssh.ts";
import type { Transport } from "./transport.ts";

/** Uses the connection that `recipe login` left open, or else logs in. */
export async function openSsh(ssh: SshSettings, dialog: Dialog): Promise<Transport> {
  const host = await resolveHost(ssh);
  const shared = await loginTransport(host);
  if (shared) return shared;
  if (ssh.transport === "openssh" || (ssh.transport === "auto" && host.hasOpenSsh)) return openOpenSsh(host, dialog);
  try {
    return await (await import("./ssh2.ts")).openSsh2(await resolveRoute(ssh, host), dialog);
  } catch (error) {
    if (isRecipeError(error)) {
      const wayOut = host.hasOpenSsh
        ? `If \`ssh ${ssh.host}\` logs in, set \`transport: openssh\` for this cluster in recipe.yaml.`
        : "Install OpenSSH's ssh, which `transport: auto` and `transport: openssh` then use.";
      error.message += `\nThis was the built-in client, ssh2, which cannot log in everywhere. ${wayOut}`;
    }
    throw error;
  }
}
