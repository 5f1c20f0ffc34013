import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** A webhook on the loopback. `answer` gives the status for the nth request, or "hang" or "drop". */
export async function webhook({ onTestFinished }, answer = (_count) => 200) {
  const received = [];
  const server = createServer(async (request, response) => {
    received.push(JSON.parse(await text(request)));
    const status = answer(received.length);
    if (status === "drop") request.socket.destroy();
    else if (status !== "hang") response.writeHead(status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => void server.close().closeAllConnections();
  onTestFinished(close);
  const url = `http://127.0.0.1:${server.address().port}/services/T0/very-secret-token`;
  return { url, received, close, env: { HOOK: url }, events: () => received.map(({ event }) => event) };
}

export const EVERY_EVENT = "[started, requeued, stalled, succeeded, stopped, failed, cancelled, pruned]";
export const notifying = (on = EVERY_EVENT) => ({ "recipe.yaml": `notify:\n  - { on: ${on}, webhook_env: HOOK }\n` });
