import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { identify } from "../../src/base/process-identity.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { shutOutPredecessors } from "../../src/supervisor/takeover.ts";
import { folder } from "../support/cli.ts";

function sleeper() {
  const child = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

test("an attempt ends the workers of every earlier one, not only of the last", async () => {
  const run = new RunFolder(folder({ "attempts/0/heartbeat": "", "attempts/1/plan.json": "" }));
  const [supervisor, worker] = [sleeper(), sleeper()];
  run.setOwner(0, { ...identify(supervisor.pid), workers: [identify(worker.pid)] });
  supervisor.kill("SIGKILL");
  await once(supervisor, "exit");

  const ended = once(worker, "exit");
  await shutOutPredecessors(run, 2);
  expect((await ended)[1]).toBe("SIGKILL");
});
