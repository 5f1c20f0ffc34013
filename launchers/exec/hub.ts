import type { Server } from "node:net";
import { Link } from "../process/link.ts";
import type { ExecJob } from "./job.ts";
import type { ExecLink, Introduction } from "./messages.ts";

/** Runs in node 0's launcher. It gives each node its place, and tells all of them how an attempt ended. */
export class Hub {
  readonly #links = new Set<ExecLink>();
  /** In order of arrival. */
  readonly #members = new Map<ExecLink, Introduction>();
  readonly #ready = new Set<ExecLink>();
  #begun = false;
  /** The nodes whose workers are yet to succeed. Empty once the attempt's outcome is known. */
  #working = new Set<ExecLink>();

  constructor(
    private readonly server: Server,
    private readonly job: ExecJob,
    private readonly masterPort: number,
  ) {
    server.on("connection", (socket) => this.#serve(new Link(socket)));
  }

  close(): void {
    this.server.close();
    for (const link of this.#links) link.close();
  }

  async #serve(link: ExecLink): Promise<void> {
    this.#links.add(link);
    for (let message = await link.receive(); message; message = await link.receive()) {
      if (message.type === "ready") {
        const reason = this.#members.has(link) ? undefined : this.#objection(message);
        if (reason) link.send({ type: "refused", reason });
        else this.#admit(link, message);
      } else if (message.type === "ended" && this.#working.delete(link)) {
        if (message.outcome.code !== 0) this.#working.clear();
        if (this.#working.size > 0) continue;
        for (const member of this.#members.keys()) member.send({ type: "outcome", outcome: message.outcome });
      }
    }
    link.close();
    for (const links of [this.#links, this.#ready]) links.delete(link);
    // Before the job has begun, another launcher may still take this one's place.
    if (this.#members.delete(link) && this.#begun) this.close();
  }

  #objection({ id, nodes, nodeRank }: Introduction): string | undefined {
    const { job } = this;
    if (id !== job.id) return `the job there has --rdzv-id ${job.id}, and this one ${id}`;
    if (nodes !== job.nodes) return `the job there has --nnodes ${job.nodes}, and this one ${nodes}`;
    const taken = [...this.#members.values()].map((member) => member.nodeRank);
    if (nodeRank !== undefined && taken.includes(nodeRank)) return `another node has --node-rank ${nodeRank} too`;
    if (nodeRank === undefined && job.meeting?.nodeRank !== undefined) return "the job there has --rdzv-backend static";
    // Node 0's place is kept for this process.
    const others = taken.filter((rank) => rank !== 0).length;
    return nodeRank !== 0 && others >= job.nodes - 1 ? `the job there has all its ${job.nodes} nodes` : undefined;
  }

  #admit(link: ExecLink, introduction: Introduction): void {
    this.#members.set(link, introduction);
    this.#ready.add(link);
    if (this.#ready.size === this.job.nodes) this.#start();
    else if (!this.#begun)
      for (const member of this.#ready) member.send({ type: "waiting", present: this.#ready.size });
  }

  #start(): void {
    // Under the static backend, rank 0's store needs this port now. The open connections stay.
    this.server.close();
    this.#begun = true;
    this.#ready.clear();
    this.#working = new Set(this.#members.keys());
    const { nodes, masterAddress } = this.job;
    const members = [...this.#members].sort(([, a], [, b]) => (a.nodeRank ?? nodes) - (b.nodeRank ?? nodes));
    const worldSize = members.reduce((sum, [, { ranksPerNode }]) => sum + ranksPerNode, 0);
    let firstRank = 0;
    for (const [nodeRank, [link, { ranksPerNode }]] of members.entries()) {
      const place = { nodeRank, firstRank, worldSize, masterAddress, masterPort: this.masterPort };
      link.send({ type: "start", place });
      firstRank += ranksPerNode;
    }
  }
}
