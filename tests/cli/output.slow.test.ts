import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ownColour, printable } from "../../src/cli/views/printable.ts";
import { folder, recipe, until } from "../support/cli.ts";
import { loopProject, status } from "../support/runs.ts";

const project = (body) =>
  folder({
    "recipe.yaml": "",
    "job.py": `import sys\nfrom recipe_worker import Reporter\ndef main(config):\n${body.replace(/^/gm, "    ")}\n`,
    "recipes/job.ts": `import { defineRecipe, pythonFunction } from "recipe-run";
      export default defineRecipe({ task: pythonFunction("job.main"), config: { note: "" } });`,
  });
const controlsIn = (text) => text.replace(/[\n\t]/g, "").match(/\p{Cc}/gu);

test("our own colours reach the terminal, and those of quoted text do not", () => {
  const red = ownColour((text) => `\x1b[31m${text}\x1b[39m`);
  expect(printable(`${red("a\x1b[8m")} \x1b[31m\x9b\r`)).toBe("\x1b[31ma\\u001b[8m\x1b[39m \\u001b[31m\\u009b\\u000d");
});

test("summaries pass on no control characters, and logs keep them", async () => {
  const dir = project(String.raw`print("\x1b[32mgreen\x1b[0m 10%\r100%", flush=True)
report = Reporter()
report.check("name\x1b[2J", True, "text\x07\x9b")
report.step(1, loss=1.0, **{"metric\x1b]0;title\x07": 2.0})
raise ValueError("bad\x1b[1A\x08")`);
  const ran = await recipe(dir, ["run", "job", "--run-dir", "r\x1b[5m"]);
  const written = "\x1b[32mgreen\x1b[0m 10%\r100%\n";
  expect(ran.stderr).toContain(`[rank 0] ${written}`);
  expect(ran.stdout).toContain("name\\u001b[2J");
  expect(ran.stderr).toMatch(/\| ValueError: bad/);
  const others = await Promise.all(
    [["runs"], ["status", "latest", "--json"], ["status", "no\x1b[2J"]].map((args) => recipe(dir, args)),
  );
  const ours = [
    ran.stdout,
    ran.stderr.replace(/^\[rank 0\][^\n]*/gm, ""),
    ...others.flatMap(({ stdout, stderr }) => [stdout, stderr]),
  ];
  expect(controlsIn(ours.join(""))).toBeNull();
  expect(JSON.parse(others[1].stdout).checks[0].name).toBe("name\x1b[2J");
  const logs = await recipe(dir, ["logs", "latest"], { stripFinalNewline: false });
  expect(logs.stdout).toBe(readFileSync(join(dir, "r\x1b[5m/attempts/0/logs/rank-0.log"), "utf8"));
  expect(logs.stdout).toContain(written);
});

test("Ctrl-C stops a run while nobody reads its output, and the rest of the output is skipped", async () => {
  const dir = project(String.raw`import time
report = Reporter()
report.train_start()
sys.stdout.write(("x" * 99 + "\n") * 500_000)
sys.stdout.flush()
report.step(1, loss=1.0)
while not report.should_stop(): time.sleep(0.02)
report.train_end(1)`);
  const running = recipe(dir, ["run", "job", "--run-dir", "r"], { buffer: { stderr: false } });
  const stall = () => running.stderr.pause();
  running.stderr.on("data", stall);
  let summary = "";
  running.stdout.on("data", (text) => (summary += text));
  await until(async () => (await status(dir, "r").catch(() => ({}))).step === 1);
  running.kill("SIGINT");
  await until(() => summary.includes("folder"), "the summary");
  expect(summary).toContain("stopped");
  let shown = "";
  running.stderr
    .off("data", stall)
    .on("data", (text) => (shown += text))
    .resume();
  expect((await running).exitCode).toBe(130);
  expect(shown).toContain("Not all the output was shown");
  expect(shown.length).toBeLessThan(5_000_000);
});

test("status shows why each earlier attempt ended", async () => {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "--run-dir", "r"]);
  const file = join(dir, "r/status.json");
  const earlier_attempts = [{ attempt: 0, message: "preempted at step 2" }];
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), earlier_attempts }));
  expect((await recipe(dir, ["status", "r"])).stdout).toMatch(/attempt 0 +preempted at step 2/);
  expect(await status(dir, "r")).toMatchObject({ earlier_attempts });
});

test("logs says so when the program has printed nothing", async () => {
  const dir = project("pass");
  await recipe(dir, ["run", "job"]);
  expect(await recipe(dir, ["logs", "latest"])).toMatchObject({
    stdout: "",
    stderr: expect.stringContaining("The logs are empty."),
  });
});
