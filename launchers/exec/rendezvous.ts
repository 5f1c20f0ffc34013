import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, createServer, type Server } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, EnvironmentError, messageOf, UsageError } from "../../src/base/errors.ts";
import { Link } from "../process/link.ts";
import { reservePort } from "../process/port.ts";
import { Hub } from "./hub.ts";
import type { AttemptResult, ExecJob, Group, Meeting, NodeAssignment, Terminal } from "./job.ts";
import type { ExecLink } from "./messages.ts";

const RETRY_MILLISECONDS = 100;
const NOTICE_MILLISECONDS = 10_000;

/** The group of a job with several nodes. Node 0's launcher listens at the meeting place, and all connect to it. */
export function meet(job: ExecJob, meeting: Meeting, terminal: Terminal): Group {
  return new Rendezvous(job, meeting, terminal);
}

class Rendezvous implements Group {
  readonly #where: string;
  #link: ExecLink | undefined;
  #hub: Hub | undefined;
  #releasePort: (() => void) | undefined;
  #begun = false;
  #left = false;
  #progress = "no launcher of this job answers there";

  constructor(
    private readonly job: ExecJob,
    private readonly meeting: Meeting,
    private readonly terminal: Terminal,
  ) {
    this.#where = `${meeting.host.includes(":") ? `[${meeting.host}]` : meeting.host}:${meeting.port}`;
  }

  async begin(): Promise<NodeAssignment | undefined> {
    if (this.#begun) return this.#awaitStart();
    const { host, port, timeoutSeconds } = this.meeting;
    const notice = () => this.terminal.notice(`Waiting for the other nodes at ${this.#where}: ${this.#progress}.`);
    const timers = [setTimeout(notice, NOTICE_MILLISECONDS), setTimeout(() => this.leave(), timeoutSeconds * 1000)];
    try {
      for (; !this.#left; await sleep(RETRY_MILLISECONDS)) {
        if (!this.#hub) await this.#tryToHost();
        if (this.#left) break;
        this.#link = new Link(connect(port, host));
        const place = await this.#awaitStart();
        this.#begun = place !== undefined;
        if (place) return place;
        this.#link.close();
      }
    } finally {
      for (const timer of timers) clearTimeout(timer);
    }
    this.leave();
    throw new EnvironmentError(
      `The nodes did not meet at ${this.#where} within ${timeoutSeconds} s: ${this.#progress}. ` +
        "Start `recipe exec` on every node with the same flags, or wait longer with --rdzv-conf join_timeout=SECONDS.",
    );
  }

  async outcome(own: Promise<AttemptResult>): Promise<AttemptResult> {
    void own.then((outcome) => this.#link?.send({ type: "ended", outcome }));
    const message = await this.#link?.receive();
    if (message?.type === "outcome") return message.outcome;
    throw new EnvironmentError(
      "Another node's launcher was stopped, or the link to it broke, so the job has ended. Start `recipe exec` again on every node.",
    );
  }

  leave(): void {
    this.#left = true;
    this.#link?.close();
    this.#hub?.close();
    this.#releasePort?.();
  }

  async #awaitStart(): Promise<NodeAssignment | undefined> {
    const { id, nodes, ranksPerNode } = this.job;
    this.#link?.send({ type: "ready", id, nodes, ranksPerNode, nodeRank: this.#hub ? 0 : this.meeting.nodeRank });
    for (;;) {
      const message = await this.#link?.receive();
      if (message?.type === "refused") throw new UsageError(`Cannot join ${this.#where}: ${message.reason}.`);
      if (message?.type !== "waiting") return message?.type === "start" ? message.place : undefined;
      this.#progress = `${message.present} of ${nodes} have come`;
    }
  }

  /** Under c10d, of the launchers on the endpoint's machine, the one that wins the port is node 0. */
  async #tryToHost(): Promise<void> {
    const { host, port, nodeRank, isHost } = this.meeting;
    if (!(nodeRank === undefined ? (isHost ?? (await isThisMachine(host))) : nodeRank === 0)) return;
    const reserved = this.job.masterPort === undefined ? await reservePort() : undefined;
    const server: Server = createServer();
    const hub = new Hub(server, this.job, reserved?.port ?? port);
    try {
      // A machine's own name often resolves to a loopback address that the others cannot reach.
      await once(server.listen(port, isLoopback(host) ? host : undefined), "listening");
      [this.#hub, this.#releasePort] = [hub, reserved?.release];
    } catch (error) {
      reserved?.release();
      if (nodeRank === undefined && codeOf(error) === "EADDRINUSE") return;
      throw new EnvironmentError(`Node 0 cannot listen at ${this.#where} (${messageOf(error)}). Choose another port.`);
    }
  }
}

const isLoopback = (host: string): boolean => /^(localhost|::1|127(\.\d+){3})$/.test(host);

async function isThisMachine(host: string): Promise<boolean> {
  if (isLoopback(host) || host === hostname()) return true;
  const own = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  const named = await lookup(host, { all: true }).catch(() => []);
  return named.some(({ address }) => isLoopback(address) || own.some((mine) => mine.address === address));
}
