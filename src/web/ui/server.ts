import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { digest } from "../../base/digest.ts";
import { codeOf, messageOf, UsageError } from "../../base/errors.ts";
import { Address } from "./address.ts";
import type { LiveProject } from "./data/project.ts";
import { type Answer, answer } from "./routes.ts";

const LOOPBACK = "127.0.0.1";
/** Any port will do, since `ssh -L` may forward from another one. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cache-control": "no-store",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

/** Starts the server, and gives its address. The token is never a cookie, which browsers send to every port of a host. */
export async function serve(project: LiveProject, port: number): Promise<string> {
  const token = randomBytes(24).toString("hex");
  const server = createServer(async (request, response) => {
    const { status, type, body } = await answerIfAllowed(request, project, token).catch((error) =>
      plain(500, messageOf(error)),
    );
    const etag = `"${digest(body)}"`;
    const isUnchanged = request.headers["if-none-match"] === etag;
    response.writeHead(isUnchanged ? 304 : status, { ...HEADERS, etag, "content-type": `${type}; charset=utf-8` });
    response.end(isUnchanged ? undefined : body);
  });
  await once(server.listen(port, LOOPBACK), "listening").catch((error) => {
    const reason = codeOf(error) === "EADDRINUSE" ? "another program is using it" : messageOf(error);
    throw new UsageError(
      `Port ${port} cannot be used: ${reason}. Choose another with --port, or leave that out to get a free one.`,
    );
  });
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/?token=${token}`;
}

async function answerIfAllowed(request: IncomingMessage, project: LiveProject, token: string): Promise<Answer> {
  // A web site can point a name of its own at this machine, but it cannot make the browser hide that name.
  if (!LOOPBACK_HOST.test(request.headers.host ?? "")) {
    return plain(403, "This view answers only to the names 127.0.0.1 and localhost. From another machine, use ssh -L.");
  }
  const address = new Address(request.url ?? "/");
  if (!timingSafeEqual(Buffer.from(digest(address.get("token") ?? "")), Buffer.from(digest(token)))) {
    return plain(
      403,
      "The token is missing or wrong. Open the whole address that `recipe ui` printed when it started.",
    );
  }
  if (request.method !== "GET" && request.method !== "HEAD") return plain(405, "This view changes nothing.");
  const isReload = request.headers["sec-fetch-mode"] === "navigate" && request.headers["cache-control"] === "max-age=0";
  if (isReload) project.retryClusters();
  return answer(project, address);
}

const plain = (status: number, text: string): Answer => ({ status, type: "text/plain", body: `${text}\n` });
