import { describe, vi } from "vitest";
import { useKubernetes } from "../../support/kubernetes.ts";
import { launcherTests } from "../common.ts";

vi.setConfig({ maxConcurrency: 4 });

const cluster = useKubernetes();

describe.concurrent("on Kubernetes", () =>
  launcherTests(cluster, { on: "lab", settings: { service_account: "driver" } }));
