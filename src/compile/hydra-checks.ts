import { offer } from "../base/suggest.ts";
import { sweeperRefusal } from "../config/hydra/tree.ts";
import { pathText } from "../config/paths.ts";
import type { Problem } from "../config/problems.ts";
import { Late } from "../config/reference/late.ts";
import type { Slot } from "../config/slot.ts";
import { childrenOf, type Node, nodeAt } from "../config/tree.ts";
import { isInteger, isRecord } from "../config/values.ts";
import { type HydraNode, isMultirun, isPoint, SUBMITIT_DEFAULTS } from "./hydra-node.ts";
import type { Resolution } from "./resolution.ts";

type Check = [expectation: string, holds: (value: unknown) => boolean];
type Shape = Check | { [key: string]: Shape };

const isScalar = (value: unknown): boolean => value !== null && !Array.isArray(value) && !isRecord(value);
const isTextList = (value: unknown): boolean => Array.isArray(value) && value.every(isScalar);

const ANY: Check = ["", () => true];
const TEXT: Check = ["text", isScalar];
const TEXTS: Check = ["a list of text", isTextList];
const MAPPING: Check = ["a mapping", isRecord];
const TABLE: Check = [
  "a mapping whose values are text or numbers",
  (value) => isRecord(value) && Object.values(value).every(isScalar),
];
const COUNT: Check = ["a positive whole number", (value) => isInteger(value) && value > 0];

/** Every setting that is honoured, or that Hydra itself overwrites. */
const SETTINGS: Record<string, Shape> = {
  mode: ["RUN or MULTIRUN", (value) => isMultirun(value) || value === "RUN" || value === "RunMode.RUN"],
  searchpath: TEXTS,
  verbose: [
    "true, false or the names of loggers",
    (value) => /^(boolean|string)$/.test(typeof value) || isTextList(value),
  ],
  job_logging: MAPPING,
  hydra_logging: MAPPING,
  callbacks: MAPPING,
  output_subdir: TEXT,
  sweeper: { _target_: ANY, params: TABLE, max_batch_size: COUNT },
  job: {
    name: TEXT,
    id: TEXT,
    num: ["a whole number", isInteger],
    chdir: ["true or false", (value) => typeof value === "boolean"],
    env_set: TABLE,
    env_copy: TEXTS,
    override_dirname: ANY,
    config_name: ANY,
    config: { override_dirname: { kv_sep: TEXT, item_sep: TEXT, exclude_keys: TEXTS } },
  },
};
const FOLDERS: Record<string, string[]> = { run: ["dir"], sweep: ["dir", "subdir"] };

/** The groups whose options may come from Hydra or a plugin, and not from the tree. */
const SUPPLIED_GROUPS = /^hydra\/((job|hydra)_logging|callbacks|(hydra_)?help|launcher|sweeper)(\/|$)/;

/** Whatever the resolved `hydra` node asks for that would not happen. */
export function refusedSettings(resolution: Resolution, settings: HydraNode, overrides: readonly string[]): Problem[] {
  const { resolver, composed } = resolution;
  const hydra = resolution.hydra as Slot;
  const problems: Problem[] = [];
  const refuseKey = (path: string, node: Node, key: string, known: string[]): void => {
    problems.push({ path, from: node.from, message: `is not a setting that recipe honours. ${offer(key, known)}` });
  };

  function check(slot: Slot, shape: Shape): void {
    const value = resolver.resolve(slot);
    const [expectation, holds] = Array.isArray(shape) ? shape : MAPPING;
    if (value === null || (slot.spoiled && Array.isArray(shape))) return;
    if (!slot.spoiled && !holds(value) && !(value instanceof Late && shape === MAPPING)) {
      problems.push({ ...resolver.settingOf(slot), message: `must be ${expectation}.` });
    } else if (!Array.isArray(shape)) {
      for (const [key, node] of childrenOf(slot.node)) {
        const child = slot.child(key) as Slot;
        if (Object.hasOwn(shape, key)) check(child, shape[key] as Shape);
        else refuseKey(child.path, node, key, Object.keys(shape));
      }
    }
  }

  const submitit = SUBMITIT_DEFAULTS.get(settings.launcher?.name ?? "");
  const anyValues = Object.fromEntries(Object.keys(submitit ?? {}).map((key) => [key, ANY]));
  const onSlurm = "setup" in anyValues && { setup: TEXTS, array_parallelism: COUNT };
  const unchosen: Check = [
    "empty, unless the defaults list has override hydra/launcher: submitit_slurm",
    (value) => isRecord(value) && Object.keys(value).length === 0,
  ];
  check(hydra, { ...SETTINGS, launcher: submitit ? { ...anyValues, ...onSlurm, _target_: ANY } : unchosen });
  for (const [section, known] of Object.entries(FOLDERS)) {
    const folder = nodeAt(settings.folders, [section]);
    for (const [key, node] of folder ? childrenOf(folder) : []) {
      if (!known.includes(key)) refuseKey(pathText(["hydra", section, key]), node, key, known);
    }
  }

  // Hydra uses its launcher and its sweeper only to sweep.
  const sweeps = isPoint(settings) || isMultirun(hydra.child("mode")?.value);
  const { launcher, sweeper } = settings;
  if (launcher && launcher.name !== "basic" && !submitit && (sweeps || overrides.includes(launcher.from))) {
    const advice = "Pass hydra/launcher=basic, and use --max-parallel or --on CLUSTER.";
    const message = `the launcher ${launcher.name} is not supported. ${advice}`;
    problems.push({ path: "hydra/launcher", from: launcher.from, message });
  }
  if (sweeper && !["basic", "optuna"].includes(sweeper.name) && (sweeps || overrides.includes(sweeper.from))) {
    problems.push({ path: "hydra/sweeper", from: sweeper.from, message: sweeperRefusal(sweeper.name) });
  }
  for (const [group, { choice, from }] of composed.hydra?.supplied ?? []) {
    if (SUPPLIED_GROUPS.test(group) || choice === null || (/^hydra\/(env|output)$/.test(group) && choice === "default"))
      continue;
    const message = `the tree has no file ${group}/${choice}.yaml, so there is no telling what that option sets.`;
    problems.push({ path: group, from, message });
  }
  return problems;
}
