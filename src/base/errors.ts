// A registered symbol, because a second installed copy of this package would defeat `instanceof`.
const brand = Symbol.for("recipe-run.error");

/** A failure that the user has to fix. It is shown as its message alone, with no stack trace. */
export class RecipeError extends Error {
  readonly [brand] = true;

  constructor(
    message: string,
    readonly exitCode: number,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function isRecipeError(error: unknown): error is RecipeError {
  return typeof error === "object" && error !== null && brand in error;
}

/** Bad usage or bad input. Nothing was launched. */
export class UsageError extends RecipeError {
  constructor(message: string, options?: ErrorOptions) {
    super(message, 2, options);
  }
}

/** Python, SSH, a scheduler or the disk failed. */
export class EnvironmentError extends RecipeError {
  constructor(message: string, options?: ErrorOptions) {
    super(message, 3, options);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
