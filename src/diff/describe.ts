import { showValue } from "../config/values.ts";
import type { Change } from "./plans.ts";

const WIDEST = 160;

/** One plain line: `optim.lr: 0.003 -> 0.001 (numerics)`. */
export function describeChange(change: Change): string {
  const [before = "(none)", after = "(none)"] = valueTexts(change);
  return `${oneLine(change.path)}: ${before} -> ${after} (${change.impact})`;
}

/** Both values for people, each on one line. Long ones are cut down to where they begin to differ. */
export function valueTexts({ exact }: Change): (string | undefined)[] {
  const texts = [exact.before, exact.after].map((value) => (value === undefined ? value : oneLine(showValue(value))));
  const [before = "", after = ""] = texts;
  if (Math.max(before.length, after.length) <= WIDEST) return texts;
  let same = 0;
  while (same < before.length && before[same] === after[same]) same++;
  const start = same > WIDEST / 2 ? same - 20 : 0;
  const cut = (text: string): string =>
    `${start > 0 ? "..." : ""}${text.slice(start, start + WIDEST)}${text.length > start + WIDEST ? "..." : ""}`;
  return texts.map((text) => text && cut(text));
}

/** Spells out line breaks, terminal escapes and marks that reorder text, so that a key cannot disguise a report. */
export function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, (mark) =>
    mark === "\n" ? "\\n" : `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
