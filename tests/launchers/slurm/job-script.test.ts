import { describe, expect, test } from "vitest";
import { SlurmLauncher } from "../../../launchers/slurm/launcher.ts";
import { clusterSchema } from "../../../schemas/cluster.ts";
import { command, compile, defineRecipe, secret } from "../../../src/index.ts";
import { RunFolder } from "../../../src/runs/store/folder.ts";

const recipe = defineRecipe({ task: command(["true"]), config: { token: secret("TOKEN") } });
const lab = { ssh: { host: "lab", config: "/a/dry/run/reads/no/config" }, dir: "/scratch/me/recipe" };

async function dryRun(settings, points = [[]], options = {}, notices = []) {
  const launcher = new SlurmLauncher("lab", clusterSchema.parse({ ...lab, ...settings }), {
    notice: (line) => notices.push(line),
  });
  const launches = points.map((overrides, index) => {
    const id = `20260101-120000-abcdef${points.length > 1 ? `-${index}` : ""}`;
    const record = { id, recipe: "train", created: 1767268800, launcher: launcher.handle("train", id) };
    return { run: new RunFolder("/unmade", record), attempt: 0, plan: compile(recipe, overrides) };
  });
  const script = await launcher.describe(launches, { code: { hash: "c0de", files: [] }, ...options });
  return script.replace(/package\/\w{16}/g, "package/HASH");
}

const directivesOf = (script) => script.match(/(?<=^#SBATCH ).*/gm);
const srunOf = (script) => /^ +srun [\s\S]*?(?= &$)/m.exec(script)[0];

test("the whole script is as recorded", async () => {
  const settings = {
    python: "/opt/venv/bin/python",
    setup: ["module load cuda"],
    vars: { data: "/scratch/me/data" },
    links: { data: "/scratch/me/data" },
    env: { NCCL_DEBUG: "WARN" },
    partition: "gpu",
    cpus_per_task: 8,
    sbatch: { exclusive: true },
  };
  const script = await dryRun(settings, [["launcher.nodes=2", "launcher.gpus_per_node=8", "launcher.time=4h"]]);
  await expect(`${script}\n`).toMatchFileSnapshot("../../fixtures/job.sbatch");
});

test("only options that were set become directives, and the recipe's beat the cluster's", async () => {
  const ours = (await dryRun({}).then(directivesOf)).map((directive) => directive.split("=")[0]);
  expect(ours.join(" ")).toBe("--job-name --output --nodes --ntasks-per-node --signal --requeue --open-mode --export");
  const settings = { account: "a", qos: "q", sbatch: { exclusive: true, mail_type: "END", partition: "p" } };
  const overrides = ["launcher.qos=mine", "launcher.partition=mine", "+launcher.sbatch.exclusive=false"];
  const added = directivesOf(await dryRun(settings, [overrides])).slice(ours.length);
  expect(added.sort()).toEqual(["--account=a", "--mail-type=END", "--partition=mine", "--qos=mine"]);
});

test.each([
  ["12:00:00", "12:00:00"],
  ["2-12", "2-12:00:00"],
  ["90m", "01:30:00"],
  ["4h", "04:00:00"],
  ["61s", "00:02:00"],
])("the time %s is Slurm's %s", async (time, expected) => {
  expect(directivesOf(await dryRun({}, [[`launcher.time=${time}`]]))).toContain(`--time=${expected}`);
});

test.each([
  [{}, ["launcher.time=4:00"], "ambiguous"],
  [{}, ["launcher.mem=64"], "write 64G"],
  [{ sbatch: { comment: "a\n#SBATCH --nodes=9" } }, [], "cannot hold a newline"],
  [{ sbatch: { "comment=x --nodes": 9 } }, [], "is not the long name of an option"],
  [{ sbatch: { nodes: 9 } }, [], "set launcher.nodes"],
  [{}, ["launcher.account=${secret:TOKEN}"], "launcher.account cannot be a secret"],
  [{}, ["launcher.python=.venv/bin/python"], "python must be a name on PATH"],
  [{ dir: "$SCRATCH/recipe" }, [], "must start with / or ~/"],
  [{ links: { "../up": "/data" } }, [], "links"],
  [{ links: { data: "data" } }, [], "must start with / or ~/"],
  [{ links: { data: "/data", "data/raw": "/raw" } }, [], "one link cannot lie under another"],
  [{ dir: "~/recipe", sbatch: { chdir: "/tmp" } }, [], "write the dir of lab in full"],
])("%j with %j is refused", async (settings, overrides, message) => {
  await expect(dryRun(settings, [overrides])).rejects.toThrow(message);
});

test("a sweep is an array for each set of resources", async () => {
  const points = [["launcher.nodes=1"], ["launcher.nodes=2"], ["launcher.nodes=1"]];
  const script = await dryRun({}, points, { maxParallel: 2 });
  expect(directivesOf(script).filter((line) => /array|--nodes/.test(line))).toEqual([
    "--array=0-1%2",
    "--nodes=1",
    "--nodes=2",
  ]);
  expect(script).toContain('mapfile -t recipe_runs <"$recipe_job/0.runs"');
});

describe("a container gets the run's folders and the links' targets", () => {
  const inContainer = async (runtime, image) =>
    srunOf(await dryRun({ links: { data: "~/my data" }, container: { runtime, image, mounts: ["/a:/b:ro", "/c"] } }));

  test("under Pyxis", async () => {
    expect(await inContainer("pyxis", "nvcr.io#nvidia/pytorch:25.01-py3")).toMatchInlineSnapshot(`
      "    srun --ntasks=1 --kill-on-bad-exit=1 --wait=0 --export=ALL \\
          --container-image='nvcr.io#nvidia/pytorch:25.01-py3' --container-mounts=/scratch/me/recipe:/scratch/me/recipe,"$HOME"/'my data':"$HOME"/'my data',/a:/b:ro,/c:/c --container-workdir="$RECIPE_PROJECT_DIR" \\
          bash "$RECIPE_PACKAGE_DIR/launchers/slurm/shell/task.sh" "RECIPE_CACHE=\${RECIPE_CACHE:-$recipe_dir/cache}" -- \\
          python3 -u "$RECIPE_PACKAGE_DIR/worker/recipe_worker/__main__.py""
    `);
  });

  test("under Apptainer", async () => {
    expect(await inContainer("apptainer", "~/torch.sif")).toMatchInlineSnapshot(`
      "    srun --ntasks=1 --kill-on-bad-exit=1 --wait=0 --export=ALL \\
          bash "$RECIPE_PACKAGE_DIR/launchers/slurm/shell/task.sh" -- \\
          apptainer exec \${CUDA_VISIBLE_DEVICES:+--nv} --pwd "$RECIPE_PROJECT_DIR" --bind /scratch/me/recipe:/scratch/me/recipe --bind "$HOME"/'my data':"$HOME"/'my data' --bind /a:/b:ro --bind /c:/c ~/torch.sif \\
          python3 -u "$RECIPE_PACKAGE_DIR/worker/recipe_worker/__main__.py""
    `);
  });
});

test("a grace that would fill the time limit is shortened, with a warning", async () => {
  const notices = [];
  const script = await dryRun({ grace: 120 }, [["launcher.time=2m"]], {}, notices);
  expect(directivesOf(script)).toContain("--signal=B:USR1@30");
  expect(notices.join()).toContain("a grace of 120 s would fill the whole time limit");
});
