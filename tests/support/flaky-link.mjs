import { once } from "node:events";
import { connect, createServer } from "node:net";

/** A relay on loopback to the test cluster's sshd, which can be cut. */
export async function flakyLink(port) {
  const sockets = new Set();
  const never = { total: Number.POSITIVE_INFINITY, action() {} };
  let awaited = never;
  const link = {
    port: 0,
    connections: 0,
    /** Bytes that the client has sent. */
    sent: 0,
    /** Bytes that the server has sent. */
    received: 0,
    /** `action` is called once, when `received` has grown by `bytes` from now. */
    afterReceiving(bytes, action) {
      awaited = { total: link.received + bytes, action };
    },
    /** While true, new connections are dropped. */
    down: false,
    /** While true, nothing gets through and nothing is closed. */
    silent: false,
    /** The link is cut once, when `sent` passes this. */
    cutAfter: Number.POSITIVE_INFINITY,
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    close() {
      link.cut();
      server.close();
    },
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (link.down) return client.destroy();
    link.connections++;
    const upstream = connect({ port, host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from.on("error", () => {}).on("close", () => sockets.delete(from) && to.end());
      from.on("data", (chunk) => {
        if (from === client) link.sent += chunk.length;
        else link.received += chunk.length;
        if (link.received > awaited.total) {
          awaited.action();
          awaited = never;
        }
        if (link.sent > link.cutAfter) {
          link.cutAfter = Number.POSITIVE_INFINITY;
          link.cut();
        } else if (!link.silent) to.write(chunk);
      });
    }
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  link.port = server.address().port;
  return link;
}
