import type * as z from "zod";
import { offer } from "../../base/suggest.ts";
import { showValue } from "../values.ts";
import type { Field } from "./field.ts";

const KINDS = {
  any: "another value",
  text: "text",
  integer: "a whole number",
  bigint: "a whole number",
  float: "a number",
  boolean: "true or false",
  null: "null",
  list: "a list such as [a,b]",
  mapping: "a mapping such as {key:value}",
};

/** What a field takes, in words. */
export function expectation(field: Field): string {
  const words = [...[...field.takes].map((kind) => KINDS[kind]), ...field.literals.map(literalText)];
  return [...new Set(words)].join(" or ");
}

/** Words zod's complaints so that each says what would be legal. A schema's own message takes precedence. */
export function wordIssue(issue: z.core.$ZodRawIssue, field: Field): string | undefined {
  const { input } = issue;
  const isHere = !issue.path?.length;
  switch (issue.code) {
    case "invalid_type":
    case "invalid_union": {
      const tags = (issue.options as unknown[] | undefined)?.map(literalText);
      if (tags) return `must be one of ${tags.join(", ")}.`;
      if (input === undefined) return "is required.";
      if (!isHere) return undefined;
      if (typeof input === "bigint") return "is past 2^53, which this key cannot hold exactly.";
      if (typeof input === "number" && !Number.isFinite(input)) return "must be finite.";
      const isFraction = typeof input === "number" && !Number.isInteger(input) && field.takes.has("integer");
      return `must be ${expectation(field)}${isFraction ? `, such as ${Math.floor(input)} or ${Math.ceil(input)}` : ""}.`;
    }
    case "invalid_value": {
      const legal = issue.values.map(literalText);
      const advice = offer(literalText(input), legal);
      return `must be one of ${legal.join(", ")}.${typeof input === "string" && advice.endsWith("?") ? ` ${advice}` : ""}`;
    }
    case "too_small":
      return bound(issue, issue.inclusive === false ? "more than" : "at least", issue.minimum, field);
    case "too_big":
      return bound(issue, issue.inclusive === false ? "less than" : "at most", issue.maximum, field);
    case "not_multiple_of": {
      const below = Math.floor(Number(input) / issue.divisor) * issue.divisor;
      return `must be a multiple of ${issue.divisor}, such as ${below > 0 ? `${below} or ` : ""}${below + issue.divisor}.`;
    }
    case "invalid_key":
      return `is not a legal key here: ${issue.issues[0]?.message}`;
    default:
      return undefined;
  }
}

function bound(
  { origin, exact }: { origin: string; exact?: boolean },
  relation: string,
  limit: number | bigint,
  field: Field,
): string {
  const unit = { string: "character", array: "item" }[origin];
  if (unit) return `must have ${exact ? "exactly" : relation} ${limit} ${unit}${limit === 1 ? "" : "s"}.`;
  const isWhole = field.takes.has("integer") && !field.takes.has("float") && Number.isInteger(limit);
  if (isWhole && relation === "more than") return `must be at least ${Number(limit) + 1}.`;
  if (isWhole && relation === "less than") return `must be at most ${Number(limit) - 1}.`;
  return `must be ${relation} ${limit}.`;
}

function literalText(value: unknown): string {
  return typeof value === "string" ? value : showValue(value);
}
