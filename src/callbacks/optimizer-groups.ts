import * as z from "zod";
import type { EventOf } from "../../schemas/events.ts";
import type { TrainingConfig } from "../../schemas/training.ts";
import { counted, some } from "../base/wording.ts";
import { defineCallback } from "../recipe/callback.ts";
import { groupFinder, isDecayed } from "../training/parameter-groups.ts";
import { trainingOf } from "../training/training-plan.ts";

type Groups = NonNullable<EventOf<"train_start">["optimizer_groups"]>;

/**
 * Checks the optimizer that the program built. Every trainable parameter must be in exactly one group, and the groups
 * must not all have the same nonzero weight decay, since norms and biases should have none. For the built-in trainer,
 * each learning rate and weight decay must also match the config.
 */
export const optimizerGroups = defineCallback("optimizerGroups", z.strictObject({}), {
  onTrainStart({ plan, event, fail }) {
    const groups = event.optimizer_groups?.filter(({ parameters }) => parameters.length > 0);
    if (!groups) return fail("the program did not report its optimizer: pass it to train_start");
    if (groups.length === 0) fail("the optimizer holds no parameters");
    const optim = trainingOf(plan)?.optim;
    const decays = [...new Set(groups.map((group) => group.weight_decay))];
    const problems = coverageProblems(groups, event.trainable ?? []);
    if (decays.length === 1 && decays[0] !== 0) {
      problems.push(`every parameter has weight decay ${decays[0]}, and norms and biases should have none`);
    } else if (optim) {
      problems.push(...settingProblems(groups, optim));
    }
    if (problems.length > 0) fail(problems.join("; "));
    return `${counted(groups.length, "group")}, with weight decay ${decays.join(" and ")}`;
  },
});

function coverageProblems(groups: Groups, trainable: string[]): string[] {
  const held = new Set<string>();
  const repeated = groups.flatMap(({ parameters }) => parameters).filter((name) => held.size === held.add(name).size);
  const missing = trainable.filter((name) => !held.has(name));
  return [
    ...(missing.length > 0 ? [`no group holds ${some(missing)}`] : []),
    ...(repeated.length > 0 ? [`more than one group holds ${some(repeated)}`] : []),
  ];
}

function settingProblems(groups: Groups, optim: TrainingConfig["optim"]): string[] {
  const ruleOf = groupFinder(optim.groups);
  const wrong = new Map<string, string[]>();
  for (const group of groups) {
    for (const name of group.parameters) {
      const rule = ruleOf(name);
      const settings = [
        ["learning rate", group.lr, optim.lr * (rule?.lr_mult ?? 1)],
        ["weight decay", group.weight_decay, isDecayed(name) ? optim.weight_decay * (rule?.wd_mult ?? 1) : 0],
      ] as const;
      for (const [setting, found, wanted] of settings) {
        if (Math.abs(found - wanted) <= 1e-6 * wanted) continue;
        const fault = `the ${setting} is ${rounded(found)} and should be ${rounded(wanted)}`;
        wrong.set(fault, [...(wrong.get(fault) ?? []), name]);
      }
    }
  }
  const names = groups.flatMap(({ parameters }) => parameters);
  const used = new Set(names.map(ruleOf));
  const unused = optim.groups
    .filter((rule) => !used.has(rule))
    .map((rule) =>
      names.some(groupFinder([rule]))
        ? `the pattern ${rule.pattern} in optim.groups matches only what an earlier pattern took`
        : `the pattern ${rule.pattern} in optim.groups matches no parameter (they are ${some(names)})`,
    );
  return [...unused, ...[...wrong].map(([fault, parameters]) => `${fault} for ${some(parameters)}`)];
}

function rounded(value: number): number {
  return Number(value.toPrecision(6));
}
