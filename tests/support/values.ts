import fc from "fast-check";
import { toFloat, toInteger } from "../../src/config/values.ts";

const PIECES = [
  ..."ab01 \t\n\\'\"${}[](),:=#~*&!%@-.?é模\u0085\u2028",
  "${",
  "no",
  "null",
  "1e3",
  "12:30:00",
  "- ",
  ": ",
];

/** Text made of all that some grammar treats specially. */
export const awkwardText = fc.array(fc.constantFrom(...PIECES), { maxLength: 6 }).map((pieces) => pieces.join(""));

const scalar = fc.oneof(
  awkwardText.filter((text) => text !== "???"),
  fc.boolean(),
  fc.constant(null),
  fc.integer(),
  fc.bigInt({ min: -(2n ** 70n), max: 2n ** 70n }).map(toInteger),
  fc.double().map(toFloat),
  fc.integer({ min: -30, max: 30 }).map((power) => toFloat(Number(`1e${power}`))),
);

const record = (value) => fc.dictionary(awkwardText, value, { maxKeys: 4, noNullPrototype: true });

/** Any value that a config can hold. */
export const anyValue = fc.letrec((self) => ({
  value: fc.oneof({ maxDepth: 3 }, scalar, scalar, fc.array(self("value"), { maxLength: 3 }), record(self("value"))),
})).value;
