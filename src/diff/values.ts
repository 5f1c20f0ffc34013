import type { Path } from "../config/paths.ts";
import { Float, isRecord } from "../config/values.ts";
import { align } from "./align.ts";

/** Two values that differ. A side that lacks the key is undefined. The paths part ways where a list has shifted. */
export interface Edit {
  before: unknown;
  after: unknown;
  beforePath: Path;
  afterPath: Path;
}

/** The smallest parts in which two values differ. With `byKey`, a new mapping gives an edit for each of its keys. */
export function editsBetween(before: unknown, after: unknown, { byKey }: { byKey: boolean }): Edit[] {
  const edits: Edit[] = [];

  function visit(a: unknown, b: unknown, beforePath: Path, afterPath: Path, isItem: boolean): void {
    if (Array.isArray(a) && Array.isArray(b)) {
      for (const [i, j] of align(a, b)) {
        visit(a[i ?? -1], b[j ?? -1], [...beforePath, `${i ?? j}`], [...afterPath, `${j ?? i}`], true);
      }
    } else if (isRecord(b) && (isRecord(a) || (a === undefined && byKey && !isItem && Object.keys(b).length > 0))) {
      for (const key of new Set([...Object.keys(b), ...Object.keys(a ?? {})])) {
        const [x, y] = [a && Object.hasOwn(a, key) ? a[key] : undefined, Object.hasOwn(b, key) ? b[key] : undefined];
        if (!isSameScalar(x, y)) visit(x, y, [...beforePath, key], [...afterPath, key], false);
      }
    } else if (!isSameScalar(a, b)) edits.push({ before: a, after: b, beforePath, afterPath });
  }

  visit(before, after, [], [], false);
  return edits;
}

/** `1.0` is not `1`, as in Python, and NaN is NaN. */
function isSameScalar(a: unknown, b: unknown): boolean {
  return a instanceof Float && b instanceof Float ? Object.is(a.value, b.value) : a === b || Object.is(a, b);
}
