import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, folder } from "../../support/cli.ts";
import { exec, freePort, sortedLines } from "./support.ts";

const env = { GLOO_SOCKET_IFNAME: process.platform === "linux" ? "lo" : "lo0", OMP_NUM_THREADS: undefined };
const torchrun = (cwd, args) => execa(join(dirname(devPython), "torchrun"), args, { cwd, env, reject: false });
const ours = (cwd, args) => exec(cwd, args, { env });

const SHOW = `
import json, os, sys
shown = {name: value for name, value in os.environ.items() if any(word in name for word in ("RANK", "WORLD", "ROLE", "MASTER", "TORCHELASTIC", "NCCL", "OMP"))}
if "--sum" in sys.argv:
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    shown["sum"] = total.item()
    dist.destroy_process_group()
os.write(1, (json.dumps({**shown, "argv": sys.argv, "unbuffered": sys.stdout.write_through}) + "\\n").encode())
`;

/** What every rank saw, by rank. Of the variables in `varying`, only that they are set. */
async function seen(launchers, varying = []) {
  const results = await Promise.all(launchers);
  for (const { exitCode, stderr } of results) expect(exitCode, stderr).toBe(0);
  const own = ["TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_USE_AGENT_STORE", "TORCHELASTIC_SIGNALS_TO_HANDLE", ...varying];
  const ranks = results.flatMap(({ stdout }) => sortedLines(stdout).filter((line) => line.startsWith("{")));
  return ranks
    .map((line) => JSON.parse(line, (name, value) => (own.includes(name) ? "set" : value)))
    .sort((a, b) => a.RANK - b.RANK);
}

test("on one node, workers get torchrun's environment and arguments", async () => {
  const dir = folder({ "show.py": SHOW });
  const args = ["--standalone", "--nproc_per_node=auto", "--max-restarts=2", "--role=t", "show.py"];
  args.push("--", "--r=16", "-m", "--", "--a=b c", "");
  const varying = ["MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"];
  const [expected, actual] = await Promise.all([torchrun, ours].map((launch) => seen([launch(dir, args)], varying)));
  expect(expected).not.toEqual([]);
  expect(actual).toEqual(expected);
});

test.each([
  ["static", (port, node) => [`--node_rank=${node}`, "--master_addr=127.0.0.1", `--master_port=${port}`], []],
  [
    "c10d",
    (port) => ["--rdzv_backend=c10d", `--rdzv_endpoint=127.0.0.1:${port}`, "--rdzv_id=7", "--local_addr=127.0.0.1"],
    ["MASTER_PORT"],
  ],
])("two %s launchers give torchrun's environment and result", async (_, flags, varying) => {
  const [dir, port] = [folder({ "show.py": SHOW }), await freePort()];
  const pair = (launch) => [0, 1].map((node) => launch(dir, ["--nnodes=2", ...flags(port, node), "show.py", "--sum"]));
  const actual = await seen(pair(ours), varying);
  expect(actual.map(({ sum }) => sum)).toEqual([3, 3]);
  expect(actual).toEqual(await seen(pair(torchrun), varying));
});

test("--log-dir, --redirects, --tee and --local-ranks-filter put output where torchrun does", async () => {
  const script = `import os\nfor fd in (1, 2): os.write(fd, f"said {os.environ['RANK']} on {fd}\\n".encode())`;
  const flags = "--nproc-per-node=5 --rdzv-id=job --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --log-dir=logs";
  const routes = "--redirects=0:1,3:2 --tee=0:2,1:3,4:1 --local-ranks-filter=0,1,2";
  const [expected, actual] = await Promise.all(
    [torchrun, ours].map(async (launch) => {
      const dir = folder({ "say.py": script });
      const { stdout, stderr } = await launch(dir, [...`${flags} ${routes}`.split(" "), "say.py"]);
      const files = readdirSync(join(dir, "logs"), { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map(({ parentPath, name }) => join(parentPath, name))
        .map((file) => `${relative(dir, file).replace(/job_\w+/, "job_X")}: ${readFileSync(file, "utf8")}`);
      const said = (text) => sortedLines(text).filter((line) => line.includes("said"));
      return { stdout: said(stdout), stderr: said(stderr), files: files.sort() };
    }),
  );
  expect(actual.stdout).toEqual(["[default1]:said 1 on 1", "said 2 on 1"]);
  expect(actual).toEqual(expected);
});

test("-m pytest runs on every rank", async () => {
  const dir = folder({ "test.py": 'import os\ndef test_world(): assert os.environ["WORLD_SIZE"] == "2"' });
  const { stdout, exitCode } = await ours(dir, ["--nproc_per_node=2", "-m", "pytest", "-rs", "test.py"]);
  expect([exitCode, stdout.match(/1 passed/g)?.length]).toEqual([0, 2]);
});

test("the exception that @record keeps is shown with the failure", async () => {
  const script = `
from torch.distributed.elastic.multiprocessing.errors import record
@record
def main(): raise ValueError("no data")
main()`;
  const { exitCode, stderr } = await ours(folder({ "fail.py": script }), ["fail.py"]);
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("rank 0 exited with code 1\n  ValueError: no data")]);
});
