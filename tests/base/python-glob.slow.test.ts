import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { matchesAnyFile } from "../../src/base/python-glob.ts";
import { devPython, folder, root } from "../support/cli.ts";

test("a pattern matches a file exactly when the worker finds data with it", async () => {
  const names = [
    "a.txt",
    "c/b1.jsonl",
    "c/deep/er/d.md",
    "c/.hidden.gz",
    ".git/e.parquet",
    "only/f.dir/.x",
    "{g,h}.csv",
  ];
  const dir = folder(Object.fromEntries(names.map((name) => [name, ""])));
  symlinkSync("c/deep", join(dir, "link"));
  symlinkSync("nowhere", join(dir, "broken.zst"));
  const patterns = [
    ...[
      "*.txt",
      "./*.txt",
      "*.jsonl",
      "*/*.jsonl",
      "**/*.jsonl",
      "**/*.txt",
      "**/*.rst",
      "c/**",
      "c/**/d.md",
      "c/**.md",
    ],
    ...["c/*.gz", "c/.*.gz", "**/*.parquet", ".git/*", "only/*", "only/**", "link/**/*.md", "link/../*.jsonl", "*.zst"],
    ...["c/b?.*", "c/b[0-9].*", "c/b[!1].*", "{g,h}.*", "*.{txt,md}", "a.txt/**/*", "none/*", "c/*/", "*.txt/"],
    ...[`${dir}/c/*.jsonl`, `${dir}/c/*.txt`],
  ];
  const program = `
import json, sys
from recipe_worker import UserError
from recipe_worker.data.files import files_of

def finds(pattern):
    try:
        return bool(files_of(pattern, print))
    except UserError:
        return False

print(json.dumps(list(filter(finds, sys.argv[1:]))))`;
  const env = { PYTHONPATH: join(root, "worker") };
  const found = JSON.parse((await execa(devPython, ["-c", program, ...patterns], { cwd: dir, env })).stdout);
  expect(found).toContain("**/*.jsonl");
  expect(found).not.toContain("**/*.rst");
  expect(patterns.filter((pattern) => matchesAnyFile(pattern, dir))).toEqual(found);
});
