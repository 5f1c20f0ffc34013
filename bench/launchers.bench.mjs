// Configuring, running locally, submitting and asking for a status, beside NeMo-Run and submitit.
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { devEnvironment, devPython } from "../scripts/dev-python.mjs";
import { root } from "../scripts/shell.mjs";
import { compare, launchersProject } from "./launchers/project.mjs";
import { peerEnvironment, scratch } from "./measure.mjs";
import { startSlurm } from "./test-cluster.mjs";

// NeMo-Run 0.11.1 cannot be imported with a later leptonai.
const nemoRunEnvironment = peerEnvironment("nemo-run==0.11.1", "leptonai==0.27.0");
const submititEnvironment = peerEnvironment("submitit==1.5.4");
const pythons = {
  recipe: devPython,
  nemoRun: join(nemoRunEnvironment, "bin/python"),
  submitit: join(submititEnvironment, "bin/python"),
};

const local = launchersProject({ pythons });
await compare(
  "configuring",
  {
    recipe: () => local.recipe("plan", "job", "lr=0.01"),
    submitit: () => local.submitit("configure"),
    "NeMo-Run": () => local.nemoRun("configure"),
  },
  { shows: /0\.01/ },
);
await compare(
  "running locally",
  {
    recipe: () => local.recipe("run", "job", "lr=0.01"),
    submitit: () => local.submitit("run"),
    "NeMo-Run": () => local.nemoRun("run"),
  },
  { rounds: 5 },
);

// Both peers ask sacct for a status, so the cluster keeps accounts.
const shared = { python: devEnvironment, "nemo-run": nemoRunEnvironment, submitit: submititEnvironment };
const cluster = startSlurm({ ...shared, "node/node": process.execPath, recipe: root }, ["--accounting"]);

// NeMo-Run's SSH library knows the cluster's key exchange only by its older name.
writeFileSync(join(cluster.dir, "sshd.d/kex.conf"), "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org\n");
// It sends its files with rsync, whose ssh has to know the test cluster's host key.
const tools = scratch({
  ssh: `#!/bin/sh\nexec /usr/bin/ssh -F /dev/null -o HostKeyAlias=login -o UserKnownHostsFile=${cluster.dir}/known_hosts "$@"\n`,
});
chmodSync(join(tools, "ssh"), 0o755);
const port = Number(/Port (\d+)/.exec(readFileSync(cluster.ssh.config, "utf8"))[1]);
const ssh = { host: "127.0.0.1", port, user: "tester", identity: join(cluster.dir, "id_ed25519") };
const remote = launchersProject({
  ssh: cluster.ssh,
  pythons,
  env: { PATH: `${tools}:${process.env.PATH}`, SSH_AUTH_SOCK: undefined },
});
await compare("submitting over SSH", {
  recipe: () => remote.recipe("run", "job", "lr=0.01", "--on", "lab", "--detach"),
  "NeMo-Run": () => remote.nemoRun("submit", JSON.stringify({ ...ssh, job_dir: "/run/cluster/home/nemo-run" })),
});
await compare(
  "a status over SSH",
  { recipe: () => remote.recipe("status", "latest"), "NeMo-Run": () => remote.nemoRun("status") },
  { shows: /pending/i },
);

const asTester = ["setpriv", "--reuid=tester", "--regid=tester", "--clear-groups", "env", "HOME=/run/cluster/home"];
console.log(
  cluster.exec(...asTester, "/run/opt/node/node", "/run/opt/recipe/bench/launchers/login-node.mjs").trimEnd(),
);
