import type { Impact, KeyMeta, Plan } from "../../schemas/plan.ts";
import { canonicalJson } from "../config/json.ts";
import { type Path, pathText } from "../config/paths.ts";
import { withoutFloats } from "../config/values.ts";
import { worstOf } from "./impact.ts";
import { estimates, type Section, type Side, sections, sideOf } from "./side.ts";
import { type Edit, editsBetween } from "./values.ts";

/** One value that differs between two plans. */
export interface Change {
  /** The dotted key. An index refers to the new list, or to the old list if the item was removed. */
  path: string;
  /** The old value. It is undefined if the key was added. */
  before: unknown;
  /** The new value. It is undefined if the key was removed. */
  after: unknown;
  /** What the change affects: `cosmetic`, `resources`, `numerics`, `checkpoint` or `unknown`. */
  impact: Impact;
  /** The part of the plan that changed: `config`, `launcher`, `task` or `callbacks`. */
  section: Section;
  /**
   * Where the new value was set: a `file:line`, an override, or `default`. For a removed key, it is where the old value
   * was set.
   */
  from?: string | undefined;
  /** If the value is computed from other keys, this is how it was written, such as `${data.seq_length}`. */
  via?: string | undefined;
  /** The same two values, except that a float such as `1.0` is an object that prints as `1.0` and not as `1`. */
  exact: { before: unknown; after: unknown };
}

/** The result of `diffPlans`. */
export interface PlanDiff {
  /** The values that differ. The list is empty if both plans run the same thing. */
  changes: Change[];
  /** The figures in the plans' `derived` that differ, by name. */
  derived: Record<string, { before: unknown; after: unknown }>;
}

const UNTAGGED = { config: "unknown", launcher: "resources", task: "numerics", callbacks: "cosmetic" } as const;

/** Compares what two plans would run. It ignores the order of keys, and where each value was set. */
export function diffPlans(before: Plan, after: Plan): PlanDiff {
  return diffSides(sideOf(before), sideOf(after));
}

export function diffSides(before: Side, after: Side): PlanDiff {
  const changes = sections.flatMap((section) => {
    const byKey = section === "config" || section === "launcher";
    const edits = editsBetween(before[section], after[section], { byKey });
    return edits.map((edit) => changeOf(edit, section, before, after));
  });
  const derived = Object.keys({ ...after.derived, ...before.derived })
    // A golden plan holds no estimates.
    .filter((key) => !estimates.includes(key) || (key in before.derived && key in after.derived))
    .map((key) => [key, { before: before.derived[key], after: after.derived[key] }] as const)
    .filter(([, figure]) => canonicalJson(figure.before) !== canonicalJson(figure.after));
  return { changes, derived: Object.fromEntries(derived) };
}

function changeOf(edit: Edit, section: Section, before: Side, after: Side): Change {
  const old = keysAt(before, section, edit.beforePath, edit.before);
  const now = keysAt(after, section, edit.afterPath, edit.after);
  // A tag on either side beats none, and loosening a tag does not excuse a change that is made along with it.
  const tags = [old, now].flatMap((keys) => worstOf(keys.map(({ impact }) => impact)) ?? []);
  const origins = (edit.after === undefined ? old : now).flatMap((key) => key.origins.at(-1) ?? []);
  const origin = origins.find(({ from }) => from !== "default") ?? origins[0];
  const written = origin?.value ?? "";
  const isFollower = written === "(a function)" || /^"\$\{[^:]*\}"$/.test(written);
  return {
    path: pathText([...prefixOf(section, before, after), ...edit.afterPath]),
    before: withoutFloats(edit.before),
    after: withoutFloats(edit.after),
    impact: worstOf(tags.filter((impact) => impact !== "unknown")) ?? untaggedImpact(section, edit.afterPath),
    section,
    from: origin?.from,
    via: isFollower ? written.slice(1, -1) : undefined,
    exact: { before: edit.before, after: edit.after },
  };
}

function untaggedImpact(section: Section, [key, setting = "", group = ""]: Path): Impact {
  if (section !== "task" || key !== "hydra") return UNTAGGED[section];
  if (/^(launcher|max_batch_size)$/.test(setting)) return "resources";
  const isLogging = /_logging$|^(verbose|overrides|output_subdir)$/.test(setting === "groups" ? group : setting);
  return isLogging ? "cosmetic" : UNTAGGED.task;
}

/** A config may have a `launcher`, a `task` or `callbacks` of its own. Ours are then under `recipe`. */
function prefixOf(section: Section, ...sides: Side[]): Path {
  if (section === "config") return [];
  return sides.some(({ config }) => Object.hasOwn(config, section)) ? ["recipe", section] : [section];
}

/** What a plan records of the key that holds this value, or else of the keys within it. */
function keysAt(side: Side, section: Section, within: Path, value: unknown): KeyMeta[] {
  if (value === undefined || !side.meta || section === "task" || section === "callbacks") return [];
  const { keys } = side.meta;
  const at = (path: Path) => (Object.hasOwn(keys, pathText(path)) ? keys[pathText(path)] : undefined);
  const below = (item: unknown, path: Path): KeyMeta[] => {
    const key = at(path);
    if (key) return [key];
    return Object.entries(item instanceof Object ? item : {}).flatMap(([name, part]) => below(part, [...path, name]));
  };
  const path = [...prefixOf(section, side), ...within];
  const holder = path.map((_key, index) => at(path.slice(0, index + 1))).findLast(Boolean);
  return holder ? [holder] : below(value, path);
}
