const PIECE = /(\s+)|'([^']*)('?)|"((?:\\.|[^"])*)("?)|\\(.?)|([^\s'"\\]+)/gs;

/** The words of a line that is still being typed, unquoted. The last is the one at the cursor, and may be empty. */
export function splitWords(line: string): { words: string[]; inQuotes: boolean } {
  const words = [""];
  let inQuotes = false;
  for (const [, blank, single, singleEnd, double, doubleEnd, escaped, plain] of line.trimStart().matchAll(PIECE)) {
    if (blank) words.push("");
    else words[words.length - 1] += single ?? double?.replace(/\\([\\"$`])/g, "$1") ?? escaped ?? plain ?? "";
    inQuotes = singleEnd === "" || doubleEnd === "";
  }
  return { words, inQuotes };
}

/** Bash inserts a candidate as it is. Backslashes, unlike quotes, keep what candidates have in common. */
export function escapeWord(word: string): string {
  return word.replace(/[^\p{L}\p{N}_@%+=:,./~-]/gu, "\\$&");
}
