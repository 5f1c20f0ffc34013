import { createWriteStream, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { devNull, hostname, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { type Readable, Writable } from "node:stream";
import { messageOf } from "../../src/base/errors.ts";
import { LineBuffer, prefixLines } from "../../src/base/lines.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import type { ExecJob, Streams, Terminal } from "./job.ts";
import type { Output } from "./workers.ts";

type Stream = "stdout" | "stderr";
const BITS = { stdout: 1, stderr: 2 };

/** Where the workers' output goes, in torchrun's layout: `LOG_DIR/ID_XXXXXX/attempt_N/LOCAL_RANK/stdout.log`. */
export class Logs {
  readonly dir: string;
  /** Whether the folder holds nothing that anyone asked for. */
  readonly #scratch: boolean;

  constructor(
    private readonly job: ExecJob,
    private readonly terminal: Terminal,
  ) {
    const { dir, redirects, tee } = job.logs;
    const named = dir && dir !== devNull ? resolve(dir) : undefined;
    if (named) makeFolder(named);
    this.dir = mkdtempSync(join(named ?? tmpdir(), `${named ? "" : "recipe-exec-"}${job.id.replaceAll("/", "_")}_`));
    this.#scratch = dir === devNull || (!named && !redirects && !tee);
    if (!named && !this.#scratch) terminal.notice(`The logs are in ${this.dir}`);
  }

  /** The file to which PyTorch's `@record` writes a worker's exception. */
  errorFile(attempt: number, localRank: number): string {
    return this.#file(attempt, localRank, "error.json");
  }

  /** The caller closes a descriptor, and hands a pipe to `tee`. */
  open(attempt: number, localRank: number, stream: Stream): Output {
    const { redirects, tee, shownRanks, dir } = this.job.logs;
    const shown = shownRanks?.includes(localRank) ?? true;
    const teed = selects(tee, localRank, stream);
    if (teed && shown) return "pipe";
    if (!teed && !selects(redirects, localRank, stream)) return shown ? "inherit" : "ignore";
    return dir === devNull ? "ignore" : openSync(this.#file(attempt, localRank, `${stream}.log`), "w");
  }

  /** Copies a worker's stream to its file, and in whole, prefixed lines to the terminal. Settles at its end. */
  tee(source: Readable, attempt: number, localRank: number, rank: number, stream: Stream): Promise<void> {
    const { logs, role } = this.job;
    const macros: Record<string, unknown> = { role_name: role, local_rank: localRank, rank, hostname: hostname() };
    const prefix = logs.prefix.replace(/\$\{(\w+)\}|\$(\w+)/g, (text, a, b) => String(macros[a ?? b] ?? text));
    const path = logs.dir === devNull ? devNull : this.#file(attempt, localRank, `${stream}.log`);
    const file = createWriteStream(path).on("error", (error) => {
      this.terminal.notice(`warning: ${path} is cut short: ${messageOf(error)}`);
      source.resume();
    });
    source.pipe(file);
    const shown = lineWriter((lines) => this.terminal.relay(stream, prefixLines(prefix, lines)));
    source.pipe(shown);
    return new Promise((resolve) => shown.once("close", resolve));
  }

  /** What a failed worker left: the exception that it recorded, and where its errors went if not to the terminal. */
  evidence(attempt: number, localRank: number): string[] {
    const { redirects, tee, shownRanks } = this.job.logs;
    const inFile = !this.#scratch && [redirects, tee].some((streams) => selects(streams, localRank, "stderr"));
    const hidden = shownRanks?.includes(localRank) === false ? ["--local-ranks-filter hid its output"] : [];
    return [
      ...recordedError(this.errorFile(attempt, localRank)),
      ...(inFile ? [`its log: ${this.#file(attempt, localRank, "stderr.log")}`] : hidden),
    ];
  }

  close(): void {
    if (this.#scratch) rmSync(this.dir, { recursive: true, force: true });
  }

  #file(attempt: number, localRank: number, name: string): string {
    const dir = join(this.dir, `attempt_${attempt}`, String(localRank));
    makeFolder(dir);
    return join(dir, name);
  }
}

/** Hands on whole lines, no faster than `show` takes them. As in torchrun, a carriage return ends a line too. */
function lineWriter(show: (lines: Buffer) => Promise<void>): Writable {
  const lines = new LineBuffer();
  let afterReturn = false;
  return new Writable({
    write(chunk: Buffer, _encoding, done) {
      const text = chunk.toString("latin1", afterReturn && chunk[0] === 0x0a ? 1 : 0);
      afterReturn = text.endsWith("\r");
      show(lines.push(Buffer.from(text.replace(/\r\n?/g, "\n"), "latin1"))).then(() => done(), done);
    },
    final(done) {
      show(lines.end()).then(() => done(), done);
    },
  });
}

function selects(streams: Streams, localRank: number, stream: Stream): boolean {
  return ((typeof streams === "number" ? streams : (streams.get(localRank) ?? 0)) & BITS[stream]) !== 0;
}

function recordedError(file: string): string[] {
  try {
    return [JSON.parse(readFileSync(file, "utf8")).message.message];
  } catch {
    return [];
  }
}
