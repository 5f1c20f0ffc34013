import tinyLlama from "./tiny_llama.ts";

/** A mixture of four experts that trains in a moment, for tests. */
export default tinyLlama.with({ model: { num_experts: 4 } });
