import { execa } from "execa";
import { expect, test } from "vitest";
import { catalog } from "../../src/cli/catalog.ts";
import { buildProgram } from "../../src/cli/program.ts";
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

test.each([
  [["plan", "tiny_llama", "--optim.lr=1"], "write optim.lr=1, with no dashes.\n`recipe help plan` lists"],
  [["run", "tiny_llama", "--learning_rate", "3"], "write learning_rate=VALUE, with no dashes"],
  [["logs", "latest", "--lines"], "unknown option '--lines'\n`recipe help logs` lists"],
  [["run"], "missing required argument 'recipe'\n`recipe help run` lists"],
  [["launch"], "`recipe help` lists the commands"],
  [["tokenize", "tiny_llama", "--detach"], "--detach needs --on CLUSTER"],
  [["export", "latest", "--to", "model", "-o", "launcher.time=1h"], "launcher.time=1h applies only to a job"],
])("%j is refused with a way out", async (args, advice) => {
  expect(await recipe(folder(), args)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(advice) });
});

test("every command's example is accepted by that command", async () => {
  for (const { example } of Object.values(catalog).flatMap(Object.values)) {
    const [name, ...args] = example.split(" ");
    const program = await buildProgram((wanted) => wanted === name);
    const ran = [];
    program.commands.find((command) => command.name() === name).action(() => void ran.push(name));
    await program.parseAsync([name, ...args], { from: "user" });
    expect(ran).toEqual([name]);
  }
});

test("the commands agree with each other about their flags", async () => {
  const { commands } = await buildProgram(() => true);
  const has = (command, flag) => command.options.some(({ long }) => long === flag);
  const lacking = (flag, among = commands) => among.filter((one) => !has(one, flag)).map((one) => one.name());
  const taking = (name) => commands.filter((one) => one.registeredArguments.some((each) => each.name() === name));
  expect(lacking("--json")).toEqual(["completion", "login", "ui"]);
  expect(lacking("--override", taking("overrides"))).toEqual([]);
  expect(lacking("--config-name", taking("recipe"))).toEqual([]);
  const launching = commands.filter((one) => has(one, "--detach"));
  expect([...lacking("--dry-run", launching), ...lacking("--skip-preflight", launching)]).toEqual([]);
});

test("schema takes another primary config", async () => {
  const cwd = folder({ "conf/config.yaml": "lr: 1", "conf/eval.yaml": "split: test" });
  const { stdout } = await recipe(cwd, ["schema", "conf/config.yaml", "--config-name", "eval"]);
  expect(Object.keys(JSON.parse(stdout).properties)).toEqual(["split", "launcher"]);
});

test("tokenize --on prints its job in a dry run", async () => {
  const cwd = folder({ "recipe.yaml": "clusters: { lab: { dir: /scratch/me, partition: cpu } }" });
  const { stdout, exitCode } = await recipe(cwd, ["tokenize", "tiny_llama", "--on", "lab", "--dry-run"]);
  expect([exitCode, stdout]).toEqual([0, expect.stringContaining("#SBATCH --partition=cpu")]);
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
