export const SETTINGS = `# Marks the project's folder.

# A run that asks for GPUs waits for those on which other programs are computing.
queue: { respect_others: true }

# To run on Slurm with \`recipe run NAME --on lab\`, name a cluster:
#
# clusters:
#   lab:
#     ssh: { host: login.example.org }
#     dir: /scratch/me/recipe
#     python: /opt/venv/bin/python
#     partition: gpu
#
# For one machine that has no Slurm, write kind: ssh in place of the partition. There is also kind: kubernetes.
`;

/** What git ignores also stays out of the code snapshot. */
export const GITIGNORE = `# These stay out of git, and out of the code that each run records.
/runs/
/report-*.html
.env
.venv/
__pycache__/
node_modules/
*.ckpt
*.pt
*.safetensors
`;

/** One recipe for a loop of the user's own, which needs only Python, and one for the built-in trainer. */
export const STARTER = {
  "recipes/hello.ts": `import { defineRecipe, finiteLoss, pythonFunction } from "recipe-run";

/** Runs hello.py, a training loop to replace with your own. */
export default defineRecipe({
  task: pythonFunction("hello.main"),
  config: { lr: 0.1, steps: 10 },
  callbacks: [finiteLoss()],
  groups: {
    experiment: {
      long: { lr: 0.01, steps: 200 },
    },
  },
});
`,
  "hello.py": `"""Gradient descent on a parabola. recipes/hello.ts runs it."""

from recipe_worker import Reporter


def main(config):
    reporter = Reporter()
    reporter.train_start(max_steps=config["steps"])
    step, x = 0, 1.0
    while step < config["steps"] and not reporter.should_stop():
        x -= config["lr"] * 2 * x
        step += 1
        reporter.step(step, loss=x * x)
    reporter.train_end(step)
`,
  "recipes/llama.ts": `import base from "recipe-run/recipes/tiny_llama.ts";

/** A tiny Llama on the built-in trainer, which needs PyTorch. */
export default base.with({
  data: { add_bos: true },
  optim: { lr: 1e-3 },
  trainer: { max_iter: 20 },
});
`,
};
