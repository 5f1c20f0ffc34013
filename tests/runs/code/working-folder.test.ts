import {
  appendFileSync,
  chmodSync,
  existsSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { jobLinks } from "../../../launchers/remote/job-links.ts";
import { workDir } from "../../../src/runs/code/unpack.ts";
import { openWorkingCopy, openWorkingFolder } from "../../../src/runs/code/working-folder.ts";
import { folder, writeFiles } from "../../support/cli.ts";
import { makeRuns, project, snapshot } from "./support.ts";

const read = (dir, file) => readFileSync(join(dir, file), "utf8");
const inPlace = { inPlace: true };

function damage(file) {
  chmodSync(file, 0o644);
  truncateSync(file, 1024);
}

test("points run in the project until it is edited, and then from the snapshot with one notice", async () => {
  const dir = project({ "train.py": "one", "empty.py": "", "results.csv": "a\n" });
  const runs = await makeRuns(dir, { points: 4, ...inPlace });
  writeFiles(dir, { "train.py": "one", "written-by-a-point.json": "" });
  expect(await openWorkingFolder(runs[0], inPlace)).toMatchObject({ dir, notices: [] });
  appendFileSync(join(dir, "results.csv"), "b\n");
  expect(await openWorkingFolder(runs[1], inPlace)).toMatchObject({
    dir,
    notices: [expect.stringContaining("results.csv")],
  });

  writeFiles(dir, { "train.py": "two" });
  const [third, fourth] = [await openWorkingFolder(runs[2], inPlace), await openWorkingFolder(runs[3], inPlace)];
  expect([read(third.dir, "train.py"), read(fourth.dir, "train.py")]).toEqual(["one", "one"]);
  expect([third.notices, fourth.notices]).toEqual([
    [expect.stringContaining("edited since the launch (train.py)")],
    [],
  ]);
});

test("an unchanged project is recognised without reading the archive, and an edit that keeps size and time is not missed", async ({
  onTestFinished,
}) => {
  const dir = project({ "train.py": "one" });
  utimesSync(join(dir, "train.py"), 1, 1);
  // Files that were written in the last moments are always read.
  vi.setSystemTime(Date.now() + 10_000);
  onTestFinished(() => vi.useRealTimers());
  const [first, second] = await makeRuns(dir, { points: 2, ...inPlace });
  rmSync(first.path("code.tar"));
  expect((await openWorkingFolder(first, inPlace)).dir).toBe(dir);
  writeFiles(dir, { "train.py": "two" });
  utimesSync(join(dir, "train.py"), 1, 1);
  expect((await openWorkingFolder(second, inPlace)).dir).toBe(workDir(second));
});

test("a shared folder is not recorded, every copy links to it, and other new files are named", async () => {
  const dir = project({ "recipe.yaml": "code: { shared: [mlruns/, out/board] }", "mlruns/old": "", "out/a.py": "" });
  expect((await snapshot(dir)).files).toEqual(["out/a.py", "recipe.yaml"]);
  const [run] = await makeRuns(dir);
  const copy = await openWorkingFolder(run, {});
  writeFiles(copy.dir, { "mlruns/new": "1", "out/board/new": "2", "__pycache__/a.pyc": "" });
  expect([read(dir, "mlruns/new"), read(dir, "out/board/new"), copy.remarksAfterwards()]).toEqual(["1", "2", []]);
  writeFiles(copy.dir, { "samples/1.png": "" });
  expect(copy.remarksAfterwards()).toEqual([
    expect.stringContaining(`1 new file in its working copy, ${copy.dir}: samples/1.png.`),
  ]);

  const links = jobLinks(run, { dir: "~/r", links: { out: "/data/out" } });
  expect(links).toEqual({ out: "/data/out", mlruns: expect.stringMatching(/^~\/r\/shared\/[\w-]+\/mlruns$/) });
  expect(jobLinks((await makeRuns(dir))[0], { dir: "~/r", links: {} }).mlruns).toBe(links.mlruns);
});

test.each(["..", "../x", "/abs", ".", "a/../b", "~/x", "logs*"])("code.shared refuses %s", async (path) => {
  const dir = project({ "recipe.yaml": JSON.stringify({ code: { shared: [path] } }) });
  await expect(snapshot(dir)).rejects.toThrow("a folder inside the project");
});

test("a partly purged copy gets its recorded files back, and an edited file is named and kept", async () => {
  const dir = project({ "a.py": "a", "b.py": "b", "c.py": "c", "pkg/d.py": "d" });
  const [run] = await makeRuns(dir);
  const { dir: copy } = await openWorkingFolder(run, {});
  writeFiles(dir, { "a.py": "today", "pkg/d.py": "today" });
  for (const path of ["a.py", "pkg"]) rmSync(join(copy, path), { recursive: true });
  symlinkSync(join(dir, "pkg"), join(copy, "pkg"));
  writeFiles(copy, { "b.py": "", "c.py": "mine" });

  const { notices } = await openWorkingFolder(run, {});
  expect(["a.py", "b.py", "c.py", "pkg/d.py"].map((file) => read(copy, file))).toEqual(["a", "b", "mine", "d"]);
  expect(read(dir, "pkg/d.py")).toBe("today");
  expect(notices).toEqual([
    expect.stringContaining("lost: a.py, b.py, pkg/d.py."),
    expect.stringContaining("code: c.py."),
  ]);
});

test("a damaged archive is refused by name, and the next launch of the same code fixes it", async () => {
  const dir = project({ "a.py": "a" });
  const [run] = await makeRuns(dir);
  damage(run.path("code.tar"));
  await expect(openWorkingFolder(run, {})).rejects.toThrow(`${run.path("code.tar")}, is damaged`);
  const [later] = await makeRuns(dir);
  for (const each of [later, run]) expect(read((await openWorkingFolder(each, {})).dir, "a.py")).toBe("a");
});

test("a job names a purged snapshot, goes on with a copy that it has, and writes nothing through its links", async () => {
  const [run] = await makeRuns(project({ "data/a.txt": "a" }));
  await expect(openWorkingCopy(run, "/gone.tar")).rejects.toThrow(/\/gone\.tar, is gone.*recipe resume/);
  const { dir } = await openWorkingCopy(run, run.path("code.tar"));
  expect(await openWorkingCopy(run, "/gone.tar")).toMatchObject({
    dir,
    notices: [expect.stringContaining("could not be checked")],
  });

  const elsewhere = folder();
  rmSync(join(dir, "data"), { recursive: true });
  symlinkSync(elsewhere, join(dir, "data"));
  expect((await openWorkingCopy(run, run.path("code.tar"))).notices).toEqual([]);
  expect(existsSync(join(elsewhere, "a.txt"))).toBe(false);
});
