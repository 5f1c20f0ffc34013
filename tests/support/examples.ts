import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { folder, recipe, root, until, writeFiles } from "./cli.ts";

export const HELD_STEP = 5;

// Holds rank 0 in one step of the first attempt until a stop is asked for, so that the test knows where it stops.
const HOLD = `
import itertools, os, pathlib, time
from recipe_worker import Reporter

calls, should_stop = itertools.count(1), Reporter.should_stop

def hold(self):
    if next(calls) == ${HELD_STEP} and os.environ["RECIPE_ATTEMPT"] == "0" and self._job.rank == 0:
        pathlib.Path(os.environ["RECIPE_RUN_DIR"], "held").touch()
        print("held")
        while not self.stop_signal:
            time.sleep(0.02)
    return should_stop(self)

Reporter.should_stop = hold
`;
export const hold = "+launcher.env.PYTHONPATH=hold";

/** A copy of an example project, and the commands that its tests run there. */
export function example(name) {
  const dir = folder({ "hold/sitecustomize.py": HOLD });
  cpSync(join(root, "examples", name), dir, { recursive: true });
  const read = (file) => readFileSync(join(dir, file), "utf8");

  async function command(args, exitCode = 0) {
    const result = await recipe(dir, args, { all: true });
    expect(result.exitCode, result.all).toBe(exitCode);
    return result;
  }

  async function status(run) {
    const { checks, ...rest } = JSON.parse((await recipe(dir, ["status", run, "--json"])).stdout);
    const failed = checks.filter(({ result }) => result !== "passed");
    return { ...rest, checks, failed: Object.fromEntries(failed.map(({ name, message }) => [name, message])) };
  }

  return {
    dir,
    read,
    command,
    status,
    async run(run, args, exitCode = 0) {
      await command(["run", ...args, "--run-dir", run], exitCode);
      return status(run);
    },
    /** Presses Ctrl-C once the run has reached the held step. */
    async interrupt(run, args) {
      const running = recipe(dir, ["run", ...args, hold, "--run-dir", run], { all: true });
      await until(() => existsSync(join(dir, run, "held")) || running.exitCode !== null);
      running.kill("SIGINT");
      const { exitCode, all } = await running;
      expect(exitCode, all).toBe(130);
      return status(run);
    },
    events(run, type, attempts = [0]) {
      const lines = attempts.flatMap((n) => read(`${run}/attempts/${n}/events/rank-0.jsonl`).trim().split("\n"));
      return lines.map((line) => JSON.parse(line)).filter((event) => event.type === type);
    },
    plant(file, sound, faulty) {
      expect(read(file)).toContain(sound);
      writeFiles(dir, { [file]: read(file).replace(sound, faulty) });
    },
  };
}

export const curve = (steps) => steps.map(({ step, loss, lr }) => [step, loss, lr]);
