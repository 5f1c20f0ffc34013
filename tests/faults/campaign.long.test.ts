import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, root } from "../support/cli.ts";

const campaign = (...args) =>
  execa(process.execPath, [join(root, "tests/faults/campaign.mjs"), ...args], {
    env: { RECIPE_PYTHON: devPython },
    reject: false,
  });

test.runIf(process.platform === "linux")("every promise holds after a real fault of every kind", async () => {
  const choice = ["--each", "1", "--kills", "2", "--except", "kubernetes-*"];
  const { stdout, stderr, exitCode } = await campaign(...choice, "--lanes", "6", "--json");
  expect(exitCode, stderr).toBe(0);
  const { kinds, trainer, finishedRuns } = JSON.parse(stdout);
  expect(Object.keys(kinds).length).toBeGreaterThanOrEqual(12);
  expect(Object.keys(kinds).filter((name) => kinds[name].faults === 0)).toEqual([]);
  expect(trainer.kills).toBe(2);
  expect(finishedRuns).toBeGreaterThan(1);
});

test("an unknown kind is answered with the known ones", async () => {
  const { stderr, exitCode } = await campaign("--kinds", "kill-everyone");
  expect(stderr).toMatch(/no kind is called kill-everyone\. The kinds are kill-worker, /);
  expect(exitCode).toBe(2);
});
