import { expect, test } from "vitest";
import { command, compile, defineRecipe, launch } from "../../src/index.ts";
import { folder } from "../support/cli.ts";

test("skipPreflight starts a run that asks for GPUs and files that this machine lacks", async () => {
  const cwd = folder({ "recipe.yaml": "" });
  const launcher = { gpus_per_node: 64, nproc_per_node: 1, requires: { files: ["/mounted/later"] } };
  const plan = compile(defineRecipe({ task: command(["true"]), config: {}, launcher }));
  await expect(launch(plan, { cwd })).rejects.toThrow(/64 GPUs[\s\S]*\/mounted\/later[\s\S]*skipPreflight: true/);
  const run = await launch(plan, { cwd, skipPreflight: true });
  expect(await run.wait()).toMatchObject({ state: "succeeded" });
});
