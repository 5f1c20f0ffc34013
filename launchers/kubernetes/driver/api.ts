import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { text } from "node:stream/consumers";

const ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const REQUEST_MILLISECONDS = 60_000;

/** What the driver does, and so what its service account must be allowed. */
export const DRIVER_RULES = [
  { apiGroups: ["batch"], resources: ["jobs"], verbs: ["list", "patch", "delete"] },
  { apiGroups: [""], resources: ["pods"], verbs: ["list"] },
];

export const ownNamespace = (): string => readFileSync(`${ACCOUNT}/namespace`, "utf8").trim();

/** Calls the API from inside a pod, whose image need not have kubectl. An object that is gone is no error. */
export async function callApi<Answer>(method: string, path: string, body?: object): Promise<Answer> {
  const options = {
    ...{ method, path, host: process.env.KUBERNETES_SERVICE_HOST, port: process.env.KUBERNETES_SERVICE_PORT },
    ca: readFileSync(`${ACCOUNT}/ca.crt`),
    signal: AbortSignal.timeout(REQUEST_MILLISECONDS),
    headers: {
      // The token is read each time, since Kubernetes renews it.
      Authorization: `Bearer ${readFileSync(`${ACCOUNT}/token`, "utf8").trim()}`,
      "Content-Type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
    },
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) =>
    request(options, resolve).on("error", reject).end(JSON.stringify(body)),
  );
  const answer = await text(response);
  const { statusCode = 0 } = response;
  if (statusCode < 300 || statusCode === 404) return JSON.parse(answer);
  throw Object.assign(new Error(`the API answered ${statusCode}: ${answer}`), { statusCode });
}
