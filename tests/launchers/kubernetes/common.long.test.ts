import { describe, vi } from "vitest";
import { pipelineTests } from "../../pipeline/common.ts";
import { useKubernetes } from "../../support/kubernetes.ts";
import { launcherTests } from "../common.ts";

vi.setConfig({ maxConcurrency: 4 });

const cluster = useKubernetes();

describe.concurrent("on Kubernetes", () => {
  const launcher = { on: "lab", settings: { service_account: "driver" } };
  launcherTests(cluster, launcher);
  pipelineTests(cluster, launcher);
});
