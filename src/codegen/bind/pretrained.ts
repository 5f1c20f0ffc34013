// The file that `recipe bind --hf` writes.
import { basename } from "node:path";
import { bracketed, docComment, LINE_WIDTH, scalarText } from "../source-text.ts";

const MARK = "// Written by `recipe bind --hf`";
const USUAL_SEQ_LENGTH = 2048;

/** What `recipe_worker/train/huggingface/describe.py` answers. */
export interface Pretrained {
  model: { seq_length: number };
  weights: string;
  tokenizer: string;
}

/** Such as `smollm2_135m_instruct`. */
export function builderName(weights: string): string {
  const name = basename(weights.replace(/@[^/]*$/, "")).toLowerCase();
  const word = name.replace(/[^a-z\d]+/g, "_").replace(/^_|_$/g, "");
  // With a digit or an underscore inside it, a name cannot be one of JavaScript's own words.
  return /^[a-z].*[\d_]/.test(word) ? word : `hf_${word}`;
}

export function isPretrainedFile(text: string): boolean {
  return text.includes(MARK);
}

export function pretrainedText({ model, weights, tokenizer }: Pretrained): string {
  const data = { tokenizer, add_bos: true, seq_length: Math.min(USUAL_SEQ_LENGTH, model.seq_length) };
  const about = `A recipe that fine-tunes ${weights}. Give it the keys of \`data\`, and change the rest with \`.with()\`.`;
  return `${MARK}, which rewrites it.
import { smallLlama, trainData, trainingRecipe } from "recipe-run";

const model = smallLlama(${objectText(model, [])});

${docComment(about)}export function ${builderName(weights)}(data: Parameters<typeof trainData>[0]) {
  const ownData = trainData(${objectText(data, ["...data"]).replaceAll("\n", "\n  ")});
  return trainingRecipe({
    model,
    data: ownData,
    // The usual rate is for training from scratch, and would undo what the model has learnt.
    optim: { lr: 2e-5 },
    checkpoint: { load_from: ${scalarText(weights)} },
  });
}
`;
}

function objectText(values: object, more: string[]): string {
  const entries = Object.entries(values).map(
    ([key, value]) => `${key}: ${typeof value === "object" ? objectText(value, []) : scalarText(value)}`,
  );
  return bracketed("{", [...entries, ...more], "}", LINE_WIDTH - 32);
}
