import { codeOf } from "./errors.ts";

/** For a file that a command can do without, such as a cache. A full, read-only or forbidden disk gives undefined. */
export function unlessDiskFails<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    return undefined;
  }
}
