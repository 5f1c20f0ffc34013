import { createHash } from "node:crypto";

/** Random choices that depend only on `key`, so that a fault is the same whichever lane gets it. */
export function diceFor(key) {
  let throws = 0;
  const below = (limit) => createHash("sha256").update(`${key} ${throws++}`).digest().readUInt32BE() % limit;
  return { below, pick: (choices) => choices[below(choices.length)], flip: () => below(2) === 1 };
}
