import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { packageDir } from "../../src/base/install-paths.ts";
import { CHECKSUMS_FILE, checksumList, packageName } from "../../src/runs/code/package-check.ts";

/** What a job needs of this package: the worker, the sample data, and what supervises it or drives its search. */
const PACKAGE_PARTS = [
  "package.json",
  "worker/recipe_worker",
  "data",
  "dist/job.mjs",
  "dist/search.mjs",
  "launchers/remote/shell",
  "launchers/slurm/shell",
];

let packaged: { files: [string, Buffer][]; name: string } | undefined;

/** The files that are sent to a cluster, and the name of their folder there. */
export function packageFiles(): NonNullable<typeof packaged> {
  if (packaged) return packaged;
  const root = packageDir();
  const walk = (path: string): string[] =>
    statSync(join(root, path)).isDirectory()
      ? readdirSync(join(root, path)).flatMap((name) => (/^(\.|__pycache__)/.test(name) ? [] : walk(`${path}/${name}`)))
      : [path];
  const paths = PACKAGE_PARTS.flatMap(walk).sort();
  const files = paths.map((path): [string, Buffer] => [path, readFileSync(join(root, path))]);
  const checksums = checksumList(files);
  packaged = { files: [...files, [CHECKSUMS_FILE, checksums]], name: packageName(checksums) };
  return packaged;
}
