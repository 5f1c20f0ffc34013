import { relative } from "node:path";

/** Relative to the current folder where that is shorter. */
export function shortPath(path: string): string {
  const near = relative(process.cwd(), path);
  return near === "" || near.startsWith("..") ? path : near;
}
