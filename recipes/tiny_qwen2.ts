import { qwen2 } from "recipe-run";
import tinyLlama, { tinyShape } from "./tiny_llama.ts";

/** A Qwen2 that trains in a moment, for tests. */
export default tinyLlama.with({ model: qwen2(tinyShape) });
