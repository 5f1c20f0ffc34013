import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { commit, repository, source } from "../diff/support.ts";
import { folder, recipe, root, writeFiles } from "../support/cli.ts";

const withValues = (values) => source(`config: { ${values} }, impact: { name: "cosmetic", width: "checkpoint" }`);
const original = withValues('name: "a", lr: 1, width: 8');

test("overrides are shown with their origins, impacts and consequences", async () => {
  const { stdout, exitCode } = await recipe(folder(), [
    "diff",
    "tiny_llama",
    "model.num_layers=8",
    "-o",
    "launcher.nodes=2",
  ]);
  expect(exitCode).toBe(0);
  expect(stdout).toMatch(/model\.num_layers +4 -> 8 +checkpoint +model\.num_layers=8/);
  expect(stdout).toMatch(/parameters +262,720 -> 459,840.*accumulation steps +4 -> 2.*GPUs +1 -> 2.*memory per rank/s);
  expect(stdout).toContain("Existing checkpoints no longer load.");
});

test("the exit code follows --exit-code and --fail-on, where an untagged key counts as numerics", async () => {
  const dir = folder({ "recipes/a.ts": original });
  const cases = [
    ["lr=1 --exit-code", 0],
    ["name=b --exit-code", 1],
    ["name=b --fail-on resources", 0],
    ["lr=2 --fail-on numerics", 1],
    ["lr=2 --fail-on checkpoint", 0],
    ["typo=1", 2],
    ["", 2],
  ];
  const outcome = async ([line]) => [line, (await recipe(dir, `diff a ${line}`.trim().split(" "))).exitCode];
  expect(await Promise.all(cases.map(outcome))).toEqual(cases);
});

test("a side may be a run, a stored plan or a golden plan", async () => {
  const dir = folder({ "recipes/a.ts": original });
  const [plan] = await Promise.all([recipe(dir, ["plan", "a", "--json"]), recipe(dir, ["snapshot"])]);
  const code = { commit: null, dirty: false, code_hash: "", partial: false, source: null, project: dir };
  const run = { format: 1, id: "x", recipe: "a", created: 0, sweep: null, launcher: { kind: "local", place: "local" } };
  writeFiles(join(dir, "runs/lr=1"), {
    "run.json": JSON.stringify({ ...run, ...code }),
    "attempts/0/plan.json": plan.stdout,
  });
  writeFiles(dir, { "a.json": plan.stdout, "recipes/a.ts": withValues('name: "a", lr: float(1)') });
  const changesOf = async (side) => (await recipe(dir, ["diff", side, "a", "--json"])).stdout;
  const [stored, latest, byFolder, golden] = await Promise.all(
    ["a.json", "latest", "runs/lr=1", "snapshots/a.yaml"].map(changesOf),
  );
  expect(JSON.parse(stored).recipes).toEqual([
    {
      name: "a",
      status: "changed",
      changes: [
        { path: "lr", kind: "changed", before: 1, after: 1, impact: "unknown", from: "recipes/a.ts:2" },
        { path: "width", kind: "removed", before: 8, after: null, impact: "checkpoint", from: "recipes/a.ts:2" },
      ],
      derived: {},
      checkpoints_load: false,
    },
  ]);
  expect([latest, byFolder]).toEqual([stored, stored]);
  expect(golden).toContain('"after": 1.0');
});

test("the example workflow's commands report a pull request's change, and fail on it", async () => {
  const dir = repository({ "recipes/a.ts": original });
  await recipe(dir, ["snapshot"]);
  writeFiles(commit(dir), { "recipes/a.ts": original.replace("width: 8", "width: 9") });
  commit(dir);
  const { steps } = parse(readFileSync(join(root, "examples/github-actions/recipe-diff.yml"), "utf8")).jobs.diff;
  const commands = steps.flatMap(({ run = "" }) => /-- recipe ([^>]*)/.exec(run)?.[1].trim() ?? []);
  const [diff, check] = await Promise.all(commands.map((line) => recipe(dir, line.split(" "))));
  expect([diff.exitCode, check.exitCode]).toEqual([1, 1]);
  expect(diff.stdout).toContain("| `width` | `8` | `9` | **checkpoint** | `recipes/a.ts:2` |");
  expect(check.stdout).toMatch(/width +8 -> 9 +checkpoint +recipes\/a\.ts:2/);
});
