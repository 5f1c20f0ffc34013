import { chmodSync, statSync } from "node:fs";
import { dirname } from "node:path";

/** Whether only its owner may enter this folder. */
export function isPrivateFolder(dir: string): boolean {
  return (statSync(dir).mode & 0o011) === 0;
}

/** Whether only its owner may read this file, or enter the folder that holds it. */
export function isPrivateFile(file: string): boolean {
  return (statSync(file).mode & 0o044) === 0 || isPrivateFolder(dirname(file));
}

/** Takes every permission on a file or folder from all but its owner. */
export function makePrivate(path: string): void {
  const { mode } = statSync(path);
  if (mode & 0o077) chmodSync(path, mode & 0o7700);
}
