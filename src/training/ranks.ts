import type { ParallelConfig } from "../../schemas/training.ts";

/** The size of every axis of a layout. Where the world rules fail, some are not whole. */
export interface Degrees {
  tp: number;
  cp: number;
  pp: number;
  dp: number;
  dp_replicate: number;
  dp_shard: number;
  ep: number;
  expert_tp: number;
  expert_dp: number;
}

export function degreesOf(parallel: ParallelConfig, world: number): Degrees {
  const { tp, cp, pp, ep, dp_replicate } = parallel;
  const dp = world / (tp * cp * pp);
  const expert_tp = parallel.etp ?? tp;
  const expert_dp = world / (expert_tp * ep * pp);
  return { tp, cp, pp, dp, dp_replicate, dp_shard: dp / dp_replicate, ep, expert_tp, expert_dp };
}

export type RankGroups = Record<"tp" | "cp" | "dp" | "pp" | "ep" | "expert_tp" | "expert_dp", number[][]>;

/** The process groups of Megatron-Core. Two grids cover the same ranks: the dense one and the experts'. */
export function rankGroups(parallel: ParallelConfig, world: number): RankGroups {
  const degrees = degreesOf(parallel, world);
  const dense = ["tp", "cp", ...slowAxes(parallel, ["dp"])] as const;
  const expert = ["expert_tp", "ep", ...slowAxes(parallel, ["expert_dp"])] as const;
  const along = (grid: readonly (keyof Degrees)[], axis: keyof Degrees): number[][] => {
    const stride = grid.slice(0, grid.indexOf(axis)).reduce((product, faster) => product * degrees[faster], 1);
    const size = degrees[axis];
    return Array.from({ length: world / size }, (_, group) => {
      const first = Math.floor(group / stride) * stride * size + (group % stride);
      return Array.from({ length: size }, (_, member) => first + member * stride);
    });
  };
  return {
    tp: along(dense, "tp"),
    cp: along(dense, "cp"),
    dp: along(dense, "dp"),
    pp: along(dense, "pp"),
    ep: along(expert, "ep"),
    expert_tp: along(expert, "expert_tp"),
    expert_dp: along(expert, "expert_dp"),
  };
}

/** PyTorch's DeviceMesh for the dense grid, slowest axis first. */
export function meshOf(parallel: ParallelConfig, world: number): { names: string[]; shape: number[] } {
  const degrees = degreesOf(parallel, world);
  const names = (["tp", "cp", ...slowAxes(parallel, ["dp_shard", "dp_replicate"])] as const).toReversed();
  return { names, shape: names.map((name) => degrees[name]) };
}

function slowAxes({ order }: ParallelConfig, dataAxes: (keyof Degrees)[]): (keyof Degrees)[] {
  return order.endsWith("pp") ? [...dataAxes, "pp"] : ["pp", ...dataAxes];
}
