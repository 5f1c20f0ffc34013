export type { TrainingConfig } from "../../schemas/training.ts";
export { qwen2, sampleText, smallLlama, stopBeforeEnd, trainData } from "./builders.ts";
