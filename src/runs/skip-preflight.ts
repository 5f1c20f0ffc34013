/** The last line of each refusal that `skipPreflight` goes past. */
export const SKIP_ADVICE = "If this check is wrong, add --skip-preflight (in the library, skipPreflight: true).";
