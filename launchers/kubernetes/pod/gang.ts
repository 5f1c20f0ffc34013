import { once } from "node:events";
import { createServer } from "node:net";
import { Link } from "../../process/link.ts";
import type { Order, PodLink, Report } from "./messages.ts";
import { LEADER_PORT } from "./settings.ts";

export interface Member {
  index: number;
  link: PodLink;
  /** Why its script could not get ready, if it could not. */
  failure: string | undefined;
  isEvicted: boolean;
}

/** The first pod's connections to the other pods of its run. */
export class Gang {
  /** Called with each message from another pod, and with no report when that pod's connection closes. */
  listener: (member: Member, report: Report | undefined) => void = () => {};
  /** This pod's address as the others reach it. */
  address = "127.0.0.1";
  readonly #members = new Map<number, Member>();

  constructor(
    readonly size: number,
    private readonly token: string,
  ) {}

  /** The pods that could take part in a new attempt. */
  get members(): Member[] {
    return [...this.#members.values()].filter(({ isEvicted }) => !isEvicted);
  }

  get isWhole(): boolean {
    return this.members.length === this.size - 1;
  }

  async listen(): Promise<void> {
    if (this.size === 1) return;
    const server = createServer((socket) => void this.#serve(new Link(socket)));
    await once(server.listen(LEADER_PORT), "listening");
    server.unref();
  }

  tell(order: Order): void {
    for (const { link } of this.#members.values()) link.send(order);
  }

  /** Resolves once the message has been sent, so that this process may exit. */
  async dismiss(code: number): Promise<void> {
    this.tell({ type: "end", code });
    const links = [...this.#members.values()].map(({ link }) => link);
    const sent = links.map(({ socket }) => once(socket, "close", { signal: AbortSignal.timeout(2000) }));
    for (const link of links) link.close();
    await Promise.allSettled(sent);
  }

  async #serve(link: PodLink): Promise<void> {
    const hello = await link.receive();
    if (hello?.type !== "hello" || hello.token !== this.token) return link.close();
    const member = { index: hello.index, link, failure: hello.failure, isEvicted: false };
    // A pod whose node has died is replaced before its link is seen to be dead.
    this.#members.get(member.index)?.link.socket.destroy();
    this.#members.set(member.index, member);
    this.address = link.socket.localAddress?.replace(/^::ffff:/, "") ?? this.address;
    link.send({ type: "welcome" });
    for (let report: Report | undefined = hello; report; report = (await link.receive()) as Report | undefined) {
      member.isEvicted ||= report.type === "evicted";
      this.listener(member, report);
    }
    if (this.#members.get(member.index) === member) this.#members.delete(member.index);
    this.listener(member, undefined);
  }
}
