export const MAX_FILE_BYTES = 16 * 1024 * 1024;
export const MAX_DEPTH = 100;
export const MAX_VALUES = 1_000_000;
export const MAX_POINTS = 100_000;

export const TOO_DEEP = `nesting is over the limit of ${MAX_DEPTH} levels`;
export const TOO_MANY_VALUES = "the config is over the limit of 1,000,000 values once aliases and references expand";
