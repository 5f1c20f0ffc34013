import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, lstatSync, mkdirSync, rmSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { SshSettings } from "../../schemas/cluster.ts";
import { codeOf, EnvironmentError } from "../../src/config/errors.ts";
import type { Dialog } from "../../src/runs/launcher.ts";
import { configArguments, type HostConfig, type Route, resolveRoute } from "./config.ts";
import { CONNECT_SECONDS, KEEP_ALIVE_SECONDS, LinkError, spawnChannel, type Transport } from "./transport.ts";

/** How long the connection of `recipe login` stays open while it is not used. */
export const LOGIN_HOURS = 24;

/** Runs the system's `ssh`. All commands share one master connection: the user's own if one is open. */
export async function openOpenSsh(ssh: SshSettings, route: Route, dialog: Dialog): Promise<Transport> {
  const host = route.at(-1) as HostConfig;
  const configured = host.get("controlpath");
  if (configured && (await control(ssh, configured, "check"))) return through(ssh, configured);
  if (configured && !host.isOff("controlmaster") && !host.isOff("controlpersist")) {
    await startMaster(ssh, host, configured, host.get("controlpersist") ?? "yes", dialog);
    return through(ssh, configured);
  }
  const socket = join(socketDir(), randomBytes(8).toString("hex"));
  // The time-out ends the master if this process is killed before it can.
  await startMaster(ssh, host, socket, "2m", dialog);
  return { ...through(ssh, socket), close: async () => void (await control(ssh, socket, "exit")) };
}

/** Opens a connection that outlives this process. False if there already was one. */
export async function logIn(ssh: SshSettings, dialog: Dialog): Promise<boolean> {
  const route = await resolveRoute(ssh);
  if (await loginTransport(ssh, route)) return false;
  await startMaster(ssh, route.at(-1) as HostConfig, loginSocket(route), `${LOGIN_HOURS}h`, dialog);
  return true;
}

/** False if there was no connection to close. */
export async function logOut(ssh: SshSettings): Promise<boolean> {
  return control(ssh, loginSocket(await resolveRoute(ssh)), "exit");
}

/** The connection that `logIn` opened, if it is still there. */
export async function loginTransport(ssh: SshSettings, route: Route): Promise<Transport | undefined> {
  const socket = loginSocket(route);
  return (await control(ssh, socket, "check")) ? through(ssh, socket) : undefined;
}

/** What a config may ask for that would get in the way of a script. */
const PLAIN = ["RemoteCommand=none", "RequestTTY=no", "ClearAllForwardings=yes", "ForwardX11=no"];

function sshArguments(
  ssh: SshSettings,
  socket: string,
  flags: readonly string[],
  options: readonly string[],
): string[] {
  const settings = [...options, ...PLAIN].flatMap((option) => ["-o", option]);
  return [...configArguments(ssh), "-S", socket.replaceAll("%", "%%"), ...flags, ...settings, "--", ssh.host];
}

function through(ssh: SshSettings, socket: string): Transport {
  // Without its master, ssh would log in afresh behind our back. The proxy command makes it fail instead.
  const args = sshArguments(ssh, socket, [], ["ControlMaster=no", "ProxyCommand=false"]);
  return { exec: async (command) => spawnChannel("ssh", [...args, command]), close: async () => {} };
}

async function control(ssh: SshSettings, socket: string, command: "check" | "exit"): Promise<boolean> {
  return (
    existsSync(socket) && (await spawnChannel("ssh", sshArguments(ssh, socket, ["-O", command], [])).exitCode) === 0
  );
}

async function startMaster(
  ssh: SshSettings,
  host: HostConfig,
  socket: string,
  persist: string,
  dialog: Dialog,
): Promise<void> {
  const options = [
    `ControlPersist=${persist}`,
    `ConnectTimeout=${host.get("connecttimeout") ?? CONNECT_SECONDS}`,
    `ServerAliveInterval=${Number(host.get("serveraliveinterval")) || KEEP_ALIVE_SECONDS}`,
    // With checking off, ssh would go on after a changed key.
    ...(host.isOff("stricthostkeychecking") ? ["StrictHostKeyChecking=accept-new"] : []),
    ...(dialog.ask || process.env.SSH_ASKPASS_REQUIRE === "force" ? [] : ["BatchMode=yes"]),
  ];
  if (lstatSync(socket, { throwIfNoEntry: false })?.isSocket()) rmSync(socket);
  dialog.progress(undefined);
  // ssh asks its questions on the controlling terminal, which a detached process lacks.
  const child = spawn("ssh", sshArguments(ssh, socket, ["-M", "-N", "-f"], options), {
    stdio: ["ignore", "ignore", "pipe"],
    detached: !dialog.ask,
  });
  let said = "";
  const finished = once(
    child.stderr.on("data", (chunk) => (said += chunk)),
    "close",
  );
  const [code] = await once(child, "exit").catch((error) => {
    throw codeOf(error) === "ENOENT" ? new EnvironmentError("this needs OpenSSH's ssh, which is not on PATH") : error;
  });
  // A proxy command may keep the pipe open for as long as it lives.
  if (code !== 0) await Promise.race([finished, sleep(1000, undefined, { ref: false })]);
  child.stderr.destroy();
  if (code === 0) return;
  const refused = /Permission denied|Host key verification failed|authentication failures/.test(said);
  const hint = dialog.ask ? "" : '\nIf ssh has to ask you something, run "recipe login" on a terminal first.';
  throw refused
    ? new EnvironmentError(`could not log in to ${ssh.host}:\n${said.trim()}${hint}`)
    : new LinkError(said.trim());
}

function loginSocket(route: Route): string {
  const identity = route.map((host) => `${host.user}@${host.hostname}:${host.port} ${host.knownHostsFiles}`).join();
  return join(socketDir(), createHash("sha256").update(identity).digest("hex").slice(0, 16));
}

/** Not in the cache folder or TMPDIR: a socket's path must fit in 104 bytes. */
function socketDir(): string {
  const { uid } = userInfo();
  const dir = `/tmp/recipe-ssh-${uid}`;
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const stats = lstatSync(dir);
  if (stats.uid !== uid || stats.mode & 0o077)
    throw new EnvironmentError(`${dir} must be a folder that only you can use`);
  return dir;
}
