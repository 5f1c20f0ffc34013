import type { Task } from "../../schemas/task.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { sweeperRefusal } from "../config/hydra/tree.ts";
import { parseOverride } from "../config/override/parse.ts";
import { isSweep, untypedValue } from "../config/override/written.ts";
import { pathText } from "../config/paths.ts";
import { childrenOf, nodeAt, writtenValue } from "../config/tree.ts";
import { withoutFloats } from "../config/values.ts";
import { primaryName } from "../recipe/hydra-recipe.ts";
import { originOf } from "../recipe/origins/call-site.ts";
import { composerOf } from "./composer.ts";
import { withOverride } from "./layers.ts";
import type { Resolution } from "./resolution.ts";

/** The task of a Hydra recipe. Without a program there is none. */
export function hydraTask(resolution: Resolution): Task | undefined {
  const { definition, composed, resolver } = resolution;
  const { hydra } = composed;
  if (!hydra || !definition.hydra) return undefined;
  const sweeper = nodeAt(hydra.hydra, ["sweeper", "_target_"]);
  if (!resolution.settings && sweeper && !/BasicSweeper$/.test(String(writtenValue(sweeper)))) {
    throw new UsageError(`${sweeper.from}: ${sweeperRefusal(String(writtenValue(sweeper)))}`);
  }
  for (const { text, key } of hydra.overrides) {
    const message = "the search path is read from the primary config only. Put it there.";
    if (key === "hydra.searchpath") resolver.problems.push({ path: text, message });
  }
  if (!resolution.runsHydra) return undefined;

  const defaults = nodeAt(composed.draft.config, ["defaults"]);
  if (defaults?.kind === "mapping") {
    const message = 'must be a list for a Hydra program, as in "- model: small".';
    resolver.problems.push({ path: "defaults", from: defaults.from, message });
  }
  const resume = (definition.hydra.resume ?? []).flatMap((text, index) => {
    try {
      const override = parseOverride(text);
      if (!override.value || isSweep(override.value) || override.action === "delete") {
        throw new UsageError("resume takes overrides that set one value each.");
      }
      // Applied only to find a mistyped key now, and not when the job is first preempted.
      withOverride(composed.draft, override, () => []);
      return [{ path: [...override.path], value: withoutFloats(untypedValue(override.value)) }];
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      const from = originOf(definition.site, ["0", "resume", `${index}`]);
      resolver.problems.push({ path: text, from, message: error.message });
      return [];
    }
  });
  const typed = hydra.overrides.findLast(({ key }) => key === "hydra.job.chdir")?.value;
  const inTree = nodeAt(hydra.hydra, ["job", "chdir"]);
  const chdir = typed?.kind === "scalar" ? typed.value : inTree && writtenValue(inTree);
  const { script, module, args = [], attach } = definition.hydra;
  return {
    kind: "hydra",
    ...(script === undefined ? { module } : { script }),
    args,
    config_name: primaryName(definition.hydra),
    choices: hydra.choices,
    ...(hydra.stored.length > 0 && { config_store: hydra.stored }),
    ...(hydra.structured.length > 0 && { structured: hydra.structured }),
    ...(!resolution.settings && chdir !== undefined && chdir !== null && { chdir: chdir as boolean }),
    ...(attach && { attach }),
    resume,
  };
}

/** What a user of a Hydra tree should know: the settings that have no effect here, and what is left open. */
export function hydraNotices({ composed: { hydra }, definition, resolver, settings, dangling }: Resolution): string[] {
  const { missing } = resolver;
  const shown = `${missing.slice(0, 5).join(", ")}${missing.length > 5 ? ` and ${missing.length - 5} more` : ""}`;
  const notices = missing.length > 0 ? [`Left as ???, and an error if the program reads them: ${shown}.`] : [];
  const loose = dangling.map(
    ({ path, from, message }) => `${path} (${from}) ${message} It is an error if the program reads it.`,
  );
  if (loose.length > 5)
    loose.splice(5, loose.length, `${loose.length - 5} more references name keys that do not exist.`);
  if (!hydra || settings) return [...notices, ...new Set(loose)];
  const keys = [...hydra.hydra.entries].flatMap(([key, node]) =>
    key === "job" ? [...childrenOf(node)].map(([name]) => pathText(["hydra", key, name])) : [`hydra.${key}`],
  );
  const given = [...keys, ...hydra.overrides.map(({ key }) => key)];
  const unused = given.filter((key) => key !== "hydra.job.chdir" && key !== "hydra.searchpath");
  const aside = new Set([
    ...[...hydra.supplied.keys()].sort(),
    ...unused,
    ...(composerOf(definition).tree?.unsearched ?? []),
  ]);
  if (aside.size > 0) notices.unshift(`Hydra's own settings were set aside: ${[...aside].join(", ")}.`);
  return notices;
}
