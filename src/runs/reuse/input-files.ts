// Finds the files that an input stands for.
import { readdirSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, relative, resolve } from "node:path";
import picomatch from "picomatch";
import type { Input } from "../../../schemas/pipeline.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { expandHome } from "../../base/home.ts";

/** A word in a config may name a folder by chance. The Python files in it count only if the stage uses them. */
const CODE = /\.(pyc?|md)$/;

/** The part of an input that holds no glob. */
export const baseOf = ({ pattern, kind }: Input): string =>
  kind === "listed" ? picomatch.scan(pattern).base : pattern;

/** The input's files in the project at `dir`, relative to `base`, and the folders in which they were sought. */
export function filesOf(
  input: Input,
  dir: string,
  runsDir: string,
): { base: string; files: string[]; folders: string[] } {
  const base = resolve(dir, expandHome(baseOf(input)));
  const isOutside = relative(dir, base).split("/")[0] === "..";
  const [files, folders]: [string[], string[]] = [[], []];
  if (input.kind === "named" && (base === dir || (isAbsolute(input.pattern) && isOutside)))
    return { base, files, folders };
  const { glob } = input.kind === "listed" ? picomatch.scan(input.pattern) : { glob: "" };
  const isWanted = glob ? picomatch([glob, `${glob}/**`], { dot: true }) : () => true;
  // Links are followed, and this keeps one from leading in a circle.
  const passed = new Set([unlessDiskFails(() => realpathSync(runsDir))]);

  function visit(path: string): void {
    const stats = unlessDiskFails(() => statSync(join(base, path), { throwIfNoEntry: false }));
    if (stats?.isFile() && isWanted(path) && !(input.kind === "named" && CODE.test(path))) files.push(path);
    const real = stats?.isDirectory() && realpathSync(join(base, path));
    if (!real || passed.has(real)) return;
    passed.add(real);
    folders.push(path);
    const names = readdirSync(real).filter((name) => name !== "__pycache__" && name !== ".git");
    for (const name of names.sort()) visit(join(path, name));
  }
  visit("");
  return { base, files, folders };
}
