import { stripVTControlCharacters } from "node:util";

/** Rows as left-aligned columns, two spaces apart. Cells may be coloured. */
export function table(rows: readonly (readonly string[])[], indent = ""): string {
  const measured = rows.map((row) => row.map((cell) => stripVTControlCharacters(cell).length));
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
