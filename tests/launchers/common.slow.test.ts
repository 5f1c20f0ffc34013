// Kubernetes takes the same tests in kubernetes/common.long.test.ts.
import { describe, vi } from "vitest";
import { useCluster } from "../support/cluster.ts";
import { launcherTests } from "./common.ts";

vi.setConfig({ maxConcurrency: 5 });

const cluster = useCluster();

describe.concurrent.each([
  ["this machine", {}],
  ["Slurm", { on: "lab" }],
  ["Slurm with no Node", { on: "lab", settings: { node: false }, isSupervised: false }],
  ["an SSH box", { on: "lab", settings: { kind: "ssh" } }],
])("on %s", (_, launcher) => launcherTests(cluster, launcher));
