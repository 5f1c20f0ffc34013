// Sets up and runs every check. With --fast, only those that need no Python.
import { join } from "node:path";
import { devPython, setUpDevPython } from "./dev-python.mjs";
import { root, run } from "./shell.mjs";

const check = (program, args, options) => run(program, args, { stdio: "inherit", ...options });

run("node", ["scripts/prepare.mjs"]);
check("biome", ["check", "--error-on-warnings"]);
check("tsc", []);
check("tsc", ["-p", "src/web/report/browser"]);
check("node", ["dist/recipe.js", "snapshot", "--check"]);
check("vitest", ["run", "--project", "fast"]);

if (!process.argv.includes("--fast")) {
  setUpDevPython();
  check(devPython, ["-m", "ruff", "check"]);
  check(devPython, ["-m", "ruff", "format", "--check"]);
  check(devPython, ["-m", "mypy"], { cwd: join(root, "worker") });
  check("vitest", ["run", "--project", "slow"]);
  check(devPython, ["-m", "pytest", "-q"]);
}
