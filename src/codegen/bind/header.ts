const MARK = "// Written by `recipe bind`";

export const HEADER = `${MARK}, which rewrites it. You may rename a builder or delete one; other edits are lost.`;

/** Whether `recipe bind` wrote this text. A licence may have been put above its header. */
export function isBindings(text: string): boolean {
  return text.split("\n").some((line) => line.startsWith(MARK));
}
