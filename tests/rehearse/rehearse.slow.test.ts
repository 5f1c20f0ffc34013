import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { recipe, until } from "../support/cli.ts";
import { loops, suspects } from "./project.ts";

test("a correct loop with slight noise passes on two ranks, is interrupted at exact steps, and leaves nothing", async () => {
  const project = loops();
  const before = project.files();
  const overrides = ["noise=1e-5", "steps=12", "launcher.nproc_per_node=2", "launcher.max_restarts=3"];
  const output = await project.rehearse(["loop", ...overrides, `published=${project.dir}/published`], 0);
  expect(output).toContain("passed: the resumed losses and learning rates agree with an unbroken run's up to step 12.");
  expect(output).toContain("After the preemption at step 5, it resumed from step 5.");
  expect(output).toContain("After the kill -9 at step 9, it resumed from step 8.");
  expect(output).toMatch(/The unbroken runs' losses differ by up to 0\.000/);
  expect(project.files()).toEqual(before);
});

test("a loop that forgets its optimizer fails, and its runs are kept until the command that it names", async () => {
  const project = loops();
  const output = await project.rehearse(["loop", "forget=optimizer"], 1);
  expect(output).toContain(
    "failed: the loss first differs at step 7, after the preemption at step 5 and a resume from step 5.",
  );
  expect(output).toMatch(/^ {2}6 +([\d.]+) +\1 +([\d.]+) +\2\n {2}7 +[\d.]+ +[\d.]+ \* /m);
  expect(suspects(output)).toEqual(["the optimizer's state"]);
  expect(project.runs()).toHaveLength(3);
  await recipe(project.dir, [...(/recipe (clean .*)/.exec(output)?.[1].split(" ") ?? []), "--yes"]);
  expect(project.runs()).toEqual([]);
});

test("--json gives the result, what was not restored, and the runs that are kept", async () => {
  const project = loops();
  const { exitCode, stdout } = await recipe(project.dir, ["rehearse", "loop", "forget=optimizer", "--json"]);
  const { result, suspects, kept } = JSON.parse(stdout);
  expect([exitCode, result, suspects.map(({ part }) => part)]).toEqual([1, "failed", ["the optimizer's state"]]);
  expect(kept.map(({ id }) => id).sort()).toEqual(project.runs().sort());
});

test("an unseeded loop is inconclusive", async () => {
  const project = loops();
  const output = await project.rehearse(["loop", "seed=null"], 3);
  expect(output).toContain("inconclusive: the noise is too large to tell.");
  expect(output).toContain("It draws from Python's random without a seed.");
  expect(project.runs()).toEqual([]);
});

test("Ctrl-C leaves no process and no run", async () => {
  const project = loops();
  const before = project.files();
  const running = recipe(project.dir, ["rehearse", "loop", "hang_at=3"], { all: true });
  const pid = await until(() => {
    const file = project.runs().length > 0 && project.files().find((path) => path.endsWith("/hanging"));
    return file && Number(readFileSync(join(project.dir, file), "utf8"));
  });
  running.kill("SIGINT");
  const { exitCode, all } = await running;
  expect(exitCode, all).toBe(130);
  expect(() => process.kill(pid, 0)).toThrow("ESRCH");
  expect(project.files()).toEqual(before);
});
