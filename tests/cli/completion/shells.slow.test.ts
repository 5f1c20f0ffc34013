import { chmodSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { bin, devPython, folder, recipe } from "../../support/cli.ts";
import { requireProgram } from "../../support/programs.ts";

// Types each line into an interactive shell on a terminal. The shell then reports the words that the line has become.
const TYPIST = `
import json, os, pty, re, select, sys
lines, command = json.loads(sys.argv[1]), sys.argv[2:]
pid, terminal = pty.fork()
if pid == 0: os.execv(command[0], command)
def wait_for(mark):
    seen = b""
    while not re.search(mark, seen, re.S):
        if not select.select([terminal], [], [], 30)[0]: sys.exit(f"stuck after {seen}")
        seen += os.read(terminal, 4096)
wait_for(b"ready>")
for number, line in enumerate(lines):
    os.write(terminal, f"{line}\\x01note {number} \\n".encode())
    wait_for(f"noted {number}.*ready>".encode())
os.close(terminal)
`;
const SETUP = `PS1='ready>'\nnote() { echo "\${*:3}" >>typed; echo "noted $1."; }\n`;

const dir = folder({
  "recipe.yaml": "clusters: { laboratory: { dir: /scratch } }",
  "bin/recipe": `#!/bin/sh\nexec "${process.execPath}" "${bin}" "$@"`,
  "recipes/broken.ts": "export default (",
  "recipes/chatty.ts": `
import { command, defineRecipe } from "recipe-run";
console.log("loading");
export default defineRecipe({
  task: command(["true"]),
  config: { rate: 1 },
  groups: { image: { "nvcr.io:25": {} }, size: { "very large": { width: 2 } } },
});`,
  "conf/config.yaml": "defaults: [{ db/engine: sqlite }]\nport: 1",
  "conf/db/engine/sqlite.yaml": "file: a",
  "conf/db/engine/postgres.yaml": "host: b",
  "train.py": "",
  "bash.rc": `${SETUP}eval "$(recipe completion bash)"`,
  ".zshrc": `${SETUP}bindkey -e\nautoload -U compinit && compinit -u -D\neval "$(recipe completion zsh)"`,
});
chmodSync(join(dir, "bin/recipe"), 0o755);

let runId = "";
beforeAll(async () => {
  runId = JSON.parse((await recipe(dir, ["run", "chatty", "--json"])).stdout).id;
});

// A `!` typed after the tab shows whether a space was added.
const cases = () => [
  ["expl\t!", "explain !"],
  ["run --dry\t", "run --dry-run"],
  ["run small_l\t", "run small_llama"],
  ["run --on lab\tsmall_llama exp\t\t", "run --on laboratory small_llama experiment=full"],
  ["run --on=lab\t", "run --on=laboratory"],
  ["plan tiny_llama tra\tmax_i\t5", "plan tiny_llama trainer.max_iter=5"],
  [
    "plan tiny_llama -m optim.lr=1 -o ++trainer.precision=fp32,b\t",
    "plan tiny_llama -m optim.lr=1 -o ++trainer.precision=fp32,bf16",
  ],
  ["explain tiny_llama data.seq\t!", "explain tiny_llama data.seq_length !"],
  ["plan chatty image=nvcr.io:\t", "plan chatty image=nvcr.io:25"],
  ["plan chatty size=\tw\t", "plan chatty size=very large width="],
  ["plan 'chatty' 'size=very l\t", "plan chatty size=very large"],
  ["plan conf/config.y\tdb/e\tp\tdb.engine.h\t", "plan conf/config.yaml db/engine=postgres db.engine.host="],
  ["plan broken zz\t", "plan broken zz"],
  ["exec --nproc_per_node 2 trai\t--dry\t", "exec --nproc_per_node 2 train.py --dry"],
  ["diff --format m\t", "diff --format markdown"],
  ["status 2\t", `status ${runId}`],
  ["resume la\tra\t", "resume latest rate="],
];

test.for([
  ["bash", ["--noprofile", "--rcfile", "bash.rc", "-i"]],
  ["zsh", ["-d", "-i"]],
])(
  "%s completes commands, flags, recipes, keys, options, values, clusters, runs and files",
  async ([name, args], { skip }) => {
    const shell = requireProgram(skip, name);
    const lines = cases().map(([typed]) => `recipe ${typed}`);
    const env = {
      PATH: `${dir}/bin:${process.env.PATH}`,
      HOME: dir,
      ZDOTDIR: dir,
      TERM: "vt100",
      NODE_EXTRA_CA_CERTS: undefined,
    };
    await execa(devPython, ["-c", TYPIST, JSON.stringify(lines), shell, ...args], { cwd: dir, env });
    const { stdout } = await execa("sh", ["-c", "cat typed; rm typed"], { cwd: dir });
    expect(stdout.split("\n")).toEqual(cases().map(([, completed]) => completed));
  },
);

test("a broken recipe has no candidates, and no complaint", async () => {
  const { exitCode, stdout, stderr } = await recipe(dir, ["completion", "bash", "--line=recipe run broken "]);
  expect([exitCode, stdout, stderr]).toEqual([0, "", ""]);
});
