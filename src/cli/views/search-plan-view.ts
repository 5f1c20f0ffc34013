import type { Dimension } from "../../../schemas/search.ts";
import { counted } from "../../base/wording.ts";
import type { DefinedSearch } from "../../search/define.ts";
import { escapeLine } from "./printable.ts";
import { table } from "./table.ts";

/** What a search would do, for `plan` and a dry run, which can show only the points that are known beforehand. */
export function searchPlanText({ spec, notices }: DefinedSearch): string {
  const { trials, grid, sampler, metric, prune, space } = spec;
  const what = grid
    ? `A grid of ${counted(trials, "point")}`
    : `A search of ${counted(trials, "trial")} by ${sampler.name}`;
  const goal = `the ${metric.mode === "max" ? "highest" : "lowest"} ${metric.name}`;
  return [
    escapeLine(`${what}, for ${goal}${prune ? ", with pruning" : ""}:`),
    table(
      space.map((dimension) => [dimension.head, valuesText(dimension)].map(escapeLine)),
      "  ",
    ),
    ...notices.map((notice) => `note: ${notice}`),
    ...(grid ? [] : ["Optuna chooses the points as results come in. This one is an example."]),
  ].join("\n");
}

function valuesText(dimension: Dimension): string {
  if (dimension.kind === "choice") return `one of ${dimension.values.join(", ")}`;
  const { kind, low, high, log, step } = dimension;
  const spacing = log ? ", on a log scale" : step && (step !== 1 || kind === "float") ? `, in steps of ${step}` : "";
  return `${kind === "int" ? "a whole number " : ""}from ${low} to ${high}${spacing}`;
}
