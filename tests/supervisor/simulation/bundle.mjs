import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/**
 * Bundles the simulator with the real core, and loads it. A `mutation` is `{ file, from, to }`: it replaces one piece of
 * text in one source file, in the bundle alone.
 */
export async function loadSimulator(mutation) {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL("schedule.ts", import.meta.url))],
    bundle: true,
    write: false,
    format: "cjs",
    platform: "node",
    packages: "external",
    logLevel: "silent",
    plugins: mutation ? [mutating(mutation)] : [],
  });
  const module = { exports: {} };
  new Function("module", "require", outputFiles[0].text)(module, createRequire(import.meta.url));
  return module.exports;
}

function mutating({ file, from, to }) {
  const target = fileURLToPath(new URL(`../../../${file}`, import.meta.url));
  const parts = readFileSync(target, "utf8").split(from);
  if (parts.length !== 2) throw new Error(`${file} must contain this text exactly once: ${from}`);
  const load = ({ path }) => (path === target ? { contents: parts.join(to), loader: "ts" } : undefined);
  return { name: "mutation", setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, load) };
}
