// Builds the Python wheel for this platform, and prints its path last: `npm run wheel [-- FOLDER]`.
import { resolve } from "node:path";
import { root, run } from "./shell.mjs";
import { Refusal } from "./wheel/refusal.mjs";

const [folder, ...others] = process.argv.slice(2);
if (others.length > 0 || folder?.startsWith("-")) {
  console.error("Usage: npm run wheel [-- FOLDER]");
  process.exit(2);
}

run("node", ["scripts/prepare.mjs"]);
// It imports a package that may have been installed only now.
const { buildWheel } = await import("./wheel/build.mjs");
try {
  // npm runs a script in the package's folder, and INIT_CWD is where it was called.
  console.log(await buildWheel(folder ? resolve(process.env.INIT_CWD ?? "", folder) : root));
} catch (error) {
  if (!(error instanceof Refusal || error.syscall)) throw error;
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}
