import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { folder, until } from "../../support/cli.ts";
import { execShell, freePort, read, sortedLines, untilWritten } from "./support.ts";

const onStatic = (port, node) => `--nnodes=2 --node-rank=${node} --master-port=${port}`;
const onC10d = (port) => `--nnodes=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:${port}`;
const backends = [
  ["static", onStatic],
  ["c10d", onC10d],
];

/** Connects as a port scanner would, with words that mean nothing. */
function untilListening(port) {
  return until(async () => {
    const socket = connect(port, "127.0.0.1");
    const connected = await once(socket, "connect").catch(() => undefined);
    socket.on("error", () => {}).end("GET / HTTP/1.0\r\n\r\n");
    return connected;
  });
}

test("nodes may differ in their number of workers, and come in any order", async () => {
  const [dir, port] = [folder(), await freePort()];
  const script = "echo $GROUP_RANK $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE";
  const nodes = await Promise.all([
    execShell(dir, `${onStatic(port, 1)} --nproc-per-node=1`, script),
    execShell(dir, `${onStatic(port, 0)} --nproc-per-node=2`, script),
  ]);
  expect(nodes.flatMap(({ stdout }) => sortedLines(stdout))).toEqual(["1 2/3 0/1", "0 0/3 0/2", "0 1/3 1/2"]);
});

test.each(backends)("under %s, a failure on one node ends the other, and both pass on its code", async (_, flags) => {
  const [dir, port] = [folder(), await freePort()];
  const script = "[ $RANK = 1 ] && exit 7; sleep 600";
  const nodes = await Promise.all([0, 1].map((node) => execShell(dir, flags(port, node), script)));
  expect(nodes.map(({ exitCode }) => exitCode)).toEqual([7, 7]);
  expect(nodes.map(({ stderr }) => stderr)).toContain("error: rank 1, on node 1, exited with code 7");
});

test.each(backends)("under %s, all nodes restart together, even one that had finished", async (_, flags) => {
  const [dir, port] = [folder(), await freePort()];
  const script = `n=$TORCHELASTIC_RESTART_COUNT; echo $n >>tries-$RANK; [ $RANK = 0 ] && exit
    until grep -qs $n tries-0; do sleep 0.02; done; [ $n = 2 ]`;
  const nodes = await Promise.all(
    [0, 1].map((node) => execShell(dir, `${flags(port, node)} --max-restarts=5`, script)),
  );
  expect(nodes.map(({ exitCode }) => exitCode)).toEqual([0, 0]);
  expect([read(dir, "tries-0"), read(dir, "tries-1")]).toEqual(["0\n1\n2\n", "0\n1\n2\n"]);
});

test.each([0, 1])("when node %i's launcher is killed, the other ends its workers", async (victim) => {
  const [dir, port] = [folder(), await freePort()];
  const nodes = [0, 1].map((node) => execShell(dir, onStatic(port, node), "echo up >$RANK; sleep 600"));
  await untilWritten(dir, "0", "1");
  nodes[victim].kill("SIGKILL");
  const { exitCode, stderr } = await nodes[1 - victim];
  expect([exitCode, stderr]).toEqual([3, expect.stringContaining("Another node's launcher was stopped")]);
});

test("a launcher of another job is turned away, and the job goes on waiting for its own", async () => {
  const [dir, port] = [folder(), await freePort()];
  const first = execShell(dir, `${onC10d(port)} --rdzv-id=41`, "echo $RANK");
  await untilListening(port);
  const stranger = await execShell(dir, `${onC10d(port)} --rdzv-id=42`, "true");
  expect([stranger.exitCode, stranger.stderr]).toEqual([2, expect.stringContaining("--rdzv-id 41, and this one 42")]);
  const second = await execShell(dir, `${onC10d(port)} --rdzv-id=41 --node-rank=0`, "echo $RANK");
  expect([(await first).stdout, second.stdout]).toEqual(["0", "1"]);
});

test("a node that waits in vain gives up, and says how many came", async () => {
  const flags = `${onC10d(await freePort())} --rdzv_conf=join_timeout=3.5`;
  const { exitCode, stderr } = await execShell(folder(), flags, "true");
  expect([exitCode, stderr]).toEqual([3, expect.stringContaining("within 3.5 s: 1 of 2 have come")]);
});

test("Ctrl-C ends the wait", async () => {
  const port = await freePort();
  const launcher = execShell(folder(), onStatic(port, 0), "true");
  await untilListening(port);
  process.kill(launcher.pid, "SIGINT");
  expect((await launcher).exitCode).toBe(130);
});

test("node 0 says so when its port is taken", async () => {
  const port = await freePort();
  const server = createServer().listen(port, "127.0.0.1");
  onTestFinished(() => server.close());
  const { exitCode, stderr } = await execShell(folder(), onStatic(port, 0), "true");
  expect([exitCode, stderr]).toEqual([3, expect.stringContaining(`cannot listen at 127.0.0.1:${port}`)]);
});
