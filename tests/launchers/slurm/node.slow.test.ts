import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { create } from "tar";
import { expect, test } from "vitest";
import { folder } from "../../support/cli.ts";
import { useCluster, withNode } from "../../support/cluster.ts";
import { project, succeeds } from "./project.ts";

const cluster = useCluster();
const NAN = ["loss=99", "hold_at=1"];
const ON_ARM = ["uname() { echo Linux aarch64; }"];

/** A download mirror on loopback, whose release for Arm holds this program. */
async function mirror(program, { checksum }, onTestFinished) {
  const name = `node-${process.version}-linux-arm64`;
  const dir = folder({ [`${name}/bin/node`]: program });
  chmodSync(join(dir, name, "bin/node"), 0o755);
  create({ file: join(dir, "release"), cwd: dir, gzip: true, sync: true }, [name]);
  const release = readFileSync(join(dir, "release"));
  const files = {
    [`/${process.version}/SHASUMS256.txt`]: `${checksum ?? createHash("sha256").update(release).digest("hex")}  ${name}.tar.gz\n`,
    [`/${process.version}/${name}.tar.gz`]: release,
  };
  const requests = [];
  const server = createServer(({ url }, response) => {
    requests.push(url);
    response.writeHead(files[url] ? 200 : 404).end(files[url]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return { requests, env: { NODEJS_ORG_MIRROR: `http://127.0.0.1:${server.address().port}/`, RECIPE_CACHE: folder() } };
}

test.concurrent("a cluster without Node gets this machine's, once, and again if it is damaged there", async () => {
  const lab = project(cluster, { node: undefined, dir: "~/own" });
  const first = await lab.submit("job", NAN);
  expect(first.stderr).toContain("Sent Node to lab");
  await first.left();
  expect(await first.status()).toMatchObject({ state: "failed", message: "lossBelow: the loss is 99" });
  expect((await lab.submit("shell")).stderr).not.toContain("Node");
  await lab.runs()[1].left();
  await cluster.asUser("echo >>own/node/$(ls own/node)");
  expect((await succeeds(lab.run("shell"))).stderr).toContain("Sent Node to lab");
});

test.concurrent("a Node on the cluster's PATH is used, and a setting that names no Node is refused", async () => {
  const onPath = project(cluster, { node: undefined, dir: "~/path", setup: [withNode] });
  expect((await succeeds(onPath.run("shell"))).stderr).not.toContain("Node");
  expect(await project(cluster, { node: "/bin/true" }).run("shell")).toMatchObject({
    exitCode: 3,
    stderr: expect.stringContaining("/bin/true does not run as Node 20"),
  });
});

test.concurrent("another platform gets Node's own release, which is downloaded once", async ({ onTestFinished }) => {
  const { requests, env } = await mirror('#!/bin/sh\nexec /run/opt/node/node "$@"', {}, onTestFinished);
  const run = await project(cluster, { node: undefined, dir: "~/arm", setup: ON_ARM }).submit("job", NAN, { env });
  await run.left();
  expect(await run.status()).toMatchObject({ state: "failed", message: "lossBelow: the loss is 99" });
  const other = await project(cluster, { node: undefined, dir: "~/arm2", setup: ON_ARM }).submit("shell", [], { env });
  expect(other.stderr).toContain("Sent Node to lab");
  expect(requests).toHaveLength(2);
});

test.concurrent.for([
  ["does not match its published checksum", "#!/bin/sh", { checksum: "0".repeat(64) }],
  ["release for linux-arm64 does not run there", "#!/bin/false", {}],
])("the job runs unguarded, and says so, if the download %s", async ([reason, program, faults], { onTestFinished }) => {
  const { env } = await mirror(program, faults, onTestFinished);
  const lab = project(cluster, { node: undefined, dir: `~/unguarded-${program.length}`, setup: ON_ARM });
  const { stderr } = await succeeds(lab.run("job", [], { env }));
  expect(stderr).toMatch(new RegExp(`${reason}\\. The job runs unguarded`));
});
