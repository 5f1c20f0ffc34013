import { appendFileSync, closeSync, openSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Parser, type ReadEntry } from "tar";
import { digest, hashFile } from "../../src/base/digest.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import { shellPath } from "../../src/base/shell.ts";
import { parseVersion, type RemoteFile, VERSION_FORMAT, type Version } from "./remote-files.ts";
import type { Connection } from "./ssh/connection.ts";

/** A larger file is downloaded by a command of its own, which can resume after a lost connection. */
const SMALL_BYTES = 16 << 20;
const MOST_TRIES = 3;

/**
 * Downloads files into a folder of drafts. A draft's name holds the version that its bytes came from, and it is used or
 * continued only if the cluster's file still has that version. So no draft mixes two versions, wherever it was cut.
 */
export class Download {
  /** The version of each draft, by the digest of its local path. */
  readonly #versions = new Map<string, Version>();
  /** Files that were checked as they came, and so need not have the version of a listing. */
  readonly #checked = new Set<string>();

  /** `onBytes` is called with the number of bytes that the drafts have gained or lost. */
  constructor(
    private readonly connection: Connection,
    private readonly dir: string,
    private readonly onBytes: (count: number) => void = () => {},
  ) {
    for (const name of readdirSync(dir)) {
      const version = parseVersion(name.slice(name.indexOf("-") + 1));
      if (version) this.#versions.set(name.slice(0, name.indexOf("-")), version);
    }
  }

  /** How many bytes of this version of the file have come. */
  received({ path, version }: RemoteFile): number {
    const draft = this.draft(path);
    return draft?.version.id === version.id ? draft.size : 0;
  }

  draft(path: string): { file: string; version: Version; size: number } | undefined {
    const version = this.#versions.get(digest(path));
    const file = version && this.#fileFor(digest(path), version);
    const size = file ? statSync(file, { throwIfNoEntry: false })?.size : undefined;
    return file && size !== undefined ? { file, version, size } : undefined;
  }

  /** Gets a whole draft of each file that still exists. `listAgain` tells which ones changed meanwhile. Returns its answer. */
  async fetch(files: readonly RemoteFile[], listAgain: () => Promise<RemoteFile[]>): Promise<RemoteFile[]> {
    const lacking = files.filter((file) => !this.#isWhole(file));
    const [small, large] = [lacking.filter(isSmall), lacking.filter((file) => !isSmall(file))];
    if (small.length > 0) await this.#fetchTogether(small);
    for (const file of large) await this.fetchAlone(file);
    const after = await listAgain();
    const now = new Map(after.map((file) => [file.path, file]));
    for (const { path } of files.filter((file) => !this.#checked.has(file.path))) {
      const file = now.get(path);
      if (!file) this.discard(path);
      else if (!this.#isWhole(file)) await this.fetchAlone(file);
    }
    return after;
  }

  /** Gets a whole draft of the file as it is now, or none if it is gone. */
  async fetchAlone({ source, path }: Pick<RemoteFile, "source" | "path">): Promise<void> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const { code, stderr } = await this.connection.run(sendOneFile(source), {
        input: () => [Buffer.from(`${this.draft(path)?.version.id ?? "none"} ${this.draft(path)?.size ?? 0}\n`)],
        output: (chunks) => this.#receive(path, chunks),
      });
      if (code === GONE) return this.discard(path);
      if (code !== 0) throw new EnvironmentError(`could not read ${source} on ${this.connection.name}: ${stderr}`);
      const draft = this.draft(path);
      // A log that grew while it was read still starts with the bytes that came.
      const checksum = /^changed (\w*)/m.exec(stderr)?.[1];
      if (draft && draft.size === draft.version.size && (checksum === undefined || checksum === hashFile(draft.file))) {
        return void this.#checked.add(path);
      }
      this.discard(path);
    }
    throw new EnvironmentError(
      `${source} on ${this.connection.name} is being rewritten all the time. Try again when the program has finished with it.`,
    );
  }

  discard(path: string): void {
    this.#discard(digest(path));
  }

  /** Removes the drafts that could not be continued, given that these are the cluster's files. */
  discardOutdated(files: readonly RemoteFile[]): void {
    const current = new Map(files.map(({ path, version }) => [digest(path), version.id]));
    for (const [key, { id }] of this.#versions) if ((current.get(key) ?? id) !== id) this.#discard(key);
  }

  #isWhole({ path, version }: RemoteFile): boolean {
    const draft = this.draft(path);
    return draft?.version.id === version.id && draft.size === version.size;
  }

  /** Whatever tar leaves out or finds changed is noticed by the listing that follows. */
  async #fetchTogether(files: readonly RemoteFile[]): Promise<void> {
    const byName = new Map(files.map((file) => [file.source.replace(/^~\//, "./"), file]));
    const script = "tar -cPf - --ignore-failed-read --hard-dereference --no-recursion --null -T - || (($? == 1))";
    await this.connection.output("read files", script, {
      input: () => [Buffer.from([...byName].map(([name, file]) => (this.#isWhole(file) ? "" : `${name}\0`)).join(""))],
      output: async (chunks) => {
        let failure: unknown;
        const onReadEntry = (entry: ReadEntry): void => {
          const file = byName.get(entry.path);
          if (entry.type !== "File" || file?.version.size !== entry.size) return void entry.resume();
          const draft = this.#begin(file.path, file.version);
          entry.on("data", (chunk: Buffer) => {
            appendFileSync(draft, chunk);
            this.onBytes(chunk.length);
          });
        };
        const parser = new Parser({ strict: true, onReadEntry }).on("error", (error) => (failure ??= error));
        for await (const chunk of chunks) {
          parser.write(chunk);
          if (failure) throw failure;
        }
      },
    });
  }

  /** Takes the output of `sendOneFile`. */
  async #receive(path: string, chunks: AsyncIterable<Buffer>): Promise<void> {
    let header: Buffer = Buffer.alloc(0);
    let descriptor: number | undefined;
    try {
      for await (let chunk of chunks) {
        if (descriptor === undefined) {
          header = Buffer.concat([header, chunk]);
          const end = header.indexOf("\n");
          if (end < 0) continue;
          const version = parseVersion(header.toString("latin1", 0, end));
          if (!version) throw new EnvironmentError(`${this.connection.name} did not tell the size of ${path}`);
          const draft = this.draft(path);
          descriptor = openSync(draft?.version.id === version.id ? draft.file : this.#begin(path, version), "a");
          chunk = header.subarray(end + 1);
        }
        writeFileSync(descriptor, chunk);
        this.onBytes(chunk.length);
      }
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }

  /** Makes an empty draft in place of any other of this path, and returns its file. */
  #begin(path: string, version: Version): string {
    const key = digest(path);
    this.#discard(key);
    this.#versions.set(key, version);
    writeFileSync(this.#fileFor(key, version), "");
    return this.#fileFor(key, version);
  }

  #discard(key: string): void {
    const version = this.#versions.get(key);
    if (!version) return;
    const file = this.#fileFor(key, version);
    this.onBytes(-(statSync(file, { throwIfNoEntry: false })?.size ?? 0));
    rmSync(file, { force: true });
    this.#versions.delete(key);
  }

  #fileFor(key: string, { id }: Version): string {
    return join(this.dir, `${key}-${id}`);
  }
}

const isSmall = ({ version }: RemoteFile): boolean => version.size <= SMALL_BYTES;

const GONE = 44;

/**
 * Reads "VERSION OFFSET", and prints the file's version on a line and then its bytes: from the offset if the versions
 * are equal, and otherwise all. If the file changed meanwhile, stderr gets the checksum that those bytes have now.
 */
function sendOneFile(source: string): string {
  return `read -r known offset
    [[ -f ${shellPath(source)} ]] || exit ${GONE}
    exec <${shellPath(source)} || exit
    version() { find -L /dev/stdin -printf '${VERSION_FORMAT}'; }
    before=$(version) || exit
    size=\${before%%_*}
    [[ $before == "$known" ]] || offset=0
    echo "$before"
    dd iflag=skip_bytes,count_bytes skip="$offset" count=$((size - offset)) bs=1M status=none || exit
    [[ $(version) == "$before" ]] || echo "changed $(head -c "$size" ${shellPath(source)} | sha256sum)" >&2`;
}
