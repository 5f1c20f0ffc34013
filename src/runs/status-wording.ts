import type { State, Status } from "../../schemas/run.ts";

export function formatMetric(value: unknown): string {
  if (typeof value !== "number") return value === undefined || value === null ? "-" : String(value);
  if (Number.isInteger(value) || !Number.isFinite(value)) return String(value);
  return Math.abs(value) >= 1e4
    ? value.toFixed(0)
    : Math.abs(value) < 1e-3
      ? value.toExponential(2)
      : value.toPrecision(5);
}

export function formatStep({ step, max_steps }: Pick<Status, "step" | "max_steps">): string {
  return max_steps === null ? String(step) : `${step}/${max_steps}`;
}

export function countStates(statuses: Iterable<Pick<Status, "state">>): string {
  const counts = new Map<State, number>();
  for (const { state } of statuses) counts.set(state, (counts.get(state) ?? 0) + 1);
  return [...counts].map(([state, count]) => `${count} ${state}`).join(", ");
}

const WORST_FIRST: State[] = ["running", "pending", "failed", "unknown", "cancelled", "stopped"];

/** The state of a sweep or a pipeline. */
export function overallState(statuses: readonly Pick<Status, "state">[]): State {
  return WORST_FIRST.find((state) => statuses.some((status) => status.state === state)) ?? "succeeded";
}
