#!/usr/bin/env node
// Runs the bundled command from V8's code cache, since compiling it takes as long as all the rest of `recipe plan`.
import { createHash } from "node:crypto";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, extname, join } from "node:path";
import { Script } from "node:vm";
import { cacheDir } from "../base/install-paths.ts";
import { makeFolder } from "../base/make-folder.ts";

/** The digest of cli.cjs, set by the build. V8 itself compares only the length of the source. */
declare const BUILD_ID: string;

const CHECKSUM_BYTES = 20;
const bundle = new URL("cli.cjs", import.meta.url);
// A cache holds only the functions that have run, so each kind of command has its own.
const kind = `${process.argv[2]}${extname(process.argv[3] ?? "")}`.replace(/\W/g, "").slice(0, 24);
const cache = join(cacheDir(), "compiled", `${BUILD_ID}-${process.version}-${process.arch}-${kind}`);

const cachedData = unlessUnusable(load);
// The script is not named by its path, because the cache stores the name and two installations may share a cache.
const script = new Script(readFileSync(bundle).toString("latin1"), { filename: "recipe-run:cli.cjs", cachedData });
if (!cachedData || script.cachedDataRejected) process.on("exit", (code) => code === 0 && unlessUnusable(save));
script.runInThisContext()(createRequire(bundle), bundle.href, (url: string) => import(url));

/** V8 does not check a cache, and crashes on a damaged one, so the file starts with a checksum of the rest. */
function load(): Buffer | undefined {
  const stored = readFileSync(cache);
  const data = stored.subarray(CHECKSUM_BYTES);
  return checksum(data).equals(stored.subarray(0, CHECKSUM_BYTES)) ? data : undefined;
}

function checksum(data: Buffer): Buffer {
  return createHash("sha1").update(data).digest();
}

function save(): void {
  const data = script.createCachedData();
  makeFolder(dirname(cache));
  writeFileSync(`${cache}.${process.pid}`, Buffer.concat([checksum(data), data]));
  renameSync(`${cache}.${process.pid}`, cache);
}

/** Without a cache folder the command is only slower. */
function unlessUnusable<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}
