import { UsageError } from "../../base/errors.ts";
import { type Node, showNode } from "../tree.ts";

export type Choice = string | string[] | null;

/** One line of a defaults list. */
export interface Entry {
  /** `group: option`, or with no group, the path of a file or `_self_`. */
  group?: string;
  choice: Choice;
  package: string | undefined;
  optional?: boolean;
  override?: boolean;
  from: string;
}

export const SELF = "_self_";

export function readEntries(list: Node | undefined): Entry[] {
  if (!list) return [];
  if (list.kind !== "list") throw new UsageError(`${list.from}: defaults must be a list, as in "- model: small".`);
  const entries = list.items.map(readEntry);
  const [, second] = entries.filter((entry) => !entry.group && entry.choice === SELF);
  if (second) throw new UsageError(`${second.from}: _self_ appears twice in the defaults list. Remove one.`);
  const firstOverride = entries.findIndex((entry) => entry.override);
  const late = entries.find((entry, index) => index > firstOverride && !entry.override && entry.choice !== SELF);
  if (firstOverride >= 0 && late) throw new UsageError(`${late.from}: this must come before the list's overrides.`);
  return entries;
}

function readEntry(item: Node): Entry {
  const { from } = item;
  if (item.kind === "leaf" && typeof item.value === "string") {
    const [choice = "", destination] = item.value.split("@");
    return { choice, package: destination, from };
  }
  const [pair, extra] = item.kind === "mapping" ? item.entries : [];
  const words = pair?.[0].trim().split(/\s+/) ?? [];
  const [group, destination] = words.pop()?.split("@") ?? [];
  if (!pair || extra || !group || words.some((word) => word !== "optional" && word !== "override")) {
    const forms = '"group: option", "optional group: option", "override group: option" or a file\'s name';
    throw new UsageError(`${from}: ${showNode(item)} is not an entry of a defaults list. Write ${forms}.`);
  }
  const [, value] = pair;
  const choice =
    value.kind === "list" ? value.items.map(optionName) : showNode(value) === "null" ? null : optionName(value);
  const [optional, override] = [words.includes("optional"), words.includes("override")];
  return { group, choice, package: destination, optional, override, from };
}

function optionName(node: Node): string {
  if (node.kind === "leaf" && typeof node.value === "string") return node.value;
  throw new UsageError(`${node.from}: ${showNode(node)} is not the name of an option. A name may need quotes.`);
}
