import { isNumeric, isRecord, mapLeaves, numberText, readScalar } from "../values.ts";

type Piece = string | { source: string };

/** A value that is known only where the job runs. */
export class Late {
  /**
   * @param pieces Literal text, and the references that are still to be filled.
   * @param kind `text` and `any` are filled by us. `foreign` is left to Python, as it was written.
   */
  constructor(
    readonly pieces: readonly Piece[],
    readonly kind: "text" | "any" | "foreign",
  ) {}

  /** The form in which a plan holds it. */
  toString(): string {
    return joinPieces(this.pieces, escapeText);
  }
}

/** Literal text as a template that reads back as it. */
export function escapeText(text: string): string {
  return text.includes("${") ? text.replace(/\\+(?:\$\{)?|\$\{/g, escapeRun) : text;
}

function escapeRun(run: string): string {
  return run.endsWith("${") ? `${run.slice(0, -2).repeat(2)}\\\${` : run;
}

function joinPieces(pieces: readonly Piece[], escaped: (text: string) => string): string {
  const written = pieces.map((piece, index) => {
    if (typeof piece !== "string") return piece.source;
    return index < pieces.length - 1 ? doubleLastBackslashes(escaped(piece)) : escaped(piece);
  });
  return written.join("");
}

function doubleLastBackslashes(text: string): string {
  return text.replace(/(?<!\\)\\+$/, "$&$&");
}

/** Resolved data with every string a template again. */
export function toTemplates(value: unknown): unknown {
  return mapLeaves(value, toTemplate);
}

export function toTemplate(leaf: unknown): unknown {
  return typeof leaf === "string" ? escapeText(leaf) : leaf instanceof Late ? `${leaf}` : leaf;
}

/** The first late value within resolved data for which `test` holds. */
export function findLate(value: unknown, test: (late: Late) => boolean = () => true): Late | undefined {
  if (value instanceof Late) return test(value) ? value : undefined;
  if (!Array.isArray(value) && !isRecord(value)) return undefined;
  for (const item of Object.values(value)) {
    const found = findLate(item, test);
    if (found) return found;
  }
  return undefined;
}

/** A resolved value as a resolver's argument. */
export function argumentText(value: unknown): string {
  if (isNumeric(value)) return numberText(value);
  if (Array.isArray(value)) return `[${value.map(argumentText).join(",")}]`;
  if (isRecord(value)) {
    const pairs = Object.entries(value).map(
      ([key, item]) => `${key.replace(/[\\[\]{}:, ]/g, "\\$&")}:${argumentText(item)}`,
    );
    return `{${pairs.join(",")}}`;
  }
  if (typeof value === "string" && /^[\w./-]+$/.test(value) && readScalar(value) === value) return value;
  if (value instanceof Late ? value.pieces.length === 1 : typeof value !== "string") return String(value);
  const inQuotes = (text: string): string => escapeText(text).replace(/(?<!\\)(\\*)'/g, "$1$1\\'");
  return `'${doubleLastBackslashes(joinPieces(value instanceof Late ? value.pieces : [String(value)], inQuotes))}'`;
}
