import { spawn, spawnSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, lstatSync, rmSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Dialog } from "../../../src/base/dialog.ts";
import { codeOf, EnvironmentError } from "../../../src/base/errors.ts";
import { makeFolder } from "../../../src/base/make-folder.ts";
import type { HostConfig } from "./config.ts";
import { LoginOutput } from "./login-output.ts";
import { CONNECT_SECONDS, KEEP_ALIVE_SECONDS, LinkError, spawnChannel, type Transport } from "./transport.ts";

/** How long the connection of `recipe login` stays open while it is not used. */
export const LOGIN_HOURS = 24;

/** Ends a command's own connection if the command is killed before it can. */
const IDLE_LIMIT = "10m";

/** Runs the system's `ssh`. All commands share one master connection: the user's own, if the config has one. */
export async function openOpenSsh(host: HostConfig, dialog: Dialog): Promise<Transport> {
  const configured = host.get("controlpath");
  if (configured && (await control(configured, "check"))) return through(host, configured);
  if (configured && !host.isOff("controlmaster") && !host.isOff("controlpersist")) {
    await startMaster(host, configured, host.get("controlpersist") ?? "yes", dialog);
    return through(host, configured);
  }
  const socket = join(socketDir(), randomBytes(8).toString("hex"));
  await startMaster(host, socket, IDLE_LIMIT, dialog);
  const closeNow = (): void => void spawnSync("ssh", controlArguments(socket, "exit"), { timeout: 2000 });
  process.once("exit", closeNow);
  return {
    ...through(host, socket),
    async close() {
      process.off("exit", closeNow);
      await control(socket, "exit");
    },
  };
}

/** Opens a connection that outlives this process. False if there already was one. */
export async function logIn(host: HostConfig, dialog: Dialog): Promise<boolean> {
  if (await loginTransport(host)) return false;
  await startMaster(host, loginSocket(host), `${LOGIN_HOURS}h`, dialog);
  return true;
}

/** False if there was no connection to close. */
export function logOut(host: HostConfig): Promise<boolean> {
  return control(loginSocket(host), "exit");
}

/** The connection that `logIn` opened, if it is still there. */
export async function loginTransport(host: HostConfig): Promise<Transport | undefined> {
  const socket = loginSocket(host);
  return (await control(socket, "check")) ? through(host, socket) : undefined;
}

/** Turns off the settings of an SSH config that would get in the way of a script. */
const PLAIN = [
  "RemoteCommand=none",
  "RequestTTY=no",
  "ForwardX11=no",
  "ClearAllForwardings=yes",
  "PermitLocalCommand=no",
];
/** More such settings. They are passed only if ssh knows them, since an older ssh would refuse them. */
const PLAIN_IF_KNOWN = { sessiontype: "default", stdinnull: "no", forkafterauthentication: "no" };
/** If the master connection is gone, ssh would silently log in again. The proxy command makes it fail instead. */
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
  const known = Object.entries(PLAIN_IF_KNOWN).filter(([option]) => host.has(option));
  // A quieter ssh would not say that the server has refused a session.
  const options = [...ONLY_THROUGH_MASTER, "LogLevel=ERROR", ...known.map((entry) => entry.join("="))];
  const args = sshArguments(host, socket, [], options);
  return { exec: async (command) => spawnChannel("ssh", [...args, command]), close: async () => {} };
}

/** The socket says which host is meant, so no config has to be read. */
function controlArguments(socket: string, command: "check" | "exit"): string[] {
  return ["-F", "/dev/null", "-S", socket.replaceAll("%", "%%"), "-O", command, "unused"];
}

async function control(socket: string, command: "check" | "exit"): Promise<boolean> {
  return existsSync(socket) && (await spawnChannel("ssh", controlArguments(socket, command)).exitCode) === 0;
}

async function startMaster(host: HostConfig, socket: string, persist: string, dialog: Dialog): Promise<void> {
  const canAsk = dialog.ask !== undefined || hasAskpass();
  const options = [
    `ControlPersist=${persist}`,
    `ServerAliveInterval=${Number(host.get("serveraliveinterval")) || KEEP_ALIVE_SECONDS}`,
    // Through a proxy, the time-out would include the time that a person takes to log in to the jump host.
    ...(host.proxy || host.get("connecttimeout") ? [] : [`ConnectTimeout=${CONNECT_SECONDS}`]),
    // With checking off, ssh would go on after a changed key.
    ...(host.isOff("stricthostkeychecking") ? ["StrictHostKeyChecking=accept-new"] : []),
    // With nobody to ask, ssh sends empty answers. BatchMode would also rule out push messages and device codes.
    ...(canAsk ? [] : ["PasswordAuthentication=no", "NumberOfPasswordPrompts=1"]),
  ];
  if (lstatSync(socket, { throwIfNoEntry: false })?.isSocket()) rmSync(socket);
  // ssh writes its questions straight to the terminal.
  if (dialog.ask) dialog.progress(undefined);
  const isQuiet = !host.proxy && /^(SILENT|QUIET|FATAL|ERROR)$/.test(host.get("loglevel") ?? "");
  const output = new LoginOutput(dialog, isQuiet);
  // Without -v, a master that persists discards what its jump hosts say.
  const loggedIn = await logInWith(sshArguments(host, socket, ["-v", "-M", "-N", "-f"], options), output, dialog);
  if (loggedIn && !output.sawChangedKey) return output.show();

  const reason = output.reason();
  if (output.sawChangedKey) {
    await control(socket, "exit");
    throw new EnvironmentError(`a host key on the way to ${host.alias} has changed or is revoked:\n${reason}`);
  }
  if (!/Permission denied|Host key verification failed|authentication failures/.test(reason)) {
    throw new LinkError(reason || "ssh failed, and gave no reason");
  }
  const hint = canAsk ? "" : '\nIf ssh has to ask you something, run "recipe login" on a terminal first.';
  throw new EnvironmentError(`could not log in to ${host.alias}:\n${reason}${hint}`);
}

/** Whether ssh has a program with which to ask its questions when it has no terminal. */
function hasAskpass(): boolean {
  const { SSH_ASKPASS, SSH_ASKPASS_REQUIRE, DISPLAY } = process.env;
  return SSH_ASKPASS_REQUIRE === "force" || (SSH_ASKPASS_REQUIRE !== "never" && Boolean(SSH_ASKPASS && DISPLAY));
}

async function logInWith(args: readonly string[], output: LoginOutput, dialog: Dialog): Promise<boolean> {
  // ssh asks its questions on the controlling terminal, which a detached process lacks.
  const child = spawn("ssh", args, { stdio: ["ignore", "ignore", "pipe"], detached: !dialog.ask });
  const finished = new Promise((resolve) => child.stderr.on("close", resolve));
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    output.add(text);
    // Our options do not reach a jump host's ssh, which goes on after a changed key if its checking is off.
    // The warning is complete once the key exchange ends.
    if (output.sawChangedKey && text.includes("SSH2_MSG_NEWKEYS")) child.kill();
  });
  const [code] = await once(child, "exit").catch((error) => {
    throw codeOf(error) === "ENOENT" ? new EnvironmentError("this needs OpenSSH's ssh, which is not on PATH") : error;
  });
  // The master, and a proxy command, keep the pipe open for as long as they live.
  await Promise.race([finished, code === 0 ? nextTurn() : sleep(500, undefined, { ref: false })]);
  child.stderr.destroy();
  return code === 0;
}

function loginSocket({ user, hostname, port, knownHostsFiles, proxy }: HostConfig): string {
  const identity = `${user}@${hostname}:${port} ${knownHostsFiles}${proxy ? ` through ${proxy}` : ""}`;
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
