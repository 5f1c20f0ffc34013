import { stripVTControlCharacters } from "node:util";
import { escapeControls, escapeLine } from "./printable.ts";

/** Rows as left-aligned columns, two spaces apart. Cells may be coloured, and the last of a row may have several lines. */
export function table(given: readonly (readonly string[])[], indent = ""): string {
  const rows = given.map((row) =>
    row.map((cell, column) => (column < row.length - 1 ? escapeLine : escapeControls)(cell)),
  );
  const measured = rows.map((row) => row.map(widthOf));
  const widths: number[] = [];
  for (const row of measured) {
    for (const [column, width] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, width);
  }
  const padding = (row: number, column: number): string =>
    " ".repeat((widths[column] ?? 0) - (measured[row]?.[column] ?? 0));
  return rows
    .map((cells, row) => (indent + cells.map((cell, column) => cell + padding(row, column)).join("  ")).trimEnd())
    .join("\n");
}

/** How many of the terminal's columns a text takes. */
export function widthOf(text: string): number {
  if (/^\p{ASCII}*$/u.test(text)) return stripVTControlCharacters(text).length;
  // Not imported at the top, because it loads Intl, which takes a tenth of a whole command's time.
  const library: typeof import("string-width") = require("string-width");
  return library.default(text);
}

/** The start of a text that fits in so many columns. */
export function cutToWidth(text: string, columns: number): string {
  const characters = [...text].slice(0, columns);
  while (widthOf(characters.join("")) > columns) characters.pop();
  return characters.join("");
}
