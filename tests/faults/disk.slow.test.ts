import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { bin, devPython, folder } from "../support/cli.ts";
import { loopProject } from "../support/runs.ts";

const canMount = !(await execa("unshare", ["-rm", "mount", "-t", "tmpfs", "tmpfs", folder()], { reject: false }))
  .failed;
const mounting = test.skipIf(!canMount && !process.env.CI);

/** Runs a script with a small file system of its own at ./disk. `step NAME ARGS...` keeps a command's output. */
async function onSmallDisk(cwd, size, script) {
  const prelude = `mkdir disk; mount -t tmpfs -o size=${size} tmpfs disk
    step() { name=$1; shift; "$NODE" "$BIN" "$@" >"$name.out" 2>&1; echo "exit $?" >>"$name.out"; }`;
  const env = { NODE: process.execPath, BIN: bin, RECIPE_PYTHON: devPython };
  await execa("unshare", ["-rm", "bash", "-c", `${prelude}\n${script}`], { cwd, env });
  return (name) => readFileSync(join(cwd, `${name}.out`), "utf8");
}

mounting("a disk that fills during a save is named, and the run resumes from its last checkpoint", async () => {
  // A checkpoint of tiny_llama takes a little over 3 MiB.
  const output = await onSmallDisk(
    folder(),
    "5m",
    `step run run tiny_llama trainer.max_iter=6 trainer.val_check_interval=2 --run-dir disk/run
     mount -o remount,size=50m disk
     step resume resume disk/run`,
  );
  expect(output("run")).toMatch(
    /failed: rank 0 failed: cannot save the checkpoint[\s\S]*earlier checkpoints are intact[\s\S]*exit 1\n$/,
  );
  expect(output("resume")).toMatch(/resumes from step 2[\s\S]*succeeded: finished 6 steps[\s\S]*exit 0\n$/);
});

mounting("a full or read-only folder refuses new work by name, and its runs can still be read", async () => {
  const output = await onSmallDisk(
    loopProject(),
    "1m",
    `step first run loop crash_at=2 bad_attempts=1 --run-dir disk/run
     rm disk/run/status.json; cat /dev/zero >disk/filler 2>/dev/null
     step full run loop --run-dir disk/other
     step full-resume resume disk/run
     rm disk/filler; mount -o remount,ro disk
     step read-only resume disk/run
     step status status disk/run
     mount -o remount,rw disk; ls -A disk disk/run/attempts >left.out
     step resume resume disk/run`,
  );
  for (const name of ["full", "full-resume"])
    expect(output(name)).toMatch(/error: .*no space left.*Free some space.*\nexit 3\n$/i);
  expect(output("read-only")).toMatch(/error: .*read-only file system.*disk\/run.*\nexit 3\n$/);
  expect(output("status")).toMatch(/failed: rank 0 failed: ValueError[\s\S]*exit 0\n$/);
  expect(output("left")).toBe("disk:\nrun\n\ndisk/run/attempts:\n0\n");
  expect(output("resume")).toMatch(/exit 0\n$/);
});
