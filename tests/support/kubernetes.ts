import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { findKubernetesObstacle, kubernetesAt } from "./kubernetes-cluster.mjs";

/**
 * A real one-node Kubernetes that runs pods, for the tests of the calling file. Few machines can run it, so where it
 * cannot start they are skipped with the reason, under `CI` too.
 */
export function useKubernetes() {
  const obstacle = findKubernetesObstacle();
  const cluster = kubernetesAt(obstacle ? "" : mkdtempSync(join(tmpdir(), "recipe-kubernetes-")));
  beforeAll(() => (obstacle ? console.warn(`Skipped: ${obstacle}`) : cluster.up()), 900_000);
  beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));
  afterAll(async () => {
    if (obstacle) return;
    await cluster.down();
    rmSync(cluster.dir, { recursive: true, force: true });
  });
  return cluster;
}
