import { launcherSchema } from "../../schemas/launcher.ts";
import { type Impact, impacts, type KeyMeta, type Plan } from "../../schemas/plan.ts";
import { childPath, pathText, splitPath, wildcard } from "../config/paths.ts";
import { defaultNode } from "../config/schema/defaults.ts";
import { type Field, fieldAt, fieldOf, fieldsBelow } from "../config/schema/field.ts";
import { childrenOf, DEFAULT, type Node, showNode } from "../config/tree.ts";
import { type Draft, launcherPrefix } from "./layers.ts";

type Tags = Record<string, Impact> | undefined;
type Described = readonly (readonly [path: string, meta: KeyMeta])[];

/** The points of a sweep share most of their nodes, and so what is recorded of them. */
const described = new WeakMap<Node, { context: unknown[]; keys: Described }>();

const sources = new WeakMap<Plan["meta"], { draft: Draft; tags: Tags }>();

/** A plan's `meta`. Most points of a large sweep are never asked for their keys' histories, which are most of a plan. */
export function lazyMeta(draft: Draft, tags: Tags, floats: string[]): Plan["meta"] {
  let keys: Plan["meta"]["keys"] | undefined;
  const meta = {
    get keys() {
      keys ??= Object.fromEntries(describeKeys(draft, tags));
      return keys;
    },
    floats,
  };
  sources.set(meta, { draft, tags });
  return meta;
}

const texts = new WeakMap<Described[number], string>();

/** `meta` as JSON on one line. What the points of a sweep share is turned into text once. */
export function metaLine(meta: Plan["meta"]): string {
  const source = sources.get(meta);
  if (!source) return JSON.stringify(meta);
  const keys = describeKeys(source.draft, source.tags).map((entry) => {
    const known = texts.get(entry);
    if (known) return known;
    const text = entry.map((part) => JSON.stringify(part)).join(":");
    texts.set(entry, text);
    return text;
  });
  const { floats, integer_keys } = meta;
  return `{"keys":{${keys.join(",")}},${JSON.stringify({ floats, integer_keys }).slice(1)}`;
}

/** Each key's impact and history. `tags` are the recipe's own patterns, which beat the schemas' tags. */
function describeKeys(draft: Draft, tags: Tags): Described {
  const matchers = Object.entries(tags ?? {})
    .sort(([a], [b]) => b.length - a.length)
    .map(([pattern, impact]) => ({ own: wildcard(pattern), below: wildcard(`${pattern}.*`), impact }));

  function visit(node: Node, place: Field | undefined, path: string, inherited: Impact): Described {
    const context = [place, path, inherited, tags];
    const known = described.get(node);
    if (known?.context.every((part, index) => part === context[index])) return known.keys;
    const keys = describe(node, fieldAt(place, node), path, inherited);
    described.set(node, { context, keys });
    return keys;
  }

  function describe(node: Node, field: Field | undefined, path: string, inherited: Impact): Described {
    const impact = impacts.find((name) => name === field?.impact) ?? inherited;
    if (isOneKey(node) && path !== "") {
      const tagged = matchers.find(({ own, below }) => own.test(path) || below.test(path));
      return [[path, { impact: tagged?.impact ?? impact, origins: historyOf(node, field) }]];
    }
    const below = fieldsBelow(field, node);
    const keys: Described[number][] = [];
    for (const [key, child] of childrenOf(node)) {
      for (const entry of visit(child, below.of(key), childPath(path, key), impact)) keys.push(entry);
    }
    return keys;
  }

  const launcher = visit(draft.launcher, fieldOf(launcherSchema), pathText(launcherPrefix(draft)), "resources");
  return describe(draft.config, fieldAt(draft.field, draft.config), "", "unknown").concat(launcher);
}

function isOneKey(node: Node): boolean {
  if (node.kind === "list") return node.items.every(({ kind }) => kind === "leaf");
  return node.kind === "leaf" || node.entries.size === 0;
}

function historyOf(node: Node, field: Field | undefined): KeyMeta["origins"] {
  const history: KeyMeta["origins"] = [];
  for (let step: Node | undefined = node; step; step = step.previous) {
    history.unshift({ from: step.from, value: showNode(step) });
  }
  const fallback = field?.fallback && history[0]?.from !== DEFAULT && defaultNode(field);
  if (fallback) history.unshift({ from: DEFAULT, value: showNode(fallback) });
  return history;
}

/** What a plan records of a key, or of the list or the reference that holds it. */
export function keyMetaOf(plan: Plan, path: string): KeyMeta | undefined {
  const keys = splitPath(path);
  const above = keys.map((_key, index) => pathText(keys.slice(0, keys.length - index)));
  const found = above.find((candidate) => Object.hasOwn(plan.meta.keys, candidate));
  return found === undefined ? undefined : plan.meta.keys[found];
}
