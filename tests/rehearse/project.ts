import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { folder, recipe, root } from "../support/cli.ts";

const recipeOf = (module) => `
import { defineRecipe, pythonFunction, stepCounts } from "recipe-run";
export default defineRecipe({
  task: pythonFunction("${module}.main"),
  config: {
    forget: "nothing", seed: 1 as number | null, noise: 0.0, steps: 30, save_every: 4, hang_at: 0,
    out: "\${run:dir}", published: "published",
  },
  callbacks: [stepCounts()],
});`;

/** A project with the recipes `loop`, which needs no PyTorch, and `torch_loop`. */
export function loops(files = {}) {
  const dir = folder({
    "recipe.yaml": "",
    "recipes/loop.ts": recipeOf("loop"),
    "recipes/torch_loop.ts": recipeOf("torch_loop"),
    ...files,
  });
  cpSync(join(root, "tests/fixtures/rehearse"), dir, { recursive: true });
  return {
    dir,
    /** Everything that the command prints. */
    async rehearse(args, exitCode, options = {}) {
      const result = await recipe(dir, ["rehearse", ...args], { all: true, ...options });
      expect(result.exitCode, result.all).toBe(exitCode);
      return result.all;
    },
    runs: (name = "loop") => (existsSync(join(dir, "runs", name)) ? readdirSync(join(dir, "runs", name)) : []),
    files: () => readdirSync(dir, { recursive: true }).sort(),
  };
}

export const suspects = (output) => [...output.matchAll(/^Probably not restored: (.*)\.$/gm)].map(([, part]) => part);
