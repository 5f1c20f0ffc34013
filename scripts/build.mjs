// Bundles the command and the library. Start-up time decides the settings: see docs/architecture.md.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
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

const common = {
  absWorkingDir: root,
  bundle: true,
  minify: true,
  format: "esm",
  platform: "node",
  target: "node20",
  external: ["esbuild", "ssh2", "ts-morph"],
  plugins: [englishOnly],
  // Bundled CommonJS dependencies call require() for Node's own modules.
  banner: { js: 'import{createRequire as __require}from"node:module";const require=__require(import.meta.url);' },
  define: { __filename: "import.meta.url" },
  logLevel: "warning",
};

rmSync(join(root, "dist"), { recursive: true, force: true });
await build({
  ...common,
  entryPoints: { recipe: "src/cli/main.ts", index: "src/index.ts", supervisor: "src/cli/supervisor.ts" },
  splitting: true,
  outdir: "dist",
});
// The monitor that travels to a cluster must be one file.
if (existsSync(join(root, "src/cli/job-monitor.ts"))) {
  await build({ ...common, entryPoints: ["src/cli/job-monitor.ts"], outfile: "dist/job-monitor.mjs" });
}
