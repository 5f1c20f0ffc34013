import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { folder, recipe, writeFiles } from "../support/cli.ts";

/** The file of a pipeline. `stages` is source text, in which `call("module.function", config)` is a Python stage. */
export const flowOf = (stages, before = "") => `
import { command, defineCallback, definePipeline, defineRecipe, pythonFunction, secret, z } from "recipe-run";
const call = (target, config = {}, more = {}) =>
  defineRecipe({ task: pythonFunction(target, { instantiate: false }), config, ...more });
${before}
export default definePipeline({
  stages: {
    ${stages}
  },
});
`;

/** What the tests do with a project whose pipeline is `flow`. */
export function pipelineIn(dir, cli, flags = []) {
  async function command(args, { exitCode = 0, ...options } = {}) {
    const result = await cli(args, { ...options, all: true });
    expect(result.exitCode, result.all).toBe(exitCode);
    return result;
  }
  const json = async (args, options) => JSON.parse((await command([...args, "--json"], options)).stdout);
  const run = (args = [], options = {}) => json(["run", "flow", ...flags, ...args], options);
  return {
    ...{ dir, cli, command, json, run },
    write: (files) => writeFiles(dir, files),
    edit(file, old, now) {
      const text = readFileSync(join(dir, file), "utf8");
      expect(text).toContain(old);
      writeFiles(dir, { [file]: text.replace(old, now) });
    },
    status: async (id) => JSON.parse((await cli(["status", id, "--json"])).stdout),
    /** Why each stage would run. Those that would be reused are left out. */
    async reasons(args = [], options = {}) {
      const { stages } = await run([...args, "--dry-run"], options);
      return Object.fromEntries(
        Object.entries(stages).flatMap(([name, { reason }]) => (reason ? [[name, reason]] : [])),
      );
    },
  };
}

export function localPipeline(stages, files = {}, before = "") {
  const dir = folder({ "recipe.yaml": "", "recipes/flow.ts": flowOf(stages, before), ...files });
  return pipelineIn(dir, (args, options) => recipe(dir, args, options));
}

/** One field of each stage of a status. */
export const each = ({ stages }, field) =>
  Object.fromEntries(Object.entries(stages).map(([name, stage]) => [name, stage[field]]));
