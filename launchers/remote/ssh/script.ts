import { randomUUID } from "node:crypto";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { EnvironmentError } from "../../../src/base/errors.ts";
import { LinkError, SessionRefused, type Transport } from "./transport.ts";

export interface ScriptOptions {
  /** The script's stdin. It is called again if the script has to be run again. */
  input?(): AsyncIterable<Buffer> | Iterable<Buffer>;
  /** Takes stdout as it comes, in place of `ScriptResult.stdout`. It too may be called again. */
  output?(chunks: AsyncIterable<Buffer>): Promise<void>;
}

export interface ScriptResult {
  code: number;
  stdout: Buffer;
  stderr: string;
}

/**
 * Runs a bash script. It travels on stdin, so that the login shell never parses it and no process list shows it.
 * Its output is framed by a marker, which drops what start-up files print and reveals a cut link.
 */
export async function runScript(transport: Transport, script: string, options: ScriptOptions): Promise<ScriptResult> {
  const marker = randomUUID();
  // The braces make a script that arrives in part a syntax error, so that none of it runs.
  const source = Buffer.from(`{ printf ${marker}; printf ${marker} >&2; (\n${script}\n); printf ${marker}%03d $?; }`);
  const channel = await transport.exec(`bash -c 'eval "$(head -c ${source.length})"'`);

  let inputFailure: unknown;
  async function* stdin(): AsyncGenerator<Buffer> {
    yield source;
    try {
      yield* options.input?.() ?? [];
    } catch (error) {
      inputFailure = error;
    }
  }
  // A script may end without reading its input. The frame says whether it ran.
  pipeline(stdin, channel.stdin).catch(() => {});

  const errors = text(channel.stderr).catch(() => "");
  let code = 0;
  async function* framed(): AsyncGenerator<Buffer> {
    const { began, trailer } = yield* unframe(channel.stdout, marker);
    if (inputFailure) throw inputFailure;
    if (trailer === undefined) {
      const exitCode = await channel.exitCode;
      if (!began && exitCode === SSH_FAILED && (await errors).includes("Session open refused by peer")) {
        throw new SessionRefused("the server refused a session");
      }
      if (began || exitCode === undefined || exitCode === SSH_FAILED) throw new LinkError("the link dropped");
      throw new EnvironmentError(`the login shell did not start bash (exit ${exitCode}): ${(await errors).trim()}`);
    }
    code = Number(trailer);
  }
  const stdout = options.output ? await options.output(framed()) : await buffer(framed());
  return { code, stdout: stdout ?? Buffer.alloc(0), stderr: (await errors).split(marker).at(-1)?.trim() ?? "" };
}

const SSH_FAILED = 255;
const TRAILER_LENGTH = 3;

/** Where the end of `bytes` could be the start of a marker. Holding back only that spares a download a copy of every byte. */
function startOfCutMarker(bytes: Buffer, marker: string): number {
  let tail = bytes.toString("latin1", Math.max(0, bytes.length - marker.length));
  while (!marker.startsWith(tail)) tail = tail.slice(1);
  return bytes.length - tail.length;
}

/** Yields what lies between the two markers, and returns what follows the second. */
async function* unframe(
  chunks: AsyncIterable<Buffer>,
  marker: string,
): AsyncGenerator<Buffer, { began: boolean; trailer?: string }> {
  let held: Buffer = Buffer.alloc(0);
  let began = false;
  for await (const chunk of chunks) {
    held = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    if (!began && held.includes(marker)) {
      held = held.subarray(held.indexOf(marker) + marker.length);
      began = true;
    }
    if (!began) continue;
    const end = held.indexOf(marker);
    const safe = end >= 0 ? end : startOfCutMarker(held, marker);
    if (safe > 0) yield held.subarray(0, safe);
    held = held.subarray(safe);
  }
  const complete = began && held.indexOf(marker) === 0 && held.length >= marker.length + TRAILER_LENGTH;
  return {
    began,
    trailer: complete ? held.toString("latin1", marker.length, marker.length + TRAILER_LENGTH) : undefined,
  };
}
