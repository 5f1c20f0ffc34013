import { afterEach, expect, test, vi } from "vitest";
import { buildProgram } from "../../../src/cli/program.ts";

afterEach(() => vi.unstubAllEnvs());

async function refusal(line) {
  const program = await buildProgram((name) => name === "exec");
  for (const command of program.commands) command.configureOutput({ writeErr() {} });
  return program.parseAsync(["exec", ...line.split(" ")], { from: "user" }).then(
    () => "accepted",
    ({ message }) => message,
  );
}

test.each([
  ["--nnodes 1:4 x.py", "Elastic jobs (--nnodes MIN:MAX) are not supported"],
  ["--run_path x.py", "torchrun's --run-path is not supported"],
  ["--numa=node x.py", "torchrun's --numa-binding is not supported"],
  ["--rdzv_backend etcd x.py", "Allowed choices are static, c10d"],
  ["--rdzv-conf store_type=file x.py", "store_type is not supported"],
  ["--master 1 x.py", "--master could be any of --master-addr, --master-port"],
  ["--nproc-per-nodes 2 x.py", "Did you mean --nproc-per-node?"],
  ["--nproc-per-node 0 x.py", "1 or more"],
  ["--nproc-per-node xpu x.py", "a number, gpu, cpu or auto"],
  ["--tee 4 x.py", "1 (stdout), 2 (stderr)"],
  ["--master-port 70000 x.py", "from 0 to 65535"],
  ["--grace soon x.py", "Write seconds"],
  ["--signals-to-handle SIGTERM,SIGALRM x.py", "SIGALRM is not passed on"],
  ["-m --no-python x", "cannot have --no-python"],
  ["--standalone --nnodes 2 x.py", "--standalone means one node"],
  ["--nnodes 2 --node-rank 2 -m x", "the last node is 1"],
  ["--nnodes 2 --rdzv-backend c10d --rdzv-endpoint localhost:0 -m x", "With port 0"],
  ["--rdzv-endpoint :29500 -m x", "Write HOST or HOST:PORT"],
  ["--detach -m x", "--detach needs --on"],
  ["absent.py", "There is no script absent.py"],
])("recipe exec %s is refused, with the reason", async (line, reason) => {
  expect(await refusal(line)).toContain(reason);
});

test("a refusal names the PET_ variable that caused it", async () => {
  vi.stubEnv("PET_NNODES", "1:4");
  expect(await refusal("x.py")).toContain("PET_NNODES");
  vi.stubEnv("PET_VIRTUAL_LOCAL_RANK", "1");
  expect(await refusal("x.py")).toContain("--virtual-local-rank (set by PET_VIRTUAL_LOCAL_RANK)");
});
