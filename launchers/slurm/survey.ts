import { dirname } from "node:path/posix";
import { EnvironmentError } from "../../src/base/errors.ts";
import { shellPath, shellQuote } from "../../src/base/shell.ts";
import { checkedSetupLines, type LoginNode } from "../remote/login-node.ts";
import { type NodeFacts, nodeQuestions, readNodeFacts } from "../remote/node.ts";
import type { Part } from "../remote/ssh/parts.ts";
import { type Options, optionWords } from "./options.ts";
import { readSite, type Site, siteQuestions } from "./site.ts";

export interface Questions {
  /** Further lines of bash, whose answers are among `parts`. */
  lines?: readonly string[];
  paths: readonly string[];
  /** Names of environment variables. */
  variables: readonly string[];
  /** Requests for `sbatch --test-only`. */
  requests: readonly Options[];
  /** Options for srun to parse. */
  steps?: readonly Options[];
  /** The trials ask for an array of this size, or the largest there can be, to meet limits on a user's jobs. */
  jobs?: number;
  /** Go on after a setup line that fails. */
  ignoresSetupFailure?: boolean;
}

export interface Answer {
  ok: boolean;
  text: string;
  timedOut?: boolean;
}

/** What the login node says, after the cluster's `setup` lines. */
export interface Answers {
  /** The setup line that failed, with its output. Nothing else was asked then. */
  setupFailure?: string;
  dir: Answer;
  node: NodeFacts;
  /** `scontrol show config` */
  config: Answer;
  site: Site;
  /** How many of this user's jobs count against MaxJobCount. It is asked only for a sweep. */
  ownJobCount: number;
  parts: Part[];
  missingPaths: Set<string>;
  variables: Record<string, string>;
  requests: Answer[];
  steps: Answer[];
}

const CHECK_DIR = `check_dir() {
  local path=$recipe_dir
  until [[ -e $path ]]; do path=$(dirname "$path"); done
  [[ -d $path && -w $path ]] || { echo "$path"; return 1; }
}`;

/** Asks everything in one remote command. */
export async function survey(
  login: LoginNode,
  { lines = [], paths, variables, requests, steps = [], jobs = 1, ignoresSetupFailure }: Questions,
): Promise<Answers> {
  const environment = Object.entries(login.cluster.env ?? {}).map(([name, value]) => shellQuote(`${name}=${value}`));
  const parts = await login.ask(
    "run the pre-flight",
    [
      `recipe_log=$(mktemp) || exit; exec 8>&1 >"$recipe_log" 2>&1 </dev/null`,
      `recipe_failed() { send_text setup "$1"$'\\n'"$(tail -n 5 "$recipe_log")" >&8; rm "$recipe_log"; exit 0; }`,
      ...checkedSetupLines(login.cluster, ignoresSetupFailure ? ":" : "recipe_failed"),
      `set +eu; exec >&8; rm "$recipe_log"; cd`,
      // The cluster's `env` is for the workers, so the real sbatch does not see it either.
      ...siteQuestions(requests, jobs),
      `most=$(echo "$config" | sed -n 's/^MaxArraySize *= //p; s/.*max_array_tasks=\\([0-9]*\\).*/\\1/p' | sort -n | head -n 1)`,
      `array=; ((${jobs} < 2 || most < 2)) || array=--array=0-$((${jobs} < most ? ${jobs} - 1 : most - 1))`,
      // At MaxJobCount sbatch does not fail, but sleeps and tries again.
      ...requests.map((options) => {
        const words = optionWords(options).join(" ");
        return `send_result request timeout 20 sbatch --test-only $array ${words} --wrap=true`;
      }),
      ...environment.map((assignment) => `export ${assignment}`),
      CHECK_DIR,
      "send_result dir check_dir",
      ...nodeQuestions(login.cluster),
      ...lines,
      ...paths.map((path, index) => `[[ -e ${shellPath(path)} ]] || send_text "missing ${index}" ''`),
      ...variables.map((name) => `[[ ! \${${name}+set} ]] || send_text "variable ${name}" "$${name}"`),
      // srun reads its options in order, so it gets to this one only if it knows the rest.
      ...steps.map((options) => `send_result step srun ${optionWords(options).join(" ")} --version`),
      "exec >/dev/null", // A setup line may have left an exit trap.
    ],
    { runsSetup: true },
  );
  if (parts.length === 0) throw new EnvironmentError(`your profile on ${login.name}, or a setup line, ends the shell`);

  const all = (kind: string) => parts.filter(({ label }) => label[0] === kind);
  const answers = (kind: string) =>
    all(kind).map(({ label, data }) => ({ ok: label[1] === "0", text: `${data}`, timedOut: label[1] === "124" }));
  const answer = (kind: string): Answer => answers(kind)[0] ?? { ok: false, text: "" };
  return {
    setupFailure: answers("setup")[0]?.text.trim(),
    dir: answer("dir"),
    node: readNodeFacts(parts),
    config: answer("config"),
    site: readSite(parts),
    ownJobCount: Number(answer("jobs").text),
    parts,
    missingPaths: new Set(all("missing").map(({ label }) => paths[Number(label[1])] as string)),
    variables: Object.fromEntries(all("variable").map(({ label, data }) => [label[1], `${data}`])),
    requests: answers("request"),
    steps: answers("step"),
  };
}

/** The folders that Slurm needs for these options, and would not miss until the job was due to start. */
export function foldersNamedBy({ chdir, output, error }: Options): string[] {
  const logFolders = [output, error].flatMap((file) => (typeof file === "string" ? [dirname(file)] : []));
  return [...(typeof chdir === "string" ? [chdir] : []), ...logFolders.filter((folder) => !folder.includes("%"))];
}
