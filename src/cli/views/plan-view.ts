import { ranksPerNode } from "../../../schemas/launcher.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { Task } from "../../../schemas/task.ts";
import { keyMetaOf } from "../../compile/key-meta.ts";
import { pathText } from "../../config/paths.ts";
import { isRecord, showValue } from "../../config/values.ts";
import { yamlLines } from "../../config/yaml/write.ts";
import { exactConfig } from "../../plan/plan-file.ts";
import { table } from "./table.ts";
import { style } from "./terminal.ts";

/** A plan for people: the config as YAML, with what overrides and references set, then how it will run. */
export function planView(plan: Plan): string {
  const lines = yamlLines(exactConfig(plan), new Set(plan.meta.integer_keys?.map(pathText))).map(({ text, path }) => {
    const { from = "", value = "" } = (path && keyMetaOf(plan, pathText(path))?.origins.at(-1)) || {};
    if (plan.overrides.includes(from)) return `${style.cyan(text)}  ${style.dim(`# ${from.replaceAll("\n", " ")}`)}`;
    const reference = /^"(\$\{[^:]*\})"$/.exec(value)?.[1];
    if (reference && !text.includes(reference)) return `${text}  ${style.dim(`# ${reference}`)}`;
    return path ? text : style.bold(text);
  });
  const derived = Object.entries(plan.derived).filter(([key]) => key !== "notices");
  const summary = [
    ["task", taskText(plan.task)],
    ["launcher", launcherText(plan)],
    ...plan.callbacks.map(({ name, options }, index) => [
      index === 0 ? "callbacks" : "",
      `${name} ${settingsText(options)}`,
    ]),
    ...derived.map(([key, value]) => [key, figure(value)]),
    ["hash", plan.hash.slice(0, 12)],
  ];
  const heading = style.bold(`# ${[plan.recipe, ...plan.overrides].join(" ").replaceAll("\n", " ")}`);
  return [
    heading,
    ...lines,
    "",
    table(summary.map(([label = "", text = ""]) => [label && style.dim(label), text])),
  ].join("\n");
}

/** A sweep as a table of what varies. */
export function sweepView(plans: Plan[], varied: string[][]): string {
  const keys = (varied[0] ?? []).map((text) => text.slice(0, text.indexOf("=")).replace(/^\++/, ""));
  const tokens = plans.map(({ derived }) => derived.total_tokens).filter((count) => typeof count === "number");
  const hasTokens = tokens.length === plans.length;
  const rows = plans.map((plan, index) => [
    String(index),
    ...(varied[index] ?? []).map((text) => text.slice(text.indexOf("=") + 1).replaceAll("\n", " ")),
    ...(hasTokens ? [figure(tokens[index])] : []),
    plan.hash.slice(0, 12),
  ]);
  const heading = ["#", ...keys, ...(hasTokens ? ["tokens"] : []), "hash"].map((title) => style.bold(title));
  const total = hasTokens ? `, ${figure(tokens.reduce((sum, count) => sum + count, 0))} tokens in all` : "";
  return `${table([heading, ...rows])}\n\n${figure(plans.length)} ${plans.length === 1 ? "point" : "points"}${total}`;
}

function taskText(task: Task | null): string {
  if (!task) return "none: this config can be planned, but not run";
  if (task.kind === "python_function") return `${task.target}(config)`;
  if (task.kind === "command") return task.argv.join(" ");
  return ["python", task.script ?? `-m ${task.module}`, ...task.args].join(" ");
}

function launcherText(plan: Plan): string {
  const { nodes, nproc_per_node: _ranks, ...others } = plan.launcher;
  const prefix = Object.hasOwn(plan.config, "launcher") ? "recipe.launcher" : "launcher";
  const chosen = Object.entries(plan.meta.keys)
    .filter(([key, { origins }]) => key.startsWith(`${prefix}.`) && origins.at(-1)?.from !== "default")
    .map(([key]) => key.slice(prefix.length + 1).split(".")[0]);
  const settings = Object.fromEntries(Object.entries(others).filter(([key]) => chosen.includes(key)));
  const ranks = ranksPerNode(plan.launcher);
  return `${nodes} ${nodes === 1 ? "node" : "nodes"} x ${ranks} ${ranks === 1 ? "rank" : "ranks"}  ${settingsText(settings)}`;
}

function settingsText(settings: Record<string, unknown>, prefix = ""): string {
  const pairs = Object.entries(settings).map(([key, value]) => {
    if (isRecord(value)) return settingsText(value, `${prefix}${key}.`);
    return Array.isArray(value) && value.length === 0
      ? ""
      : `${prefix}${key}=${showValue(value).replace(/"([\w.:/-]+)"/g, "$1")}`;
  });
  return pairs.filter(Boolean).join(" ");
}

/** Digits are grouped by hand, because loading Intl takes a tenth of the whole command's time. */
function figure(value: unknown): string {
  if (isRecord(value)) return settingsText(value);
  if (typeof value !== "number") return typeof value === "string" ? value : showValue(value);
  return Number.isInteger(value)
    ? String(value).replace(/\B(?=(\d{3})+$)/g, ",")
    : String(Number(value.toPrecision(4)));
}
