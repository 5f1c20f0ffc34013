import { afterEach, expect, test, vi } from "vitest";
import { openWorkspace } from "../../src/project/settings.ts";
import { folder } from "../support/cli.ts";

afterEach(() => vi.unstubAllEnvs());

function open(project, user = "") {
  vi.stubEnv("XDG_CONFIG_HOME", folder({ "recipe/recipe.yaml": user }));
  return openWorkspace({ dir: folder({ "recipe.yaml": project }), hasProjectRoot: true });
}

test("the user's settings are merged over the project's, however the files were saved", async () => {
  const { settings, runsDir } = await open(
    "\ufeffruns_dir: /big/runs\r\nclusters:\r\n  lab: { dir: /shared, partition: gpu, time: 12:30:00 }\r\n",
    "clusters:\n  lab: { dir: /scratch/me }\n",
  );
  expect(runsDir).toBe("/big/runs");
  expect(settings.clusters.lab).toMatchObject({ dir: "/scratch/me", partition: "gpu", time: "12:30:00" });
});

test("a section that is commented out is absent, and hides nothing of the other file", async () => {
  const { settings } = await open("code:\n  exclude:\n  # - docs\nclusters:\n  lab: { dir: /d }\n", "clusters:\n");
  expect(settings).toMatchObject({ code: { exclude: [] }, clusters: { lab: { dir: "/d" } } });
});

test.each([
  ["runs_dir: $SCRATCH/runs", "runs_dir: variables are not filled in here"],
  ["code: { exclude: ['!data/keep.txt'] }", "code.exclude.0: a glob cannot be negated"],
  ["code: { exclude: docs }", "code.exclude: write a list of globs"],
])("%s is refused, and not taken literally", (text, message) => expect(open(text)).rejects.toThrow(message));

test("every mistake is named with its file, its key and the way out", async () => {
  const opening = open(
    "run_dir: x\nclusters:\n  lab: { dir: /d, time: '4:00' }\n",
    "clusters:\n  lab: { partion: gpu }\n",
  );
  const { message } = await opening.catch((error) => error);
  expect(message).toContain("run_dir: no such key. Did you mean runs_dir?");
  expect(message).toContain("clusters.lab.time: is ambiguous: write 4:00:00 for hours");
  expect(message).toContain("recipe/recipe.yaml:2: clusters.lab.partion: no such key. Did you mean partition?");
});
