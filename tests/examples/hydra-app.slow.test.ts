import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython } from "../support/cli.ts";
import { example } from "../support/examples.ts";

test("a Hydra application prints under recipe what it prints by itself", async () => {
  const project = example("hydra-app");
  const overrides = ["optimizer=momentum", "goal=5.0"];
  const alone = await execa(devPython, ["app.py", ...overrides], { cwd: project.dir });
  expect((await project.run("run", ["descent", ...overrides])).state).toBe("succeeded");
  expect(project.read("run/attempts/0/logs/rank-0.log").trim()).toBe(alone.stdout);
});

test("a restarted Hydra application gets its checkpoint, and its silence is not taken for a stall", async () => {
  const project = example("hydra-app");
  const crash = "__import__('time').sleep(2); assert cfg.ckpt_path";
  project.plant("app.py", "json.dumps(state))", `json.dumps(state)); ${crash}`);
  const { state } = await project.run("run", ["descent", "launcher.max_restarts=1", "launcher.stall_timeout=0.5"]);
  expect(state).toBe("succeeded");
  expect(project.events("run", "error")[0].message).toBe("AssertionError");
  expect(project.read("run/attempts/1/logs/rank-0.log")).toContain("from step 20");
});
