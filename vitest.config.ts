import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const shared = {
  globalSetup: "tests/support/cache.ts",
  setupFiles: "tests/support/each-file.ts",
  hookTimeout: 300_000,
};

const long = { ...shared, testTimeout: 900_000 };
const KUBERNETES = ["tests/launchers/kubernetes/*.long.test.ts"];

export default defineConfig({
  resolve: { alias: { "recipe-run": fileURLToPath(new URL("src/index.ts", import.meta.url)) } },
  test: {
    maxWorkers: 2,
    expect: { poll: { timeout: 60_000 } },
    projects: [
      {
        extends: true,
        test: {
          ...shared,
          name: "fast",
          include: ["tests/**/*.test.ts"],
          exclude: ["**/*.{slow,long}.test.ts"],
          testTimeout: 60_000,
          // Loading the source afresh for each file would take a third of the time.
          isolate: false,
        },
      },
      // Tests that need Python, a cluster or a browser.
      { extends: true, test: { ...shared, name: "slow", include: ["tests/**/*.slow.test.ts"], testTimeout: 600_000 } },
      // The cases that take longest, which `npm run test:long` runs.
      { extends: true, test: { ...long, name: "long", include: ["tests/**/*.long.test.ts"], exclude: KUBERNETES } },
      // A Kubernetes cluster needs a small machine to itself.
      {
        extends: true,
        test: { ...long, name: "kubernetes", include: KUBERNETES, maxWorkers: 1, sequence: { groupOrder: 1 } },
      },
    ],
  },
});
