import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, lstatSync, rmSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Dialog } from "../../../src/base/dialog.ts";
import { codeOf, EnvironmentError } from "../../../src/base/errors.ts";
import { makeFolder } from "../../../src/base/make-folder.ts";
import { shellQuote } from "../../../src/base/shell.ts";
import { type HostConfig, type Route, targetOf } from "./config.ts";
import { CONNECT_SECONDS, KEEP_ALIVE_SECONDS, LinkError, spawnChannel, type Transport } from "./transport.ts";

/** How long the connection of `recipe login` stays open while it is not used. */
export const LOGIN_HOURS = 24;

/** Runs the system's `ssh`. All commands share one master connection: the user's own, if the config has one. */
export async function openOpenSsh(route: Route, dialog: Dialog): Promise<Transport> {
  const host = targetOf(route);
  // The time-out ends the master if this process is killed before it can.
  const socket = await masterFor(route, "2m", dialog);
  const close = async () => void (socket === host.get("controlpath") || (await control(host, socket, "exit")));
  return { ...through(host, socket), close };
}

/** Opens a connection that outlives this process. False if there already was one. */
export async function logIn(route: Route, dialog: Dialog): Promise<boolean> {
  if (await loginTransport(route)) return false;
  await startMaster(route, loginSocket(route), `${LOGIN_HOURS}h`, dialog);
  return true;
}

/** False if there was no connection to close. */
export function logOut(route: Route): Promise<boolean> {
  return control(targetOf(route), loginSocket(route), "exit");
}

/** The connection that `logIn` opened, if it is still there. */
export async function loginTransport(route: Route): Promise<Transport | undefined> {
  const [host, socket] = [targetOf(route), loginSocket(route)];
  return (await control(host, socket, "check")) ? through(host, socket) : undefined;
}

/** What a config may ask for that would get in the way of a script. */
const PLAIN = ["RemoteCommand=none", "RequestTTY=no", "ForwardX11=no"];
/** Without its master, ssh would log in afresh behind our back. The proxy command makes it fail instead. */
const ONLY_THROUGH_MASTER = ["ControlMaster=no", "ProxyCommand=false"];

function sshArguments(
  host: HostConfig,
  socket: string,
  flags: readonly string[],
  options: readonly string[],
): string[] {
  const settings = [...options, ...PLAIN].flatMap((option) => ["-o", option]);
  return ["-S", socket.replaceAll("%", "%%"), ...flags, ...settings, ...host.sshArguments];
}

function through(host: HostConfig, socket: string): Transport {
  const args = sshArguments(host, socket, [], [...ONLY_THROUGH_MASTER, "ClearAllForwardings=yes"]);
  return { exec: async (command) => spawnChannel("ssh", [...args, command]), close: async () => {} };
}

async function control(host: HostConfig, socket: string, command: "check" | "exit"): Promise<boolean> {
  if (!existsSync(socket)) return false;
  return (await spawnChannel("ssh", sshArguments(host, socket, ["-O", command], [])).exitCode) === 0;
}

/** The socket of a master connection to the route's last host. */
async function masterFor(route: Route, persist: string, dialog: Dialog): Promise<string> {
  const host = targetOf(route);
  const configured = host.get("controlpath");
  if (configured && (await control(host, configured, "check"))) return configured;
  const isShared = configured && !host.isOff("controlmaster") && !host.isOff("controlpersist");
  const socket = isShared ? configured : join(socketDir(), randomBytes(8).toString("hex"));
  await startMaster(route, socket, isShared ? (host.get("controlpersist") ?? "yes") : persist, dialog);
  return socket;
}

async function startMaster(route: Route, socket: string, persist: string, dialog: Dialog): Promise<void> {
  const host = targetOf(route);
  const options = [
    `ControlPersist=${persist}`,
    `ConnectTimeout=${host.get("connecttimeout") ?? CONNECT_SECONDS}`,
    `ServerAliveInterval=${Number(host.get("serveraliveinterval")) || KEEP_ALIVE_SECONDS}`,
    "ClearAllForwardings=yes",
    // With checking off, ssh would go on after a changed key.
    ...(host.isOff("stricthostkeychecking") ? ["StrictHostKeyChecking=accept-new"] : []),
    ...(dialog.ask || process.env.SSH_ASKPASS_REQUIRE === "force" ? [] : ["BatchMode=yes"]),
    ...(route.length > 1 ? [await jumpOption(route, dialog)] : []),
  ];
  if (lstatSync(socket, { throwIfNoEntry: false })?.isSocket()) rmSync(socket);
  dialog.progress(undefined);
  const said = await logInWith(sshArguments(host, socket, ["-M", "-N", "-f"], options), dialog);
  if (said === undefined) return;
  if (!/Permission denied|Host key verification failed|authentication failures/.test(said)) throw new LinkError(said);
  const hint = dialog.ask ? "" : '\nIf ssh has to ask you something, run "recipe login" on a terminal first.';
  throw new EnvironmentError(`could not log in to ${host.alias}:\n${said}${hint}`);
}

/** A jump host gets a master of its own, because ProxyJump would neither give it our options nor show its errors. */
async function jumpOption(route: Route, dialog: Dialog): Promise<string> {
  const { hostname, port } = targetOf(route);
  const before = route.slice(0, -1) as Route;
  const socket = await masterFor(before, "5s", dialog);
  const args = sshArguments(targetOf(before), socket, ["-W", `[${hostname}]:${port}`], ONLY_THROUGH_MASTER);
  return `ProxyCommand=ssh ${args.map(shellQuote).join(" ").replaceAll("%", "%%")}`;
}

/** What ssh said, if it failed. */
async function logInWith(args: readonly string[], dialog: Dialog): Promise<string | undefined> {
  // ssh asks its questions on the controlling terminal, which a detached process lacks.
  const child = spawn("ssh", args, { stdio: ["ignore", "ignore", "pipe"], detached: !dialog.ask });
  const said: Buffer[] = [];
  const finished = new Promise((resolve) => child.stderr.on("data", (chunk) => said.push(chunk)).on("close", resolve));
  const [code] = await once(child, "exit").catch((error) => {
    throw codeOf(error) === "ENOENT" ? new EnvironmentError("this needs OpenSSH's ssh, which is not on PATH") : error;
  });
  // A proxy command may keep the pipe open for as long as it lives.
  if (code !== 0) await Promise.race([finished, sleep(1000, undefined, { ref: false })]);
  child.stderr.destroy();
  return code === 0 ? undefined : Buffer.concat(said).toString().trim();
}

function loginSocket(route: Route): string {
  const identity = route.map((host) => `${host.user}@${host.hostname}:${host.port} ${host.knownHostsFiles}`).join();
  return join(socketDir(), createHash("sha256").update(identity).digest("hex").slice(0, 16));
}

/** Not in the cache folder or TMPDIR: a socket's path must fit in 104 bytes. */
function socketDir(): string {
  const { uid } = userInfo();
  const dir = `/tmp/recipe-ssh-${uid}`;
  makeFolder(dir, 0o700);
  const stats = lstatSync(dir);
  if (stats.uid === uid && !(stats.mode & 0o077)) return dir;
  throw new EnvironmentError(`${dir} must be a folder that only you can use`);
}
