import { chmodSync, mkdirSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

// Stands in for Python, since a real set-up downloads gigabytes.
const PYTHON = `#!/bin/sh
case $2 in
  venv) echo made >> "$RECIPE_CACHE/made"; sleep 0.5; mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;
  pip) ;;
  *) echo '{"version": "3.12.0", "recent": true, "torch": "2.11.0"}' ;;
esac
`;

test("set-ups at the same time make the environment once, past the lock of one that was killed", async () => {
  const [cache, bin] = [folder(), folder({ python3: PYTHON })];
  chmodSync(join(bin, "python3"), 0o755);
  const env = { RECIPE_CACHE: cache, PATH: `${bin}:${process.env.PATH}` };
  const setUp = async (...flags) => (await recipe(bin, ["setup", ...flags], { env })).exitCode;
  expect(await Promise.all([setUp(), setUp(), setUp()])).toEqual([0, 0, 0]);
  expect(readFileSync(join(cache, "made"), "utf8")).toBe("made\n");

  mkdirSync(join(cache, "python.setting-up"));
  utimesSync(join(cache, "python.setting-up"), 0, 0);
  expect(await setUp("--force")).toBe(0);
  expect(readFileSync(join(cache, "made"), "utf8")).toBe("made\nmade\n");
});
