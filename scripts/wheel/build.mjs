// Packs what has been built, with a Node, as a wheel.
import { createHash } from "node:crypto";
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { ZipFile } from "yazl";
import { needsOf } from "./binaries.mjs";
import { esbuildProgram, stem, wheelContents } from "./contents.mjs";
import { platformTag } from "./platform-tag.mjs";
import { Refusal, USE_A_RELEASE } from "./refusal.mjs";

/** @typedef {import("./contents.mjs").Entry} Entry */

const LIMIT_MEGABYTES = 60;

/** Writes the wheel into this folder, and gives its path. @type {(folder: string, node?: string) => Promise<string>} */
export async function buildWheel(folder, node = process.execPath) {
  const tag = `py3-none-${platformTag([node, esbuildProgram].map(needsOf))}`;
  const entries = wheelContents(node, tag);
  mkdirSync(folder, { recursive: true });
  const wheel = await zip([...entries, record(entries)]);
  const megabytes = wheel.length / 1e6;
  if (megabytes >= LIMIT_MEGABYTES) {
    throw new Refusal(
      `With ${node} the wheel would be ${megabytes.toFixed(1)} MB, and it must stay under ${LIMIT_MEGABYTES}. ${USE_A_RELEASE} Older releases are smaller.`,
    );
  }
  const file = join(folder, `${stem}-${tag}.whl`);
  writeFileSync(`${file}.part`, wheel);
  renameSync(`${file}.part`, file);
  return file;
}

/** @type {(entries: Entry[]) => Entry} */
function record(entries) {
  const path = `${stem}.dist-info/RECORD`;
  const digest = (data) => createHash("sha256").update(data).digest("base64url");
  const rows = entries.map((entry) => `${entry.path},sha256=${digest(entry.data)},${entry.data.length}\n`);
  return { path, data: Buffer.from(`${rows.join("")}${path},,\n`) };
}

/** The same files give the same bytes, on any day and in any time zone. @type {(entries: Entry[]) => Promise<Buffer>} */
function zip(entries) {
  const archive = new ZipFile();
  const time = { mtime: new Date(2020, 0, 1), forceDosTimestamp: true };
  for (const { path, data, isProgram } of entries) {
    archive.addBuffer(data, path, { ...time, mode: isProgram ? 0o100755 : 0o100644 });
  }
  archive.end();
  return buffer(archive.outputStream);
}
