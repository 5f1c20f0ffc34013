import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { NotifyRule } from "../../../schemas/audience.ts";
import { codeOf } from "../../base/errors.ts";
import type { Site } from "../site.ts";

const ANSWER_SECONDS = 5;
const PAUSE_SECONDS = [1, 3];
const LONGEST_PAUSE_SECONDS = 5;
const COMMAND_SECONDS = 20;

type Place = Pick<Site, "dir" | "env">;

/** What a rule sends to, in words that give away no secret. */
export function targetOf({ webhook_env, command = [] }: NotifyRule): string {
  return webhook_env ?? command.join(" ");
}

/** Gives the reason if the payload has not arrived. */
export function deliver(
  { webhook_env, command = [] }: NotifyRule,
  payload: string,
  place: Place,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const delivery = webhook_env
    ? toWebhook(webhook_env, payload, place, signal)
    : toCommand(command, payload, place, signal);
  // Node's own messages may repeat the URL.
  return delivery.catch((error) => (signal?.aborted ? "there was no time left" : `it failed with ${codeOf(error)}`));
}

interface Refusal {
  reason: string;
  /** Unset where another try would not help, or might post the message a second time. */
  retryAfter?: number;
}

async function toWebhook(
  variable: string,
  payload: string,
  { env }: Place,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const url = env[variable]?.trim();
  if (!url) return `${variable} is not set`;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) return `${variable} does not hold an http or https URL`;
  for (let tries = 0; ; tries++) {
    const refusal = await post(url, payload, signal);
    const pause = PAUSE_SECONDS[tries];
    if (refusal?.retryAfter === undefined) return refusal?.reason;
    if (pause === undefined) return `${refusal.reason}, in the last of ${tries + 1} tries`;
    await sleep(Math.min(Math.max(pause, refusal.retryAfter), LONGEST_PAUSE_SECONDS) * 1000, undefined, { signal });
  }
}

/** `fetch` cannot say whether a request that failed had been sent, and would add much to a supervisor's memory. */
async function post(url: string, payload: string, signal?: AbortSignal): Promise<Refusal | undefined> {
  const client = await (url.startsWith("https:") ? import("node:https") : import("node:http"));
  const headers = { "content-type": "application/json", "user-agent": "recipe-run" };
  const request = client.request(url, { method: "POST", headers, agent: false, signal });
  let [wasSent, isLate] = [false, false];
  const timer = setTimeout(() => {
    isLate = true;
    request.destroy();
  }, ANSWER_SECONDS * 1000);
  request
    .on("error", () => {})
    .end(payload, () => {
      wasSent = !isLate;
    });
  try {
    const [{ statusCode, headers: answer }] = await once(request, "response");
    if (statusCode >= 200 && statusCode < 300) return undefined;
    const mayPass = statusCode === 429 || statusCode >= 500;
    const retryAfter = mayPass ? Number(answer["retry-after"]) || 0 : undefined;
    return { reason: `the server answered with HTTP ${statusCode}`, retryAfter };
  } catch (error) {
    signal?.throwIfAborted();
    if (wasSent) return { reason: `the server took it and gave no answer${isLate ? ` in ${ANSWER_SECONDS} s` : ""}` };
    return { reason: `the server could not be reached (${isLate ? "ETIMEDOUT" : codeOf(error)})`, retryAfter: 0 };
  } finally {
    clearTimeout(timer);
    request.destroy();
  }
}

/** It runs once, since nobody knows what a failed command has done already. What it prints goes to the log. */
async function toCommand(
  [program = "", ...words]: readonly string[],
  payload: string,
  { dir, env }: Place,
  signal?: AbortSignal,
): Promise<string | undefined> {
  signal?.throwIfAborted();
  const child = spawn(program, words, { cwd: dir, env, stdio: ["pipe", 2, 2], detached: true });
  child.stdin?.on("error", () => {}).end(`${payload}\n`);
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    process.kill(-(child.pid as number), "SIGKILL");
  }, COMMAND_SECONDS * 1000);
  try {
    const [code, killedBy] = await once(child, "exit", { signal });
    if (isLate) return `it had not ended after ${COMMAND_SECONDS} s, and was killed`;
    return code === 0 ? undefined : killedBy ? `it was killed by ${killedBy}` : `it exited with code ${code}`;
  } catch (error) {
    if (signal?.aborted) throw error;
    return codeOf(error) === "EACCES" ? "it is not executable: run chmod +x on it" : `it was not found from ${dir}`;
  } finally {
    clearTimeout(timer);
    child.unref();
  }
}
