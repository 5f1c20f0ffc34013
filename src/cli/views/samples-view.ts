import { style } from "./terminal.ts";

/** A sample's documents, each as stretches of text that are either trained on or masked. */
export interface Sample {
  index: number;
  documents: { text: string; masked: boolean }[][];
}

export function samplesView(samples: readonly Sample[]): string {
  const blocks = samples.flatMap(({ index, documents }) =>
    documents.map((stretches, place) => {
      const heading = `--- sample ${index}${documents.length > 1 ? `, conversation ${place + 1}` : ""} ---`;
      const parts = stretches.map(({ text, masked }) => (masked ? style.dim(`⟦${text}⟧`) : text));
      return `${style.bold(heading)}\n${parts.join("")}`;
    }),
  );
  return blocks.join("\n");
}
