import { join } from "node:path";
import { execa } from "execa";
import { devPython, root, writeFiles } from "../support/cli.ts";

/** Runs a program against the built library, with the recipe `loop` loaded, and gives what the program returns. */
export async function program(dir, body) {
  const text = `import * as library from ${JSON.stringify(join(root, "dist/index.js"))};
    const { compile, launch, launchSweep, listRuns, loadRecipe, openRun, openSweep } = library;
    const loop = await loadRecipe("loop");
    console.log(JSON.stringify(await (async () => { ${body} })()));`;
  writeFiles(dir, { "program.mjs": text });
  const { stdout } = await execa(process.execPath, ["program.mjs"], { cwd: dir, env: { RECIPE_PYTHON: devPython } });
  return JSON.parse(stdout);
}
