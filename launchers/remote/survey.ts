import { EnvironmentError } from "../../src/base/errors.ts";
import { shellPath } from "../../src/base/shell.ts";
import { checkedSetupLines, exportedEnv, type LoginNode } from "./login-node.ts";
import { type NodeFacts, nodeQuestions, readNodeFacts } from "./node.ts";
import type { Part } from "./ssh/parts.ts";

export type Script = readonly string[];

export interface Questions {
  /** Further scripts, each given as its lines of bash. They run at the same time, and their answers are among `parts`. */
  scripts?: readonly Script[];
  /** Like `scripts`, but these run without the cluster's `env`. */
  scriptsWithoutEnv?: readonly Script[];
  paths?: readonly string[];
  /** Names of environment variables. */
  variables?: readonly string[];
  /** Go on after a setup line that fails. */
  ignoresSetupFailure?: boolean;
}

export interface Answer {
  ok: boolean;
  text: string;
  timedOut?: boolean;
}

/** What the cluster says, after its `setup` lines. */
export interface Answers {
  /** The setup line that failed, with its output. Nothing else was asked then. */
  setupFailure?: string;
  dir: Answer;
  node: NodeFacts;
  parts: Part[];
  missingPaths: Set<string>;
  variables: Record<string, string>;
}

const CHECK_DIR = `check_dir() {
  local path=$recipe_dir
  until [[ -e $path ]]; do path=$(dirname "$path"); done
  [[ -d $path && -w $path ]] || { echo "$path"; return 1; }
}`;

/** Asks everything in one remote command. */
export async function survey(
  login: LoginNode,
  { scripts = [], scriptsWithoutEnv = [], paths = [], variables = [], ignoresSetupFailure }: Questions,
): Promise<Answers> {
  const own = [
    CHECK_DIR,
    "send_result dir check_dir",
    ...nodeQuestions(login.cluster),
    ...paths.map((path, index) => `[[ -e ${shellPath(path)} ]] || send_text "missing ${index}" ''`),
    ...variables.map((name) => `[[ ! \${${name}+set} ]] || send_text "variable ${name}" "$${name}"`),
  ];
  const withEnv = [own, ...scripts].map((lines) => [...exportedEnv(login.cluster), ...lines]);
  const parts = await login.ask(
    "run the pre-flight",
    [
      `recipe_log=$(mktemp) || exit; exec 8>&1 >"$recipe_log" 2>&1 </dev/null`,
      `recipe_failed() { send_text setup "$1"$'\\n'"$(tail -n 5 "$recipe_log")" >&8; rm "$recipe_log"; exit 0; }`,
      ...checkedSetupLines(login.cluster, ignoresSetupFailure ? ":" : "recipe_failed"),
      `set +eu; exec >&8; rm "$recipe_log"; cd`,
      ...sideBySide([...scriptsWithoutEnv, ...withEnv]),
      "exec >/dev/null", // A setup line may have left an exit trap.
    ],
    { runsSetup: true },
  );
  if (parts.length === 0) throw new EnvironmentError(`your profile on ${login.name}, or a setup line, ends the shell`);

  const all = (kind: string): Part[] => parts.filter(({ label }) => label[0] === kind);
  return {
    setupFailure: answersTo(parts, "setup")[0]?.text.trim(),
    dir: answerTo(parts, "dir"),
    node: readNodeFacts(parts),
    parts,
    missingPaths: new Set(all("missing").map(({ label }) => paths[Number(label[1])] as string)),
    variables: Object.fromEntries(all("variable").map(({ label, data }) => [label[1], `${data}`])),
  };
}

/** Lines of bash that start these scripts together, each as a function, and print their outputs in order. */
function sideBySide(scripts: readonly Script[]): string[] {
  return [
    ...scripts.map((lines, index) => `recipe_script_${index}() { :\n${lines.join("\n")}\n}`),
    `command cat ${scripts.map((_, index) => `<(recipe_script_${index})`).join(" ")}`,
  ];
}

/** What each `send_result` with this label has sent. */
export function answersTo(parts: readonly Part[], kind: string): Answer[] {
  return parts
    .filter(({ label }) => label[0] === kind)
    .map(({ label, data }) => ({ ok: label[1] === "0", text: `${data}`, timedOut: label[1] === "124" }));
}

export function answerTo(parts: readonly Part[], kind: string): Answer {
  return answersTo(parts, kind)[0] ?? { ok: false, text: "" };
}
