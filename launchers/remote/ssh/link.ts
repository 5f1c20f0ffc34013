import { closeUnlessKept } from "../../../src/base/logins.ts";
import type { Transport } from "./transport.ts";

const links = new Map<string, Link>();

/** The login to one host, which all of this process's connections to that host share. */
export class Link {
  /** Whether a login has ever succeeded. */
  worked = false;
  #users = 0;
  #transport: Promise<Transport> | undefined;

  private constructor(private readonly key: string) {}

  /** Each call must be matched by one of `release`. */
  static acquire(key: string): Link {
    const link = links.get(key) ?? new Link(key);
    links.set(key, link);
    link.#users++;
    return link;
  }

  /** The open transport. `open` is called if there is none. */
  transport(open: () => Promise<Transport>): Promise<Transport> {
    this.#transport ??= open().then((transport) => {
      this.worked = true;
      return transport;
    });
    return this.#transport;
  }

  /** Closes a transport that has failed, unless another connection has replaced it already. */
  async drop(transport = this.#transport): Promise<void> {
    if (transport !== this.#transport) return;
    this.#transport = undefined;
    await (await transport?.catch(() => undefined))?.close();
  }

  release(): Promise<void> {
    this.#users--;
    return closeUnlessKept(this.#closeIfUnused);
  }

  readonly #closeIfUnused = async (): Promise<void> => {
    if (this.#users > 0) return;
    links.delete(this.key);
    await this.drop();
  };
}
