// Submitting to the test Kubernetes, beside `kubectl create` of the same Job.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { findKubernetesObstacle, kubernetesAt } from "../tests/support/kubernetes-cluster.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";

const obstacle = findKubernetesObstacle();
if (obstacle) {
  console.log(`Skipped: ${obstacle}`);
  process.exit(0);
}

const cluster = kubernetesAt(scratch());
// The runs ask for more GPUs than the node has, since their training would take the cores that are being measured.
const SUBMIT = ["run", "tiny_llama", "launcher.gpus_per_node=16", "data.global_batch_size=256", "--on", "lab"];

function timed(work) {
  const start = performance.now();
  work();
  return (performance.now() - start) / 1000;
}

/** Gives the seconds of a submission, and of `kubectl create` just afterwards. */
function submit(namespace, cwd) {
  const { env } = namespace;
  const recipe = (flag) => execute(process.execPath, [bin, ...SUBMIT, flag], { cwd, env });
  const input = String(parseAllDocuments(recipe("--dry-run"))[0]);
  const create = [`--kubeconfig=${namespace.settings().kubeconfig}`, "create", "--filename=-"];
  return [timed(() => recipe("--detach")), timed(() => execute("kubectl", create, { env, input }))];
}

function compare(label, pairs, target) {
  const [ours, kubectl] = [0, 1].map((side) => median(pairs.map((pair) => pair[side])));
  const detail = `${ours.toFixed(2)} and ${kubectl.toFixed(2)} s`;
  report(`${label}, less kubectl create`, ours - kubectl, { ...target, unit: " s", detail });
}

await cluster.up();
try {
  const [cold, idle, warm] = [[], [], []];
  for (const name of ["one", "two", "three"]) {
    const namespace = await cluster.namespace(name);
    const cwd = scratch();
    // The image has no Node, so it is sent.
    const lab = namespace.settings({ node: undefined, setup: ["node() { false; }"] });
    writeFileSync(join(cwd, "recipe.yaml"), JSON.stringify({ clusters: { lab } }));
    cold.push(submit(namespace, cwd));
    for (let round = 0; round < 3; round++) warm.push(submit(namespace, cwd));
    await namespace.kubectl(["delete", "jobs", "--all", "--cascade=foreground"]);
    idle.push(submit(namespace, cwd));
  }
  compare("a first submission, to an empty claim", cold);
  compare("a submission that has to start the access pod", idle);
  compare("a warm submission", warm, { atMost: 2 });
} finally {
  await cluster.down();
}
