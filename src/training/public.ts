export type { TrainingConfig } from "../../schemas/training.ts";
export { qwen2, sampleText, smallLlama, stopBeforeEnd, trainData } from "./builders.ts";
export { exportRecipe, tokenizeRecipe } from "./stages.ts";
