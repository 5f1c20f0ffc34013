import { canonicalJson } from "../config/json.ts";
import { isRecord } from "../config/values.ts";

/** A position in each list. An item that was inserted or removed has only one. */
export type Pair = [before: number | undefined, after: number | undefined];

interface Item {
  index: number;
  text: string;
  /** A mapping's entries, or a list's items, as text. */
  parts: string[];
}

const LARGEST_TABLE = 40_000;

/** Matches the items of two lists with the fewest edits, and gives those that differ, in order. */
export function align(before: readonly unknown[], after: readonly unknown[]): Pair[] {
  return alignItems(before.map(itemOf), after.map(itemOf));
}

function itemOf(value: unknown, index: number): Item {
  const parts = isRecord(value) ? Object.entries(value) : Array.isArray(value) ? value : [];
  return { index, text: canonicalJson(value), parts: parts.map(canonicalJson) };
}

function alignItems(before: Item[], after: Item[]): Pair[] {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head]?.text === after[head]?.text) head++;
  while (head + tail < shorter && before.at(-1 - tail)?.text === after.at(-1 - tail)?.text) tail++;
  const [a, b] = [before.slice(head, before.length - tail), after.slice(head, after.length - tail)];
  if (a.length * b.length <= LARGEST_TABLE) return cheapestEdits(a, b);

  // Long lists are split at a shared item near the middle, so that the time stays close to linear.
  const places = new Map(b.map(({ text }, place) => [text, place]));
  const shared = a.flatMap(({ text }, place) => (places.has(text) ? [place] : []));
  const i = shared[shared.length >> 1];
  if (i === undefined) return Array.from(a.length > b.length ? a : b, (_, k): Pair => [a[k]?.index, b[k]?.index]);
  const matches = b.flatMap(({ text }, place) => (text === a[i]?.text ? [place] : []));
  const j = matches.reduce((best, place) => (Math.abs(place - i) < Math.abs(best - i) ? place : best));
  return [...alignItems(a.slice(0, i), b.slice(0, j)), ...alignItems(a.slice(i + 1), b.slice(j + 1))];
}

/** Edit distance, in which replacing an item by a similar one is cheap. */
function cheapestEdits(a: Item[], b: Item[]): Pair[] {
  const costs = new Float64Array((a.length + 1) * (b.length + 1));
  const cell = (i: number, j: number): number => i * (b.length + 1) + j;
  const steps = (i: number, j: number): [replace: number, remove: number, insert: number] => {
    const [x, y] = [a[i], b[j]];
    return [
      x && y ? distance(x, y) + Number(costs[cell(i + 1, j + 1)]) : Infinity,
      x ? 1 + Number(costs[cell(i + 1, j)]) : Infinity,
      y ? 1 + Number(costs[cell(i, j + 1)]) : Infinity,
    ];
  };
  for (let i = a.length; i >= 0; i--) {
    for (let j = b.length; j >= 0; j--) if (a[i] || b[j]) costs[cell(i, j)] = Math.min(...steps(i, j));
  }
  const pairs: Pair[] = [];
  for (let i = 0, j = 0; a[i] || b[j]; ) {
    const step = steps(i, j).indexOf(Number(costs[cell(i, j)]));
    const x = step === 2 ? undefined : a[i++];
    const y = step === 1 ? undefined : b[j++];
    if (x?.text !== y?.text) pairs.push([x?.index, y?.index]);
  }
  return pairs;
}

function distance(x: Item, y: Item): number {
  if (x.text === y.text) return 0;
  if (x.parts.length === 0) return 1;
  const known = new Set(x.parts);
  const common = y.parts.filter((part) => known.has(part)).length;
  return 1 - common / (Math.max(x.parts.length, y.parts.length) + 1);
}
