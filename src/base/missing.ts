import { codeOf, isRecipeError } from "./errors.ts";

/** A running job may remove any file while we look. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

/** For a write that may fail on a full or read-only disk without doing harm. Any other kind of error is still thrown. */
export function unlessDiskFails<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch (error) {
    if (codeOf(error) === undefined && !isRecipeError(error)) throw error;
    return undefined;
  }
}
