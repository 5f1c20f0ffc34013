import { existsSync, readFileSync } from "node:fs";
import type { SshSettings } from "../../../schemas/cluster.ts";
import type { Dialog } from "../../../src/base/dialog.ts";
import { type HostConfig, resolveRoute } from "./config.ts";
import { knownKeys } from "./known-hosts.ts";
import { loginTransport, openOpenSsh } from "./openssh.ts";
import type { Transport } from "./transport.ts";

/** Uses the connection that `recipe login` left open, else logs in with the transport that suits the host. */
export async function openSsh(ssh: SshSettings, dialog: Dialog): Promise<Transport> {
  const route = await resolveRoute(ssh);
  const shared = await loginTransport(route);
  if (shared) return shared;
  if (ssh.transport === "openssh" || (ssh.transport === "auto" && route.some(needsOpenSsh))) {
    return openOpenSsh(route, dialog);
  }
  return (await import("./ssh2.ts")).openSsh2(route, dialog);
}

/** Whether the host's config asks for something that ssh2 cannot do. */
export function needsOpenSsh(host: HostConfig): boolean {
  const options = ["proxycommand", "controlpath", "certificatefile", "pkcs11provider", "knownhostscommand"];
  const isHardwareKey = (file: string) => existsSync(`${file}.pub`) && /^sk-/.test(readFileSync(`${file}.pub`, "utf8"));
  return (
    options.some((option) => host.get(option) !== undefined) ||
    ["gssapiauthentication", "gssapikeyexchange", "hostbasedauthentication"].some((option) => host.isOn(option)) ||
    host.identityFiles.some((file) => existsSync(`${file}-cert.pub`) || isHardwareKey(file)) ||
    knownKeys(host).some((known) => known.marker === "@cert-authority")
  );
}
