// Bundles the command and the library. Start-up time decides the settings: see docs/architecture.md.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { root } from "./shell.mjs";

/** Zod's index of locales is more than half of its size, and only English is used. */
const englishOnly = {
  name: "english-only",
  setup(bundler) {
    bundler.onLoad({ filter: /zod[\\/]v4[\\/]locales[\\/]index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    }));
  },
};

/** Commander loads Node's child_process for subcommands that are programs of their own, and we have none. */
const lazyChildProcess = {
  name: "lazy-child-process",
  setup(bundler) {
    bundler.onLoad({ filter: /commander[\\/]lib[\\/]command\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace(
        "require('node:child_process')",
        "{ get spawn() { return require('node:child_process').spawn; } }",
      ),
    }));
  },
};

/** Installed beside the bundle, since they hold native code or break when bundled. */
const external = ["esbuild", "ssh2", "ts-morph"];

/** A cluster has none of the external packages, and the supervisor calls none. */
const withoutExternal = {
  name: "without-external",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(${external.join("|")})$`) }, ({ path }) => ({
      path,
      namespace: "absent",
    }));
    bundler.onLoad({ filter: /./, namespace: "absent" }, () => ({ contents: "module.exports = {};" }));
  },
};

/** `import text from "./page.ts?bundled"` gives a script for a web page, with all that it imports. */
const browserScripts = {
  name: "browser-scripts",
  setup(bundler) {
    bundler.onResolve({ filter: /\?bundled$/ }, ({ path, resolveDir }) => ({
      path: relative(root, join(resolveDir, path.replace("?bundled", ""))),
      namespace: "browser",
    }));
    bundler.onLoad({ filter: /./, namespace: "browser" }, async ({ path }) => {
      const page = { platform: "browser", target: "es2022", banner: {}, plugins: [], write: false };
      const [{ text }] = await bundle({ entryPoints: [path], ...page });
      return { contents: text, loader: "text" };
    });
  },
};

const bundledPackages = new Set();

async function bundle(options) {
  const { metafile, outputFiles } = await build({
    absWorkingDir: root,
    bundle: true,
    minify: true,
    metafile: true,
    format: "esm",
    platform: "node",
    target: "node20",
    external,
    plugins: [englishOnly, browserScripts],
    // Bundled CommonJS dependencies call require() for Node's own modules.
    banner: { js: 'import{createRequire as __require}from"node:module";const require=__require(import.meta.url);' },
    logLevel: "warning",
    ...options,
  });
  for (const input of Object.keys(metafile.inputs)) {
    const folder = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0];
    if (folder) bundledPackages.add(folder);
  }
  return outputFiles;
}

function licenceOf(folder) {
  const file = readdirSync(join(root, folder)).find((name) => /^licen[cs]e/i.test(name));
  const { name, version, license } = JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8"));
  return `${name} ${version} (${license})\n\n${file ? readFileSync(join(root, folder, file), "utf8") : ""}`;
}

rmSync(join(root, "dist"), { recursive: true, force: true });
await Promise.all([
  bundle({
    entryPoints: { index: "src/index.ts", supervisor: "src/bin/supervisor.ts" },
    splitting: true,
    outdir: "dist",
  }),
  // The command is one function, which src/bin/start.ts runs from V8's code cache. Its modules still load on demand.
  bundle({
    entryPoints: ["src/bin/main.ts"],
    outfile: "dist/cli.cjs",
    format: "cjs",
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "bundleUrl" },
    banner: { js: '(function(require,bundleUrl,starterImport){"use strict";' },
    footer: { js: "})" },
    plugins: [englishOnly, browserScripts, lazyChildProcess],
  }),
  // The live view is a file of its own, so that no other command has to read its code, its script or its styles.
  bundle({ entryPoints: ["src/bin/ui.ts"], outfile: "dist/ui.mjs" }),
  // The supervisor and the driver of a search travel to a cluster, so each must be one file.
  bundle({
    entryPoints: ["src/bin/job.ts", "src/bin/search.ts"],
    outdir: "dist",
    outExtension: { ".js": ".mjs" },
    external: [],
    plugins: [englishOnly, withoutExternal],
  }),
]);
// The starter reads the command as ASCII, which is quicker. esbuild leaves other characters in regular expressions.
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const command = readFileSync(join(root, "dist/cli.cjs"), "utf8").replace(/[\u0080-\uffff]/g, escaped);
writeFileSync(join(root, "dist/cli.cjs"), command);
const buildId = createHash("sha256").update(command).digest("hex").slice(0, 16);
// The starter is CommonJS, which Node starts without setting up its loader of ES modules.
await bundle({
  entryPoints: ["src/bin/start.ts"],
  outfile: "dist/recipe.cjs",
  format: "cjs",
  define: { BUILD_ID: `"${buildId}"`, "import.meta.url": "starterUrl" },
  banner: { js: '"use strict";const starterUrl=require("node:url").pathToFileURL(__filename).href;' },
});
// Scripts and links may name the command by this path.
writeFileSync(join(root, "dist/recipe.js"), '#!/usr/bin/env node\nimport "./recipe.cjs";\n', { mode: 0o755 });
writeFileSync(join(root, "dist/THIRD-PARTY.txt"), [...bundledPackages].sort().map(licenceOf).join("\n\n"));
