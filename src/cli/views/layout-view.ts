import type { Degrees, RankGroups } from "../../training/ranks.ts";
import type { Suggestion } from "../../training/suggest.ts";
import { table } from "./table.ts";
import { style } from "./terminal.ts";

/** A block for each node, with a column for each rank and its place along each axis that has more than one. */
export function drawRanks(groups: RankGroups, degrees: Degrees, ranksPerNode: number): string {
  const world = groups.tp.length * degrees.tp;
  const { tp, cp, dp, pp, ep, expert_tp, expert_dp } = degrees;
  const experts = ep > 1 || expert_tp !== tp;
  const grids = experts
    ? [
        { tp, cp, dp, pp },
        { expert_tp, ep, expert_dp, pp },
      ]
    : [{ tp, cp, dp, pp }];
  const sizes = grids.map((grid) => Object.entries(grid).map(([axis, size]) => `${axis} ${size}`));
  const axes = (Object.keys(Object.assign({}, ...grids)) as (keyof RankGroups)[]).filter((axis) => degrees[axis] > 1);
  const places = axes.map((axis) => ({
    axis,
    byRank: new Map(groups[axis].flatMap((group) => group.map((rank, place) => [rank, String(place)]))),
  }));

  const rows: string[][] = [];
  for (let first = 0; first < world; first += ranksPerNode) {
    const ranks = Array.from({ length: Math.min(ranksPerNode, world - first) }, (_, local) => first + local);
    rows.push(
      [],
      [`node ${first / ranksPerNode}`, "rank", ...ranks.map(String)].map((cell) => style.bold(cell)),
    );
    for (const { axis, byRank } of places) rows.push(["", axis, ...ranks.map((rank) => byRank.get(rank) ?? "")]);
  }
  const heading = `${world} ${world === 1 ? "rank" : "ranks"} = ${sizes.map((grid) => grid.join(" x ")).join(" = ")}`;
  return `${heading}\n${table(rows)}`;
}

export function suggestionTable(layouts: (Suggestion & { fits: boolean | null })[]): string {
  const columns = ["tp", "cp", "pp", "ep", "dp_replicate", "dp_shard"] as const;
  const shown = columns.filter((column) => column !== "ep" || layouts.some(({ ep }) => ep > 1));
  const marked = layouts.some(({ fits }) => fits !== null);
  const rows = layouts.map((layout) => [
    ...shown.map((column) => String(layout[column])),
    String(layout.memory_gib_per_rank),
    String(layout.checkpointed_gib_per_rank),
    ...(marked ? [layout.fits ? style.green("yes") : style.red("no")] : []),
    layout.overrides.join(" "),
  ]);
  const heading = [...shown, "GiB a rank", "checkpointed", ...(marked ? ["fits"] : []), "overrides"];
  return table([heading.map((cell) => style.bold(cell)), ...rows]);
}
