/** A supervisor lives as long as its job and does little, so it takes a small heap over a fast one. */
export const SUPERVISOR_NODE_OPTIONS = ["--max-semi-space-size=1", "--optimize-for-size"];
