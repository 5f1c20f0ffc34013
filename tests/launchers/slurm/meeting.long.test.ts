import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { useCluster } from "../../support/cluster.ts";
import { project, succeeds } from "./project.ts";

const cluster = useCluster();

const ALL_REDUCE = `import os, socket, datetime, torch, torch.distributed as dist
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
names = ("NODE_RANK", "MASTER_ADDR", "GLOO_SOCKET_IFNAME")
print("sum", int(total), "on", socket.gethostname(), *(os.environ.get(name) for name in names))
dist.destroy_process_group()
`;
const SHOW = 'import os; print("sum", os.environ["MASTER_ADDR"], os.environ.get("GLOO_SOCKET_IFNAME"))';

const resolving = () => "192.0.2.11 node1\n192.0.2.12 node2";
const toLoopback = (node) => `127.0.1.1 ${node}\n${resolving().replace(new RegExp(`.* ${node}`), "")}`;
const unknown = () => "";
const secondNodeFirst = { distribution: "arbitrary", nodelist: "node2,node1" };

/** What each rank prints, when each node's /etc/hosts is what `hostsOf` gives. */
async function meet(hostsOf, settings, { program = ALL_REDUCE, flags = ["--nnodes=2"] } = {}) {
  for (const node of ["node1", "node2"]) {
    writeFileSync(join(cluster.dir, `etc/hosts.${node}`), `127.0.0.1 localhost\n192.0.2.10 login\n${hostsOf(node)}\n`);
  }
  const lab = project(cluster, settings, { "meet.py": program });
  await succeeds(lab.cli(["exec", "--on", "lab", ...flags, "meet.py"]));
  const logs = lab.runs()[0].remote("attempts/0/logs");
  return readdirSync(logs).map((file) => /(?<=^sum ).*/m.exec(readFileSync(join(logs, file), "utf8"))?.[0]);
}

test.each([
  ["node names do not resolve", unknown],
  ["each host's name points to 127.0.1.1", toLoopback],
])("ranks meet although %s", async (_, hosts) => {
  expect(await meet(hosts, {})).toEqual(["3 on node1 0 192.0.2.11 eth0", "3 on node2 1 192.0.2.11 eth0"]);
});

test("ranks meet although rank 0 is not on the first node", async () => {
  const printed = await meet(resolving, { srun: secondNodeFirst });
  expect(printed).toEqual(["3 on node2 0 192.0.2.12 None", "3 on node1 1 192.0.2.12 None"]);
});

test("ranks meet in an unguarded job, with rank 0 on the second node and both names on loopback", async () => {
  const printed = await meet(toLoopback, { srun: secondNodeFirst, node: false });
  expect(printed).toEqual(["3 on node2 0 192.0.2.12 eth0", "3 on node1 1 192.0.2.12 eth0"]);
});

test("rank 0 learns its address from another node, where Slurm too knows its node by loopback", async () => {
  const loopback =
    'import os; os.environ["SLURMD_NODENAME"] == "node1" and os.environ.update(SLURM_LAUNCH_NODE_IPADDR="127.0.1.1")';
  await cluster.asUser(`mkdir site; echo '${loopback}' >site/sitecustomize.py`);
  const env = { PYTHONPATH: "/run/cluster/home/site" };
  expect(await meet(toLoopback, { env }, { program: SHOW })).toEqual(["192.0.2.11 eth0", "192.0.2.11 eth0"]);
});

test("the user's own address and interface stay", async () => {
  const flags = ["--nnodes=2", "-o", "+launcher.env.MASTER_ADDR=mine"];
  expect(await meet(unknown, { env: { GLOO_SOCKET_IFNAME: "ib0" } }, { program: SHOW, flags })).toEqual([
    "mine ib0",
    "mine ib0",
  ]);
});

test("a job on one node whose name does not resolve meets on loopback", async () => {
  expect(await meet(unknown, {}, { program: SHOW, flags: [] })).toEqual(["127.0.0.1 None"]);
});
