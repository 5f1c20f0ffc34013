import { codeOf, isRecipeError } from "./errors.ts";

/** For a file that a command can do without, such as a cache. It gives undefined if the disk fails or the file is damaged. */
export function unlessDiskFails<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch (error) {
    if (codeOf(error) === undefined && !isRecipeError(error)) throw error;
    return undefined;
  }
}

export function isDiskFull(error: unknown): boolean {
  return codeOf(error) === "ENOSPC" || codeOf(error) === "EDQUOT";
}
