export { type Change, diffPlans, type PlanDiff } from "./plans.ts";
