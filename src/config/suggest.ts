import { distance } from "fastest-levenshtein";

/** The known name that `name` is most likely a slip for, if any is close. */
export function nearest(name: string, known: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(name.length / 3)) + 1;
  for (const candidate of known) {
    const apart = distance(name.toLowerCase(), candidate.toLowerCase());
    if (apart < bestDistance) [best, bestDistance] = [candidate, apart];
  }
  return best;
}

/** A sentence that offers the nearest known name, or else lists them. */
export function offer(name: string, known: readonly string[], most = 20): string {
  const close = nearest(name, known);
  if (close !== undefined) return `Did you mean ${close}?`;
  if (known.length === 0) return "There are none to choose from.";
  return `Choose from ${known.slice(0, most).join(", ")}${known.length > most ? ", ..." : "."}`;
}
