// The files that a stage is known to read before it has run: its inputs, its data, and those that its config names.
import { readdirSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, normalize, relative, resolve } from "node:path";
import picomatch from "picomatch";
import type { Plan } from "../../../schemas/plan.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { isRecipeError } from "../../base/errors.ts";
import { expandHome } from "../../base/home.ts";
import { packageDir } from "../../base/install-paths.ts";
import { mapLeaves } from "../../config/values.ts";
import { digestOf, keysThatMatter } from "../../pipeline/identity.ts";
import { fillLate, type LateContext } from "../../plan/late-values.ts";
import type { Workspace } from "../../project/settings.ts";
import type { Digests } from "./digests.ts";

export interface Input {
  /** A glob or a path, as the job would open it. */
  pattern: string;
  /** `listed` is among the stage's `inputs`, `required` in `launcher.requires`, and `named` any other text of its plan. */
  kind: "listed" | "required" | "named";
}

const LONGEST_PATH = 1000;
/** A folder's name in a config may as well be a word, and the Python files in it count when they are used. */
const CODE = /\.(pyc?|md)$/;

export function inputsOf(plan: Plan, listed: readonly string[], context: LateContext): Input[] {
  const texts: string[] = [];
  mapLeaves([keysThatMatter(plan).map(([, value]) => value), plan.task, plan.launcher.env], (leaf) => {
    if (typeof leaf === "string") texts.push(leaf);
  });
  const filled = (written: readonly string[]): string[] => written.flatMap((text) => fill(text, context) ?? []);
  // A command line names files among other words.
  const words = filled(texts).flatMap((text) => [text, ...text.split(/[\s=,'";<>|]+/)]);
  const named = words.filter((word) => word.length < LONGEST_PATH && !word.includes("\0")).map(normalize);
  const as = (kind: Input["kind"], patterns: string[]): Input[] =>
    [...new Set(patterns)].map((pattern) => ({ pattern, kind }));
  return [
    ...as("listed", filled(listed)),
    ...as("required", filled(plan.launcher.requires.files)),
    ...as(
      "named",
      named.filter((path) => !/^(\.\/?$|\.\.(\/|$)|~)/.test(path)),
    ),
  ];
}

/** Undefined for a text that only the job can fill. The project's folder becomes `.`. */
function fill(text: string, context: LateContext): string | undefined {
  try {
    const filled = fillLate(text, { ...context, projectDir: ".", packageDir: packageDir() });
    return /\$\{\w+:/.test(filled) ? undefined : filled;
  } catch (error) {
    // The pre-flight reports what cannot be filled.
    if (!isRecipeError(error)) throw error;
    return undefined;
  }
}

/** The part of an input that holds no glob. */
export const baseOf = ({ pattern, kind }: Input): string =>
  kind === "listed" ? picomatch.scan(pattern).base : pattern;

/** A digest of the names and contents of an input's files on this machine. Undefined if it has none. */
export function digestHere(input: Input, { dir, runsDir }: Workspace, digests: Digests): string | undefined {
  const base = resolve(dir, expandHome(baseOf(input)));
  const isOutside = relative(dir, base).split("/")[0] === "..";
  if (input.kind === "named" && (base === dir || (isAbsolute(input.pattern) && isOutside))) return undefined;
  const { glob } = input.kind === "listed" ? picomatch.scan(input.pattern) : { glob: "" };
  const isWanted = glob ? picomatch([glob, `${glob}/**`], { dot: true }) : () => true;
  const files = filesUnder(base, new Set([unlessDiskFails(() => realpathSync(runsDir))]))
    .map((file) => relative(base, file))
    .filter((path) => isWanted(path) && !(input.kind === "named" && CODE.test(path)));
  return files.length > 0 ? digestOf(files.map((path) => [path, digests.of(join(base, path))])) : undefined;
}

/** Links are followed, and `passed` keeps one from leading in a circle. */
function filesUnder(path: string, passed: Set<string | undefined>): string[] {
  const stats = unlessDiskFails(() => statSync(path, { throwIfNoEntry: false }));
  if (!stats?.isDirectory()) return stats?.isFile() ? [path] : [];
  const real = realpathSync(path);
  if (passed.has(real)) return [];
  passed.add(real);
  const names = readdirSync(path).filter((name) => name !== "__pycache__" && name !== ".git");
  return names.sort().flatMap((name) => filesUnder(join(path, name), passed));
}
