import { type Impact, impacts } from "../../schemas/plan.ts";

/** Whether an impact is of this class or worse. An untagged key counts as `numerics`. */
export function reaches(impact: Impact, least: Impact): boolean {
  return impacts.indexOf(impact) >= impacts.indexOf(least === "unknown" ? "numerics" : least);
}

export function worstOf(found: readonly Impact[]): Impact | undefined {
  return impacts.findLast((impact) => found.includes(impact));
}
