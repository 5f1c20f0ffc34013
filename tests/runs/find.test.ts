import { basename } from "node:path";
import { expect, test } from "vitest";
import { findRuns, listRuns } from "../../src/runs/store/find.ts";
import { folder } from "../support/cli.ts";

const [OLD, NEW] = ["20260101-000000-aaaaaa", "20260102-000000-bbbbbb"];

function run(name, id = name) {
  const code = { commit: null, dirty: false, code_hash: "", partial: false, source: null };
  const launcher = { kind: "local", place: "local" };
  const record = { format: 1, id, recipe: "r", created: 0, sweep: null, launcher, project: "", ...code };
  return { [`r/${name}/run.json`]: JSON.stringify(record), [`r/${name}/attempts/0/plan.json`]: "" };
}

function workspaceOf(files) {
  const dir = folder(files);
  return { dir, runsDir: dir };
}

const found = (workspace, name) => findRuns(workspace, name).runs.map(({ dir }) => basename(dir));

test("folders that are no runs, or damaged ones, do not get in the way", () => {
  const workspace = workspaceOf({
    ...run(OLD),
    "board/20300101-000000-1/events": "",
    "notes.txt": "",
    "r/broken/run.json": "{",
    "r/broken/attempts/0/plan.json": "",
  });
  expect(found(workspace, "latest")).toEqual([OLD]);
  expect(found(workspace, "20")).toEqual([OLD]);
  const damage = [];
  expect(listRuns(workspace, (message) => damage.push(message)).map(({ id }) => id)).toEqual([OLD]);
  expect(damage).toEqual([expect.stringContaining("broken/run.json cannot be read")]);
});

test("an id means the run itself and not its copy, and a renamed run answers to both names", () => {
  const workspace = workspaceOf({ ...run("best", OLD), ...run(NEW), ...run("backup", NEW) });
  expect(["latest", NEW, "backup", OLD, "best"].flatMap((name) => found(workspace, name))).toEqual([
    NEW,
    NEW,
    "backup",
    "best",
    "best",
  ]);
});
