import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Keeps the tests away from the developer's own cache and settings. */
export default function setup() {
  const dir = mkdtempSync(join(tmpdir(), "recipe-test-home-"));
  process.env.RECIPE_CACHE = join(dir, "cache");
  process.env.XDG_CONFIG_HOME = join(dir, "config");
  process.env.RECIPE_QUEUE_DIR = join(dir, "queue");
  return () => rmSync(dir, { recursive: true, force: true });
}
