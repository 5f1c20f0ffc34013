import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** The real code that decides when a pod gives up reads and writes a few files itself. */
const onModelledClaim = {
  name: "claim",
  setup(bundler) {
    const claim = { path: fileURLToPath(new URL("kubernetes-claim.ts", import.meta.url)) };
    const usesClaim = /(pod\/pod|job\/own-attempts)\.ts$/;
    bundler.onResolve({ filter: /^node:fs$/ }, ({ importer }) => (usesClaim.test(importer) ? claim : undefined));
    // Real workers are never started, and their code would take longer to bundle than all the rest.
    bundler.onResolve({ filter: /process\/workers\.ts$/ }, () => ({ external: true, sideEffects: false }));
  },
};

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
    plugins: mutation ? [onModelledClaim, mutating(mutation)] : [onModelledClaim],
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
