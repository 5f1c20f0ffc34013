import type { Argument, Command, Option } from "commander";
import { findProject } from "../../project/project.ts";
import { listRecipes } from "../../recipe/load/find.ts";
import type { Candidate } from "./candidates.ts";

export interface ValueContext {
  command: Command;
  /** The arguments before the cursor. */
  operands: readonly string[];
  /** As much of the value as has been typed. */
  current: string;
}

type Completer = (context: ValueContext) => Promise<(Candidate | string)[]>;

// Every new shell runs `recipe completion`, so whatever needs zod is loaded on demand.
const settings = () => import("../../project/settings.ts");
const keys = () => import("./keys.ts");
const launches = () => import("./launches.ts");

const recipes: Completer = async () => listRecipes(findProject().dir).map(({ name }) => name);
const clusters: Completer = async () => Object.keys((await (await settings()).openWorkspace()).settings.clusters);
const ids: Completer = async ({ current }) => (await launches()).idCandidates(current);
const metrics: Completer = async () => (await launches()).reportedMetrics();
const stages: Completer = async ({ operands: [name = ""] }) => (await keys()).stageNames(name);
const launcherOverrides: Completer = async ({ current }) => (await keys()).launcherCandidates(current);

const configKeys =
  (isOverride: boolean): Completer =>
  async ({ command, operands: [first = "", ...rest], current }) => {
    const startsWithRun = command.registeredArguments[0]?.name() === "run";
    const source = startsWithRun ? await (await launches()).sourceOfLaunch(first) : { name: first };
    const overrides = rest.filter((word) => word.includes("="));
    return (await keys()).keyCandidates(source, overrides, current, isOverride);
  };
const overrides = configKeys(true);

/** A completer that fails has no candidates, and does not cost the others theirs. */
const anyOf =
  (...completers: Completer[]): Completer =>
  async (context) =>
    (await Promise.all(completers.map((complete) => complete(context).catch(() => [])))).flat();

/** By the placeholder that `--help` shows. An entry for a flag, or for one command's placeholder, comes before that. */
const COMPLETERS: Record<string, Completer> = {
  recipe: recipes,
  recipes,
  override: overrides,
  overrides,
  key: configKeys(false),
  keys: configKeys(false),
  cluster: clusters,
  place: anyOf(clusters, async () => ["local"]),
  run: ids,
  runs: ids,
  stage: stages,
  "stage=run": async (context) => {
    const [, stage, run] = /^([^=]*=)(.*)$/s.exec(context.current) ?? [];
    if (run === undefined) return (await stages(context)).map((name) => `${name}=`);
    return (await (await launches()).idCandidates(run)).map((id) => ({ ...id, word: stage + id.word }));
  },
  states: async ({ current }) => {
    const { states } = await import("../../../schemas/run.ts");
    return states.map((state) => current.replace(/[^,]*$/, state));
  },
  "swept-key": async ({ operands }) => (await launches()).sweptKeysOf(operands[0]),
  "--recipe": recipes,
  "--sweep": async ({ current }) => (await launches()).idCandidates(current, { onlySweeps: true }),
  "--metric": metrics,
  "--sort": anyOf(metrics, async () => ["step"]),
  // These commands take no config, only launcher keys for their job.
  "doctor override": launcherOverrides,
  "exec override": launcherOverrides,
  "export override": launcherOverrides,
  "export overrides": launcherOverrides,
  // These commands tell their arguments apart by their look.
  "diff overrides": (context) => anyOf(recipes, ids, ...(context.operands.length > 0 ? [overrides] : []))(context),
  "layout overrides": (context) => (context.operands.length > 0 ? overrides : recipes)(context),
};

/** The values that an argument or a flag may take. With none, the shell offers file names. */
export async function valueCandidates(parameter: Argument | Option, context: ValueContext): Promise<Candidate[]> {
  const isFlag = "flags" in parameter;
  const placeholder = isFlag ? (/<(.*)>/.exec(parameter.flags)?.[1] ?? "") : parameter.name();
  const names = [`${context.command.name()} ${placeholder}`, (isFlag && parameter.long) || "", placeholder];
  const complete = names.map((name) => COMPLETERS[name]).find(Boolean);
  const values = parameter.argChoices ?? (await complete?.(context)) ?? [];
  return values.map((value) => (typeof value === "string" ? { word: value } : value));
}
