import { execFileSync } from "node:child_process";
import { diffBase } from "../../src/diff/base.ts";
import { nameOf } from "../../src/diff/variants.ts";
import * as library from "../../src/index.ts";
import { folder } from "../support/cli.ts";

export function git(cwd, ...args) {
  const settings = [
    "user.name=test",
    "user.email=test@localhost",
    "commit.gpgsign=false",
    "protocol.file.allow=always",
  ];
  const options = { cwd, encoding: "utf8", stdio: "pipe" } as const;
  return execFileSync("git", [...settings.flatMap((setting) => ["-c", setting]), ...args], options).trim();
}

export function commit(dir) {
  git(dir, "add", "--all");
  git(dir, "commit", "--allow-empty", "--message", "Change");
  return dir;
}

/** A repository whose branch `main` holds these files. */
export function repository(files) {
  const dir = folder(files);
  git(dir, "init", "--initial-branch=main");
  return commit(dir);
}

/** A recipe's source. `options` and `imports` are code. */
export function source(options, imports = "") {
  return `import { command, defineRecipe, float, z } from "recipe-run"; ${imports}
export default defineRecipe({ task: command(["true"]), ${options} });\n`;
}

export function againstBase(cwd, { ref = "HEAD", names = [], overrides = [], notice = () => {} } = {}) {
  return diffBase(ref, { library, cwd, names, overrides, notice });
}

/** Each recipe that differs, as its status or its changes. */
export function outline({ recipes }) {
  const text = ({ path, before, after }) => `${path}: ${JSON.stringify(before)} -> ${JSON.stringify(after)}`;
  return Object.fromEntries(recipes.map((diff) => [nameOf(diff), diff.changes.map(text).join("; ") || diff.status]));
}
