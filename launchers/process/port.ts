import { randomInt } from "node:crypto";
import { createServer, type Server } from "node:net";
import { EnvironmentError } from "../../src/base/errors.ts";

// Below the range that the kernel hands to outgoing connections, and below torchrun's default, 29500.
const FIRST = 20_000;
const PAIRS = 4500;

/**
 * A free port for the workers' rendezvous. They bind it only seconds later, so until `release` we
 * listen on its neighbour, which tells every other launch that the pair is taken.
 */
export async function reservePort(): Promise<{ port: number; release(): void }> {
  for (let tries = 0; tries < 200; tries++) {
    const port = FIRST + 2 * randomInt(PAIRS);
    const lock = await listen(port + 1);
    const probe = lock && (await listen(port));
    if (lock && probe) {
      await new Promise((resolve) => probe.close(resolve));
      // It must not keep the process alive, or a callback whose promise never settles would go unnoticed.
      lock.unref();
      return { port, release: () => lock.close() };
    }
    lock?.close();
  }
  throw new EnvironmentError(
    `No port from ${FIRST} to ${FIRST + 2 * PAIRS} on 127.0.0.1 could be opened. The workers need one to find each other. Check that the loopback interface is up, and that programs may listen on it.`,
  );
}

function listen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.once("error", () => resolve(undefined)).listen(port, "127.0.0.1", () => resolve(server));
  });
}
