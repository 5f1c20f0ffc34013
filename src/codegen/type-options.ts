import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { packageDir } from "../base/install-paths.ts";

export function libraryTypes(): string {
  return join(packageDir(), "dist/types/src/index.d.ts");
}

/** TypeScript's options for recipes, as in a tsconfig.json. They point at this installation, as the loader does. */
export function typeOptions() {
  const { resolve } = createRequire(join(packageDir(), "package.json"));
  const zod = dirname(resolve("zod/package.json"));
  return {
    target: "es2023",
    lib: ["es2023"],
    module: "esnext",
    moduleResolution: "bundler",
    moduleDetection: "force",
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    allowJs: true,
    allowImportingTsExtensions: true,
    resolveJsonModule: true,
    types: ["node"],
    typeRoots: [dirname(dirname(resolve("@types/node/package.json")))],
    paths: {
      "recipe-run": [libraryTypes()],
      "recipe-run/recipes/*": [join(packageDir(), "recipes/*")],
      zod: [join(zod, "index.d.cts")],
      "zod/v4": [join(zod, "v4/index.d.cts")],
    },
  };
}
