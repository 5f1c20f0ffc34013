import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { replaceFile } from "../../../src/base/replace-file.ts";
import { folder } from "../../support/cli.ts";
import { makeRuns, project } from "../code/support.ts";

afterEach(() => {
  vi.restoreAllMocks();
  syncBuiltinESMExports();
});

/** A power cut cannot be staged, so this notes which inodes are flushed. */
function watchFlushes() {
  const [flushed, flush] = [new Set(), fs.fsyncSync];
  vi.spyOn(fs, "fsyncSync").mockImplementation((descriptor) => {
    flushed.add(fs.fstatSync(descriptor).ino);
    flush(descriptor);
  });
  syncBuiltinESMExports();
  return (paths) => paths.filter((path) => !flushed.has(fs.statSync(path).ino));
}

test("all of a new run folder is flushed, with its name and a backup of its record", async () => {
  const unflushed = watchFlushes();
  const [run] = await makeRuns(project());
  const paths = fs.readdirSync(run.dir, { recursive: true }).map((path) => run.path(path));
  expect(unflushed([...paths, run.dir, dirname(run.dir), run.path("../..")])).toEqual([]);
  expect(fs.readFileSync(run.path("run.backup.json"))).toEqual(fs.readFileSync(run.path("run.json")));
});

test("a durable replacement flushes the file and its folder", () => {
  const [unflushed, dir] = [watchFlushes(), folder()];
  replaceFile(join(dir, "a"), "text", { durable: true });
  expect(unflushed([join(dir, "a"), dir])).toEqual([]);
});
