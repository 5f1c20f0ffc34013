import { execa } from "execa";
import { expect, test } from "vitest";
import { catalog } from "../../src/cli/catalog.ts";
import { bin, folder, recipe } from "../support/cli.ts";

test("--help groups the commands by task, each with an example", async () => {
  const { stdout } = await recipe(folder(), ["--help"]);
  for (const [task, commands] of Object.entries(catalog)) {
    const group = stdout.split("\n\n").find((section) => section.startsWith(`${task}:`));
    for (const name of Object.keys(commands)) expect(group).toContain(`$ recipe ${name}`);
  }
});

test("help names a command's flags, and bad usage exits 2", async () => {
  expect((await recipe(folder(), ["help", "run"])).stdout).toContain("--dry-run");
  const misspelt = await recipe(folder(), ["run", "tiny_llama", "--dry-rn"]);
  expect([misspelt.exitCode, misspelt.stderr]).toEqual([2, expect.stringContaining("Did you mean --dry-run?")]);
});

test("a pipe gets no colour, and one that closes early ends the command quietly", async () => {
  const script =
    'set -o pipefail; "$0" "$1" plan tiny_llama -m --json "trainer.seed=range(50)" | head -c 1; "$0" "$1" plan tiny_llama';
  const env = { NO_COLOR: undefined, TERM: "xterm" };
  const { stdout, stderr } = await execa("bash", ["-ec", script, process.execPath, bin], { cwd: folder(), env });
  expect(stderr).toBe("");
  expect(stdout).toContain("num_layers");
  expect(stdout).not.toContain("\x1b");
});

test("what a recipe prints stays out of the JSON", async () => {
  const cwd = folder({
    "chatty.ts": `import { command, defineRecipe } from "recipe-run";
      console.log("loading");
      export default defineRecipe({ task: command(["true"]), config: { a: 1 } });`,
  });
  const { stdout, stderr } = await recipe(cwd, ["plan", "chatty.ts", "--json"]);
  expect([JSON.parse(stdout).config, stderr]).toEqual([{ a: 1 }, "loading"]);
});

test("a recipe that waits for ever is a failure, and not a silent success", async () => {
  const { exitCode, stderr } = await recipe(folder({ "stuck.ts": "await new Promise(() => {});" }), [
    "plan",
    "stuck.ts",
  ]);
  expect([exitCode, stderr]).toEqual([2, "error: stuck.ts: it awaits something that never comes"]);
});
