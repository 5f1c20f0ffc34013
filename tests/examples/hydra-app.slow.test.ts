import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, folder, recipe } from "../support/cli.ts";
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

test("schemas in the ConfigStore give a Hydra application the types and defaults that it gets by itself", async () => {
  const cwd = folder({
    "conf/config.yaml": "defaults: [base, {db: mysql}, {db@spare: mysql}, _self_]\nlr: 1",
    "conf/db/mysql.yaml": "defaults: [base_mysql]\nuser: me",
    "app.py": `
from dataclasses import dataclass
import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

@dataclass
class MySQL:
    user: str = MISSING
    port: int = 3306

@dataclass
class Config:
    db: MySQL = MISSING
    spare: MySQL = MISSING
    lr: float = 0.1
    epochs: int = 3

ConfigStore.instance().store("base", Config)
ConfigStore.instance().store(group="db", name="base_mysql", node=MySQL())

@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    print(OmegaConf.to_object(cfg))

main()
`,
  });
  const printed = "Config(db=MySQL(user='me', port=3306), spare=MySQL(user='x', port=3306), lr=1.0, epochs=3)";
  expect((await execa(devPython, ["app.py", "spare.user=x"], { cwd })).stdout).toBe(printed);
  await recipe(cwd, ["init", "--script", "app.py"]);
  await recipe(cwd, ["run", "app", "spare.user=x", "--run-dir", "run"]);
  expect(readFileSync(join(cwd, "run/attempts/0/logs/rank-0.log"), "utf8").trim()).toBe(printed);
});
