import type { Plan } from "../../schemas/plan.ts";
import { offer } from "../base/suggest.ts";
import { ConfigError, type Problem, type Setting } from "../config/problems.ts";
import { upstreamUses } from "../plan/upstream.ts";
import { type CallSite, originOf } from "../recipe/origins/call-site.ts";
import type { Stage } from "../recipe/pipeline.ts";

interface Ordered {
  stage: Stage;
  plan: Plan;
  parents: string[];
}

/** One stage's dependency on another, with the key that causes it. */
interface Edge {
  parent: string;
  setting(): Setting;
}

/** The stages with parents first, and otherwise as they were written. It throws for unknown stages and for cycles. */
export function orderStages(name: string, plans: ReadonlyMap<Stage, Plan>, site: CallSite): Ordered[] {
  const byName = new Map([...plans.keys()].map((stage) => [stage.name, stage]));
  const ordered = new Map<string, Ordered>();
  const problems: Problem[] = [];

  function visit(stage: Stage, trail: readonly (Edge & { child: string })[]): void {
    if (ordered.has(stage.name)) return;
    const plan = plans.get(stage) as Plan;
    const edges = edgesOf(stage, plan, site);
    for (const edge of edges) {
      const [parent, path] = [byName.get(edge.parent), [...trail, { ...edge, child: stage.name }]];
      const start = path.findIndex(({ child }) => child === edge.parent);
      if (!parent) {
        const message = `there is no stage ${edge.parent}. ${offer(edge.parent, [...byName.keys()])}`;
        problems.push({ ...edge.setting(), message });
      } else if (start >= 0) {
        const cycle = path.slice(start);
        const waits = cycle.map(({ child, parent }) => `${child} waits for ${parent}`).join(", and ");
        const related = cycle.slice(0, -1).map(({ setting }) => setting());
        problems.push({ ...edge.setting(), message: `this makes a cycle: ${waits}. Remove one of these.`, related });
      } else visit(parent, path);
    }
    ordered.set(stage.name, { stage, plan, parents: [...new Set(edges.map(({ parent }) => parent))] });
  }

  for (const stage of plans.keys()) visit(stage, []);
  if (problems.length > 0) throw new ConfigError(name, problems);
  return [...ordered.values()];
}

function edgesOf({ name, after }: Stage, plan: Plan, site: CallSite): Edge[] {
  const listed = (): Setting => ({ path: `${name}.after`, from: originOf(site, ["0", "stages", name, "after"]) });
  const taken = upstreamUses(plan).flatMap(({ stage, setting }) => {
    const placed = (): Setting => ({
      ...setting,
      path: `${name}.${setting.path}`,
      from: setting.from ?? originOf(site, ["0", "stages", name]),
    });
    return stage === undefined ? [] : [{ parent: stage, setting: placed }];
  });
  return [...after.map((parent) => ({ parent, setting: listed })), ...taken];
}
