export { checkpointLayout } from "./checkpoint-layout.ts";
export { finiteLoss } from "./finite-loss.ts";
export { modelAttributes } from "./model-attributes.ts";
export { optimizerGroups } from "./optimizer-groups.ts";
export { precision } from "./precision.ts";
export { stepCounts } from "./step-counts.ts";
