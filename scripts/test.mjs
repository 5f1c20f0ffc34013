// Sets up and runs the checks, and names all that failed at the end.
// With --fast it runs only those that need no Python. With --long it runs only the long tests.
import { spawn } from "node:child_process";
import { closeSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { devEnvironment, devPython, setUpDevPython } from "./dev-python.mjs";
import { root, run, toolEnvironment } from "./shell.mjs";

const failed = [];

/** Runs one check. A failure is noted, and the other checks still run. */
async function check(program, args, options) {
  const child = spawn(program, args, { cwd: root, env: toolEnvironment(), stdio: "inherit", ...options });
  const result = await new Promise((resolve) => child.on("error", resolve).on("exit", resolve));
  if (result !== 0) failed.push([program, ...args].join(" ") + (result instanceof Error ? ` (${result.message})` : ""));
}

/** Runs pytest beside vitest, many of whose tests wait for a cluster. Its output is shown after vitest's. */
async function checkSideBySide(project, markers) {
  const folder = mkdtempSync(join(tmpdir(), "recipe-pytest-"));
  const log = join(folder, "log");
  const output = openSync(log, "w");
  await Promise.all([
    check("vitest", ["run", "--project", project]),
    check(devPython, ["-m", "pytest", "-q", "--durations=10", "-m", markers], { stdio: ["ignore", output, output] }),
  ]);
  closeSync(output);
  console.log(readFileSync(log, "utf8"));
  rmSync(folder, { recursive: true });
}

function shellScripts() {
  const inLaunchers = readdirSync(join(root, "launchers"), { recursive: true }).filter((file) => file.endsWith(".sh"));
  const others = ["scripts/wheel/recipe", "tests/support/test-cluster", "tests/support/test-kubernetes", ".ci/run"];
  return [...inLaunchers.map((file) => join("launchers", file)), ...others];
}

run("node", ["scripts/prepare.mjs"]);
if (process.argv.includes("--long")) {
  setUpDevPython();
  await checkSideBySide("long", "long");
  await check("vitest", ["run", "--project", "kubernetes"]);
} else {
  await check("biome", ["check", "--error-on-warnings"]);
  await check("tsc", []);
  await check("tsc", ["-p", "src/web/browser"]);
  await check("node", ["dist/recipe.js", "snapshot", "--check"]);
  await check("vitest", ["run", "--project", "fast"]);
  if (!process.argv.includes("--fast")) {
    setUpDevPython();
    await check(join(devEnvironment, "bin/shellcheck"), shellScripts());
    await check(devPython, ["-m", "ruff", "check"]);
    await check(devPython, ["-m", "ruff", "format", "--check"]);
    await Promise.all([
      check(devPython, ["-m", "mypy"], { cwd: join(root, "worker") }),
      checkSideBySide("slow", "not long"),
    ]);
  }
}

for (const command of failed) console.error(`Failed: ${command}`);
process.exitCode = failed.length > 0 ? 1 : 0;
