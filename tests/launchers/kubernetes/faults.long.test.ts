import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, root } from "../../support/cli.ts";
import { findKubernetesObstacle } from "../../support/kubernetes-cluster.mjs";

test("every promise holds after a real fault of every kind", async ({ skip }) => {
  const obstacle = findKubernetesObstacle();
  skip(obstacle !== undefined, obstacle);
  const words = [join(root, "tests/faults/campaign.mjs"), "--kinds", "kubernetes-*", "--each", "1", "--lanes", "4"];
  const { stdout } = await execa(process.execPath, [...words, "--json"], { env: { RECIPE_PYTHON: devPython } });
  const { kinds, failed, finishedRuns } = JSON.parse(stdout);
  expect(kinds["kubernetes-evict-both-pods"].faults).toBe(1);
  expect(failed).toBe(0);
  expect(finishedRuns).toBeGreaterThan(1);
});
