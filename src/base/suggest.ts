import { distance } from "fastest-levenshtein";

/** The known name that `name` is most likely a typo for, if any is close. */
export function nearest(name: string, known: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(name.length / 3)) + 1;
  for (const candidate of known) {
    const apart = slipsBetween(name.toLowerCase(), candidate.toLowerCase());
    // Any two short names are only an edit or two apart.
    const isAlike = 2 * apart <= Math.max(name.length, candidate.length);
    if (isAlike && apart < bestDistance) [best, bestDistance] = [candidate, apart];
  }
  return best;
}

/** Whether two names differ in case or separators, or by one letter or one swap. `beta2` and `top_p` are no typos. */
export function isTypo(name: string, known: string): boolean {
  const [a = "", b = ""] = [name, known].map((text) => text.toLowerCase().replace(/[_-]/g, ""));
  if (a === b) return true;
  const [stem, knownStem] = [name, known].map((text) => text.replace(/\d+|(?<![a-z])[a-z](?![a-z])/gi, ""));
  return stem !== knownStem && Math.max(a.length, b.length) >= 3 && slipsBetween(a, b) === 1;
}

/** The edit distance, in which two neighbouring letters that have changed places are one typo. */
function slipsBetween(a: string, b: string): number {
  const at = a.split("").findIndex((letter, index) => letter !== b[index]);
  const swapped = a.slice(0, at) + a.charAt(at + 1) + a.charAt(at) + a.slice(at + 2);
  return at >= 0 && swapped === b ? 1 : distance(a, b);
}

/** A sentence that offers the nearest known name, or else lists them. */
export function offer(name: string, known: readonly string[], most = 20): string {
  const close = nearest(name, known);
  if (close !== undefined) return `Did you mean ${close}?`;
  if (known.length === 0) return "There are none to choose from.";
  return `Choose from ${known.slice(0, most).join(", ")}${known.length > most ? ", ..." : "."}`;
}
