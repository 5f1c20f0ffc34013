import { createWriteStream, existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Dialog } from "../../src/base/dialog.ts";
import { hashFile } from "../../src/base/digest.ts";
import { cacheDir } from "../../src/base/install-paths.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { replaceFile } from "../../src/base/replace-file.ts";
import { scratchFolder } from "../../src/base/scratch.ts";

const ANSWER_MILLISECONDS = 15_000;
const DOWNLOAD_MILLISECONDS = 600_000;

/** The `node` program of this Node version's own release for a platform such as `linux-arm64`. It is downloaded once. */
export async function releasedNode(platform: string, dialog: Dialog): Promise<string> {
  const name = `node-${process.version}-${platform}`;
  const [archive, checksum] = [".tar.gz", ".sha256"].map((end) => join(cacheDir(), "node", name + end)) as [
    string,
    string,
  ];
  const isIntact = existsSync(archive) && existsSync(checksum) && hashFile(archive) === readFileSync(checksum, "utf8");
  if (!isIntact) replaceFile(checksum, await download(`${name}.tar.gz`, archive, dialog));

  const { extract } = await import("tar");
  const { dir } = scratchFolder();
  await extract({ file: archive, cwd: dir, strip: 2, strict: true }, [`${name}/bin/node`]);
  return join(dir, "node");
}

/** Stores a file of the release at `to`, if it has the published checksum, and gives that. */
async function download(name: string, to: string, dialog: Dialog): Promise<string> {
  const base = `${(process.env.NODEJS_ORG_MIRROR || "https://nodejs.org/dist").replace(/\/+$/, "")}/${process.version}`;
  const get = async (file: string, milliseconds: number): Promise<Response> => {
    const response = await fetch(`${base}/${file}`, { signal: AbortSignal.timeout(milliseconds) }).catch((error) => {
      throw new Error(`${base}/${file} could not be fetched (${error.cause?.code ?? error.message})`);
    });
    if (!response.ok) throw new Error(`${base}/${file} could not be fetched (HTTP ${response.status})`);
    return response;
  };
  const list = await (await get("SHASUMS256.txt", ANSWER_MILLISECONDS)).text();
  const published = list
    .split(/\r?\n/)
    .find((line) => line.endsWith(` ${name}`))
    ?.split(" ")[0];
  if (!published) throw new Error(`Node's release has no ${name}`);

  dialog.notice(`Downloading ${name}, this once.`);
  const draft = `${to}.${process.pid}`;
  makeFolder(dirname(to));
  try {
    const { body } = await get(name, DOWNLOAD_MILLISECONDS);
    await pipeline(Readable.from(body ?? []), createWriteStream(draft));
    if (hashFile(draft) !== published) throw new Error(`the download of ${name} does not match its published checksum`);
    renameSync(draft, to);
    return published;
  } finally {
    rmSync(draft, { force: true });
  }
}
