import { spawn } from "node:child_process";
import { homedir } from "node:os";
import type { Readable, Writable } from "node:stream";
import { EnvironmentError } from "../../../src/base/errors.ts";

export const CONNECT_SECONDS = 20;
export const KEEP_ALIVE_SECONDS = 10;

/** A command that has been started. */
export interface Channel {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Undefined if the link dropped, or a signal ended the command. */
  exitCode: Promise<number | undefined>;
}

/** One authenticated link to a machine. */
export interface Transport {
  /** Hands a command line to the user's shell, in the home folder. */
  exec(command: string): Promise<Channel>;
  close(): Promise<void>;
}

/** A way to a machine other than SSH. Connections whose routes have the same key share a link. */
export interface Route {
  key: string;
  open(): Promise<Transport>;
}

/** The network failed, so trying again may help. A refused login or host key is never one of these. */
export class LinkError extends EnvironmentError {}

/** The link works, but the server allows no further session on it now. The command has not started. */
export class SessionRefused extends EnvironmentError {}

/** This machine, for use on a login node. */
export const localTransport: Transport = {
  exec: async (command) => spawnChannel("/bin/sh", ["-c", command], homedir()),
  close: async () => {},
};

export function spawnChannel(program: string, args: readonly string[], cwd?: string): Channel {
  // Detached, so that Ctrl-C on the terminal cannot cut a command in half.
  const child = spawn(program, args, { cwd, detached: true });
  const exitCode = new Promise<number | undefined>((resolve) => {
    child.on("close", (code) => resolve(code ?? undefined)).on("error", () => resolve(127));
  });
  return { stdin: child.stdin, stdout: child.stdout, stderr: child.stderr, exitCode };
}
