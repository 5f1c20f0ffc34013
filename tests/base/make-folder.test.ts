import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeFolder } from "../../src/base/make-folder.ts";
import { folder, recipe } from "../support/cli.ts";

test("a folder is made with those above it, and the first that was made is named", () => {
  const dir = folder({ file: "" });
  expect(makeFolder(join(dir, "a/b/c"), 0o700)).toBe(join(dir, "a"));
  expect(statSync(join(dir, "a/b/c")).mode & 0o777).toBe(0o700);
  expect(makeFolder(join(dir, "a/b"))).toBeUndefined();
  expect(() => makeFolder(join(dir, "file"))).toThrow(`cannot make the folder ${dir}/file: it is a file`);
  expect(() => makeFolder(join(dir, "file/a/b"))).toThrow(`${dir}/file is a file`);
});

test.runIf(existsSync("/proc/self"))("a place that takes no folders is an error, not a hang", async () => {
  const args = ["exec", "--log-dir", "/proc/x/y", "--no-python", "true"];
  const { exitCode, stderr } = await recipe(folder(), args, { timeout: 50_000, killSignal: "SIGKILL" });
  expect([exitCode, stderr]).toEqual([3, "error: cannot make the folder /proc/x: /proc takes no new folders"]);
});
