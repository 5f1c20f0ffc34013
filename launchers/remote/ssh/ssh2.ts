import type { Duplex } from "node:stream";
import ssh2, { type Client, type NextAuthHandler, type ServerHostKeyAlgorithm } from "ssh2";
import type { Dialog } from "../../../src/base/dialog.ts";
import { EnvironmentError } from "../../../src/base/errors.ts";
import { Authentication } from "./authentication.ts";
import type { HostConfig, Route } from "./config.ts";
import { knownKeys, verifyHostKey } from "./known-hosts.ts";
import {
  type Channel,
  CONNECT_SECONDS,
  KEEP_ALIVE_SECONDS,
  LinkError,
  SessionRefused,
  type Transport,
} from "./transport.ts";

/** Logs in to each host of the route through the one before it. */
export async function openSsh2(route: Route, dialog: Dialog): Promise<Transport> {
  const clients: Client[] = [];
  const close = async (): Promise<void> => {
    for (const client of clients.toReversed()) client.end().destroy();
  };
  try {
    for (const host of route) {
      const previous = clients.at(-1);
      const client = new ssh2.Client();
      clients.push(client);
      // The channels of a tunnelled connection do not notice by themselves that the tunnel has gone.
      previous?.on("close", () => client.destroy());
      await logIn(client, host, previous && (await tunnel(previous, host)), dialog);
    }
  } catch (error) {
    await close();
    throw error;
  }
  return { exec: (command) => exec(clients.at(-1) as Client, command), close };
}

const HOST_KEY_ALGORITHMS: ServerHostKeyAlgorithm[] = [
  "ssh-ed25519",
  "ecdsa-sha2-nistp256",
  "ecdsa-sha2-nistp384",
  "ecdsa-sha2-nistp521",
  "rsa-sha2-512",
  "rsa-sha2-256",
  "ssh-rsa",
];

function logIn(client: Client, host: HostConfig, sock: Duplex | undefined, dialog: Dialog): Promise<void> {
  const authentication = new Authentication(host, dialog);
  // A server has keys of several types. Asking for one that is not on file would look like a changed key.
  const onFile = new Set(knownKeys(host).map((known) => known.type));
  const rank = (algorithm: string): number => Number(!onFile.has(algorithm.replace(/^rsa-.*/, "ssh-rsa")));
  const address = `${host.hostname}:${host.port}`;

  return new Promise((resolve, reject) => {
    // Not ssh2's readyTimeout, which keeps running while a person types.
    const seconds = Number(host.get("connecttimeout") ?? CONNECT_SECONDS);
    const timer = setTimeout(() => reject(new LinkError(`${address} did not answer in ${seconds} s`)), seconds * 1000);
    timer.unref();
    client.on("ready", resolve).on("close", () => reject(new LinkError(`${address} closed the connection`)));
    client.on("banner", (text) => dialog.notice(text.trimEnd()));
    client.on("error", (error) => {
      if (error.level === "agent") authentication.obstacles.add(`ssh-agent: ${error.message}`);
      else if (/authentication/i.test(`${error.level} ${error.message}`)) {
        const reasons = authentication.obstacles.size > 0 ? [...authentication.obstacles] : [error.message];
        reject(new EnvironmentError(`could not log in to ${address} as ${host.user}: ${reasons.join("; ")}`));
      } else reject(new LinkError(`${address}: ${error.message}`));
    });
    client.connect({
      host: host.hostname,
      port: host.port,
      username: host.user,
      sock,
      readyTimeout: 0,
      keepaliveInterval: (Number(host.get("serveraliveinterval")) || KEEP_ALIVE_SECONDS) * 1000,
      keepaliveCountMax: Number(host.get("serveralivecountmax") ?? 3),
      algorithms: { serverHostKey: HOST_KEY_ALGORITHMS.toSorted((a, b) => rank(a) - rank(b)) },
      // Neither function may return a promise: ssh2 would take it for its answer.
      hostVerifier(key: Buffer, verify: (valid: boolean) => void): void {
        clearTimeout(timer);
        verifyHostKey(host, key, dialog).then(() => verify(true), reject);
      },
      authHandler(accepted, _partial, next: NextAuthHandler): void {
        authentication.next(accepted).then(next as (method: unknown) => void, reject);
      },
    });
    client.setNoDelay(true);
  });
}

function tunnel(through: Client, host: HostConfig): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    through.forwardOut("127.0.0.1", 0, host.hostname, host.port, (error, stream) => {
      if (error) reject(new LinkError(`the jump host does not forward to ${host.hostname}: ${error.message}`));
      else resolve(stream);
    });
  });
}

function exec(client: Client, command: string): Promise<Channel> {
  return new Promise<Channel>((resolve, reject) => {
    client.exec(command, (error, stream) => {
      if (error) return reject(error);
      const exitCode = new Promise<number | undefined>((exited) => {
        stream.on("exit", (code: number | null) => exited(code ?? undefined)).on("close", () => exited(undefined));
      });
      resolve({ stdin: stream, stdout: stream, stderr: stream.stderr, exitCode });
    });
  }).catch((error: Error) => {
    throw /Channel open failure/.test(error.message) ? new SessionRefused(error.message) : new LinkError(error.message);
  });
}
