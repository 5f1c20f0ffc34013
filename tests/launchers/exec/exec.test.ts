import { chmodSync, readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder } from "../../support/cli.ts";
import { exec, execShell, freePort, read, sortedLines } from "./support.ts";

function programs(files) {
  const dir = folder(files);
  for (const name of Object.keys(files)) chmodSync(join(dir, name), 0o755);
  return dir;
}

test("all after the script is passed on untouched, and flags may have underscores or be abbreviated", async () => {
  const dir = programs({ show: '#!/bin/sh\n[ "$RANK" = 0 ] || printf "%s|" "$WORLD_SIZE" "$@"' });
  const args = ["--help", "--nproc_per_node", "-m", "--", "a b", "", "${local_rank}", "$$", "--on=x", "-V"];
  const { stdout, exitCode } = await exec(dir, ["--nproc_per", "2", "--nnode=1:1", "--no_python", "./show", ...args]);
  expect([stdout, exitCode]).toEqual([`2|${args.join("|")}|`, 0]);
});

test.each([
  ["./show -- --r=16", "--r=16|"],
  ["./show -- -- a", "--|a|"],
  ["-- ./show -- a", "--|a|"],
  ["./show a -- b", "a|--|b|"],
])("as in torchrun, one -- beside the script is dropped: %s", async (line, expected) => {
  const dir = programs({ show: '#!/bin/sh\nprintf "%s|" "$@"' });
  expect((await exec(dir, ["--no-python", ...line.split(" ")])).stdout).toBe(expected);
});

test("PET_ variables stand in for flags, and a flag beats its variable", async () => {
  const env = { PET_NPROC_PER_NODE: "cpu", PET_NO_PYTHON: "1", PET_MODULE: "0", PET_NNODES: "1:4", PET_ROLE: "t" };
  const { stdout } = await exec(folder(), ["--nnodes=1", "sh", "-c", "echo $ROLE_NAME"], { env });
  expect(sortedLines(stdout)).toEqual(Array(availableParallelism()).fill("t"));
});

test("gpu counts the GPUs that CUDA_VISIBLE_DEVICES leaves", async () => {
  const dir = programs({ "nvidia-smi": "#!/bin/sh\nseq 0 7" });
  const env = { PATH: `${dir}:${process.env.PATH}`, CUDA_VISIBLE_DEVICES: "1,4,5" };
  const { stdout } = await execShell(dir, "--nproc-per-node gpu", "echo $LOCAL_RANK", { env });
  expect(sortedLines(stdout)).toEqual(["0", "1", "2"]);
});

test("a script runs under the Python beside torchrun", async () => {
  const dir = programs({ "bin/torchrun": "", "bin/python3": '#!/bin/sh\necho beside "$@"' });
  const env = { PATH: `${dir}/bin:${process.env.PATH}`, RECIPE_PYTHON: undefined };
  expect((await exec(dir, ["-m", "pkg.train", "-x"], { env })).stdout).toBe("beside -u -m pkg.train -x");
});

test("the first failure stops the other ranks, and its code is passed on", async () => {
  const { exitCode, stderr } = await execShell(folder(), "--nproc-per-node=3", "[ $RANK = 1 ] && exit 7; sleep 600");
  expect([exitCode, stderr]).toEqual([7, "error: rank 1 exited with code 7"]);
});

test("a failure restarts all ranks, as often as allowed, with logs for each attempt", async () => {
  const dir = folder();
  const script = "echo try $TORCHELASTIC_RESTART_COUNT >&2; exit $((5 + TORCHELASTIC_RESTART_COUNT))";
  const { exitCode, stderr } = await execShell(dir, "--max_restarts=2 --log-dir logs --rdzv-id job -r 2", script);
  const [run] = readdirSync(join(dir, "logs"));
  expect(exitCode).toBe(7);
  expect(read(dir, `logs/${run}/attempt_1/0/stderr.log`)).toBe("try 1\n");
  expect(stderr).toContain(`its log: ${dir}/logs/${run}/attempt_2/0/stderr.log`);
});

test("--tee shows whole lines and loses none", async () => {
  const script = "printf 'caf\\303'; sleep 0.05; printf '\\251\\n'; seq 20000; printf end";
  const launcher = execShell(folder(), "--nproc-per-node=2 --tee 1 --log-dir logs", script);
  const lines = (await launcher).stdout.split("\n").filter((line) => line.startsWith("[default1]:"));
  expect([lines.length, lines[0], lines.at(-1)]).toEqual([20_002, "[default1]:café", "[default1]:end"]);
});

test("eight launches at once get eight ports", async () => {
  const dir = folder();
  const script = "touch $MASTER_PORT.$$; until [ $(ls | wc -l) = 8 ]; do sleep 0.05; done; echo $MASTER_PORT";
  const launches = await Promise.all(Array.from({ length: 8 }, () => execShell(dir, "", script)));
  expect(new Set(launches.map(({ stdout }) => stdout)).size).toBe(8);
});

test("--master-addr and --master-port are obeyed", async () => {
  const port = await freePort();
  const flags = `--master_addr localhost --master_port ${port}`;
  expect((await execShell(folder(), flags, "echo $MASTER_ADDR:$MASTER_PORT")).stdout).toBe(`localhost:${port}`);
});
