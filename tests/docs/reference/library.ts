import { join } from "node:path";
import { execa } from "execa";
import { hookEvents } from "../../../src/recipe/callback.ts";
import { devPython } from "../../support/cli.ts";
import { code, fence, page } from "./markdown.ts";
import { typescriptApi } from "./typescript-api.ts";

/** An export belongs to the first topic whose pattern matches its file. */
const TOPICS = [
  ["Callbacks", /callback/],
  ["The built-in trainer", /training/],
  ["Compiling and comparing plans", /compile|plan/],
  ["Launching and managing runs", /index|api|events/],
  ["Writing recipes", /./],
];
const ORDER = [
  "Writing recipes",
  "The built-in trainer",
  "Callbacks",
  "Compiling and comparing plans",
  "Launching and managing runs",
];

const hooks = Object.entries(hookEvents).map(([hook, event]) => `[${code(hook)}](events.md#${event})`);

/** What the signatures of these exports do not show. */
const NOTES = {
  Hooks: `These hooks are called with an event: ${hooks.join(", ")}.`,
  Plan: "[formats.md](formats.md#the-plan) describes its fields.",
  RunEvent: "[events.md](events.md) describes each type of event.",
  TrainingConfig: "[keys.md](keys.md) describes its keys.",
  smallLlama: "It takes [the keys of `model`](keys.md#model).",
  qwen2: "It takes [the keys of `model`](keys.md#model).",
  trainData: "It takes [the keys of `data`](keys.md#data).",
};

export async function libraryPage() {
  const { exported, mentioned } = typescriptApi();
  const { stdout } = await execa(devPython, [join(import.meta.dirname, "python_api.py")]);
  const topicOf = ({ file }) => TOPICS.find(([, pattern]) => pattern.test(file))[0];
  const inOrder = exported.toSorted((a, b) => a.isType - b.isType || a.name.localeCompare(b.name, "en"));
  return page("The library", "the doc comments in src/ and worker/", [
    "There are two libraries. Recipes, and programs that launch runs, import the TypeScript package `recipe-run`. " +
      "Your training code can import the [Python package `recipe_worker`](#python). " +
      "The guides to [recipes](../guides/recipes.md), [launching from a program](../guides/library.md) and [your own code](../guides/own-code.md) have examples.",
    "In a TypeScript signature, `name?: T` is optional, `T[]` is a list, and `Record<string, T>` is a dict. " +
      "A function that returns a `Promise` is called with `await`. You never need to write the type parameters in angle brackets. " +
      "`recipe-run` also exports `z`, which is the schema library zod.",
    ...ORDER.flatMap((topic) => [
      `## ${topic}`,
      ...inOrder.filter((each) => topicOf(each) === topic).flatMap(typescriptEntry),
    ]),
    "## Types that the signatures mention",
    "These are not exported. They show which options the functions above take, and what hooks and rules are given.",
    ...mentioned.toSorted((a, b) => a.name.localeCompare(b.name, "en")).flatMap(typescriptEntry),
    "## Python",
    "Every worker can import `recipe_worker`, since `recipe` puts it on the worker's path.",
    ...JSON.parse(stdout).flatMap(pythonEntry),
  ]);
}

function typescriptEntry({ name, doc, signature }) {
  return [`### ${name}`, [doc, NOTES[name]].filter(Boolean).join(" "), signature && fence("ts", signature)];
}

function pythonEntry({ module, name, signature, doc, members }) {
  const title = module === "recipe_worker" ? name : `${name} of ${module}`;
  const isClass = signature.startsWith("class ");
  return [
    `### ${title}`,
    fence("python", `from ${module} import ${name}${isClass ? "" : `\n\n${signature}`}`),
    doc,
    ...members.flatMap((member) => [
      `#### ${code(`${name}.${member.name}`)}`,
      fence("python", member.signature),
      member.doc,
    ]),
  ];
}
