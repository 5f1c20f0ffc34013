// The files that a stage is known to read before it has run: its inputs, its data, and those that its config names.
import { join, normalize } from "node:path";
import type { Input } from "../../../schemas/pipeline.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { packageDir } from "../../base/install-paths.ts";
import { mapLeaves } from "../../config/values.ts";
import { digestOf, keysThatMatter } from "../../pipeline/identity.ts";
import { type LateContext, tryFillLate } from "../../plan/late-values.ts";
import type { Workspace } from "../../project/settings.ts";
import type { Digests } from "./digests.ts";
import { filesOf } from "./input-files.ts";

const LONGEST_PATH = 1000;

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
  const filled = tryFillLate(text, { ...context, projectDir: ".", packageDir: packageDir() });
  return filled === undefined || /\$\{\w+:/.test(filled) ? undefined : filled;
}

/** A digest of the names and contents of an input's files on this machine. Undefined if it has none. */
export function digestHere(input: Input, { dir, runsDir }: Workspace, digests: Digests): string | undefined {
  const { base, files } = filesOf(input, dir, runsDir);
  return files.length > 0 ? digestOf(files.map((path) => [path, digests.of(join(base, path))])) : undefined;
}
