// The Python environment of the tests and benchmarks: PyTorch, the linters, and the peers we compare with.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { root, run } from "./shell.mjs";

export const devEnvironment = process.env.RECIPE_DEV_ENV ?? join(homedir(), ".cache/recipe/dev-python");
export const devPython = join(devEnvironment, "bin/python");

export function setUpDevPython() {
  const lists = ["worker/requirements.txt", "worker/requirements-dev.txt", "worker/constraints-dev.txt"];
  const wanted = lists.map((file) => readFileSync(join(root, file), "utf8")).join("");
  const stamp = join(devEnvironment, "installed.txt");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return;

  // The system's Python comes first, because the test cluster's user cannot read an interpreter in our home.
  const usable = "import ensurepip, sys; sys.exit(sys.version_info < (3, 10))";
  const base = spawnSync("/usr/bin/python3", ["-c", usable]).status === 0 ? "/usr/bin/python3" : "python3";
  console.error(`Setting up Python for the tests in ${devEnvironment}`);
  if (!existsSync(devPython)) run(base, ["-m", "venv", devEnvironment]);
  run(devPython, ["-m", "pip", "install", "--quiet", "-r", "worker/requirements-dev.txt"]);
  writeFileSync(stamp, wanted);
}
