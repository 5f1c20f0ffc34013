import {
  chmodSync,
  linkSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test, vi } from "vitest";
import { findProject } from "../../src/project/project.ts";
import { openWorkspace } from "../../src/project/settings.ts";
import { takeSnapshot } from "../../src/runs/code/snapshot.ts";
import { unpackCode } from "../../src/runs/code/unpack.ts";
import { folder, writeFiles } from "../support/cli.ts";
import { commitAll } from "../support/runs.ts";

async function snapshot(dir, options = {}) {
  const notices = [];
  const dialog = { notice: (text) => notices.push(text) };
  const taken = await takeSnapshot(await openWorkspace(findProject(dir)), { plans: [{}], dialog, ...options });
  const unpacked = join(folder(), "code");
  unpackCode({ ...taken.record, file: taken.file }, unpacked);
  return { ...taken, unpacked, notices, read: (file) => readFileSync(join(unpacked, file), "utf8") };
}

test("a snapshot holds edits, untracked files and submodules, but nothing ignored, deleted or of a run", async () => {
  const [dir, library] = [
    folder({ ".gitignore": "*.log\n", "a.py": "old", "gone.py": "" }),
    folder({ "lib.py": "lib" }),
  ];
  await Promise.all([commitAll(dir), commitAll(library)]);
  await execa("git", ["-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/lib"], { cwd: dir });
  rmSync(join(dir, "gone.py"));
  writeFiles(dir, {
    "a.py": "edited",
    "@new ü.py": "new",
    "x.log": "",
    "runs/r/1/plan.json": "",
    "out/run.json": "",
    "out/attempts/0/plan.json": "",
  });

  const { files, read, record } = await snapshot(dir);
  expect(files).toEqual([".gitignore", ".gitmodules", "@new ü.py", "a.py", "vendor/lib/lib.py"]);
  expect(["a.py", "@new ü.py", "vendor/lib/lib.py"].map(read)).toEqual(["edited", "new", "lib"]);
  expect(record).toMatchObject({ dirty: true, commit: expect.stringMatching(/^[0-9a-f]{40}$/) });
});

test("code.include and code.exclude adjust it", async () => {
  const dir = folder({
    "recipe.yaml": "code:\n  include: [build/*.so]\n  exclude: ['*.ipynb', docs/]\n",
    ".gitignore": "build\n",
    "build/fast.so": "",
    "build/fast.o": "",
    "deep/notes.ipynb": "",
    "docs/page.md": "",
  });
  await commitAll(dir);
  expect((await snapshot(dir)).files).toEqual([".gitignore", "build/fast.so", "recipe.yaml"]);
});

test("the project's own files in the folder for runs are recorded, and the stored snapshots never", async () => {
  const dir = folder({ "recipe.yaml": "runs_dir: experiments", "experiments/train.py": "" });
  await commitAll(dir);
  writeFiles(dir, { "experiments/board/events.1": "", "experiments/.code/a.tar": "" });
  expect((await snapshot(dir)).files).toEqual(["experiments/train.py", "recipe.yaml"]);
  expect((await snapshot(folder({ "recipe.yaml": "runs_dir: .", ".code/a.tar": "" }))).files).toEqual(["recipe.yaml"]);
});

test("a relative link out of the project still leads there from the run's copy", async () => {
  const top = folder({ "project/recipe.yaml": "", "shared/words.txt": "words" });
  symlinkSync("../shared", join(top, "project/data"));
  const { unpacked, read, file, record } = await snapshot(join(top, "project"));
  unpackCode({ ...record, file }, unpacked, join(top, "project"));
  expect(read("data/words.txt")).toBe("words");
});

test("links, modes and long names survive, and the hash follows the content alone", async () => {
  const long = `${"deep/".repeat(40)}${"n".repeat(120)}.py`;
  const make = (text) => {
    const dir = folder({ "recipe.yaml": "", "go.sh": text, [long]: "long" });
    chmodSync(join(dir, "go.sh"), 0o755);
    symlinkSync("/scratch/data", join(dir, "data"));
    return dir;
  };
  const [first, same, other] = [make("go"), make("go"), make("no")];
  utimesSync(join(same, "go.sh"), 1, 1);
  linkSync(join(first, "go.sh"), join(first, "twin.sh"));
  writeFiles(same, { "twin.sh": "go" });
  chmodSync(join(same, "twin.sh"), 0o755);

  const taken = await snapshot(first);
  expect(readlinkSync(join(taken.unpacked, "data"))).toBe("/scratch/data");
  expect(statSync(join(taken.unpacked, "go.sh")).mode & 0o100).toBe(0o100);
  expect([taken.read(long), taken.read("twin.sh")]).toEqual(["long", "go"]);
  expect((await snapshot(same)).record.code_hash).toBe(taken.record.code_hash);
  expect((await snapshot(other)).record.code_hash).not.toBe(taken.record.code_hash);
});

test("a folder that is no project gives only the recipe and its imports, wherever they are", async () => {
  const dir = folder({ "here/mine.ts": "mine", "here/private.txt": "", "shared/base.ts": "base" });
  const file = join(dir, "here/mine.ts");
  const alone = await snapshot(join(dir, "here"), { recipe: { name: "mine.ts", file, inputs: [file] } });
  expect(alone.files).toEqual(["mine.ts"]);
  expect(alone.record.partial).toBe(true);

  const inputs = [file, join(dir, "shared/base.ts")];
  const { record, read } = await snapshot(join(dir, "here"), { recipe: { name: "mine.ts", file, inputs } });
  expect(read(record.source.file)).toBe("mine");
  expect(read(join(record.source.file, "../../shared/base.ts"))).toBe("base");
});

test("a project over the limit is refused with its largest files, and only warns for a run in place", async () => {
  const dir = folder({ "recipe.yaml": "", "weights.bin": "" });
  truncateSync(join(dir, "weights.bin"), 2 ** 31);
  await expect(snapshot(dir)).rejects.toThrow(/over the limit of 1 GiB[\s\S]*2 GiB {2}weights.bin/);
  const { notices, record } = await snapshot(dir, { inPlace: true });
  expect(notices).toEqual([expect.stringContaining("warning")]);
  expect(record.partial).toBe(true);
});

test("a file that is removed after it has been listed is left out, and the second try repeats no notice", async () => {
  const dir = folder({ "recipe.yaml": "", ".env": "A=1", "a.py.swp": "" });
  // The notice about .env comes between the listing and the packing.
  const notice = vi.fn(() => rmSync(join(dir, "a.py.swp"), { force: true }));
  expect((await snapshot(dir, { remote: true, dialog: { notice } })).files).toEqual(["recipe.yaml"]);
  expect(notice.mock.calls).toEqual([[expect.stringContaining(".env")]]);
});
