import { basename, dirname } from "node:path/posix";
import type { Plan } from "../../../schemas/plan.ts";
import { isRecipeError } from "../../../src/base/errors.ts";
import { shellPath, shellQuote } from "../../../src/base/shell.ts";
import { type Dependencies, projectDependencies, trainerDependencies } from "../../../src/python/dependencies.ts";
import { type Installed, installedProbe } from "../../../src/python/installed.ts";
import type { OutsideImport } from "../../../src/python/task-imports.ts";
import type { Finding } from "../../../src/runs/launcher.ts";
import type { LoginNode } from "../login-node.ts";
import { containerOf, pythonOn, submittedSettings } from "../settings.ts";
import { environmentFunctions } from "../shell-source.ts";
import type { Part } from "../ssh/parts.ts";
import {
  type Environment,
  environmentQuestion,
  ownerOf,
  pythonIn,
  readEnvironment,
  readProbe,
  TRAINER,
} from "./environments.ts";

/** What some runs ask of a Python on the cluster. */
export interface PythonUse {
  launcher: Plan["launcher"];
  imports: readonly OutsideImport[];
  isTrainer: boolean;
  /** A resumed run keeps the Python of its environment, or stays without one if it began without. */
  resumes?: { python: string | undefined };
}

export interface PythonVerdict {
  findings: Finding[];
  notices: string[];
  /** The Python of the environment that was chosen for new runs which name none. */
  chosen?: string;
  /** What the Python of the last use has installed. */
  installed?: Installed;
}

/** The pre-flight's questions about Python, as lines for its one remote command, and what their answers mean. */
export class PythonCheck {
  readonly lines: string[];
  readonly #uses: PythonUse[];
  /** Undefined if the project lists no dependencies, and empty if its list cannot be read. */
  #projectHash: string | undefined;
  #dependencies: Partial<Dependencies> | undefined;

  constructor(
    private readonly login: LoginNode,
    private readonly project: string,
    uses: readonly PythonUse[],
  ) {
    this.#uses = uses.filter(({ launcher }) => !containerOf(launcher, login.cluster));
    const names = new Set(["torch", ...this.#uses.flatMap(({ imports }) => imports.map(({ name }) => name))]);
    const words = `-c "$recipe_probe" ${[...names].join(" ")}`;
    const questions = this.#uses.flatMap((use) => this.#questions(use, words));
    this.lines = [environmentFunctions(), `recipe_probe=${shellQuote(installedProbe())}`, ...new Set(questions)];
  }

  read(parts: readonly Part[]): PythonVerdict {
    const verdict: PythonVerdict = { findings: [], notices: [] };
    const label = this.#chooseEnvironment(parts);
    for (const use of this.#uses) {
      const kept = use.resumes?.python;
      if (kept) this.#judgeEnvironment(use, hashOf(kept), parts, verdict);
      else if (label && this.#takesEnvironment(use)) {
        verdict.chosen = pythonIn(this.#judgeEnvironment(use, label, parts, verdict));
      } else {
        const python = this.#namedPython(use);
        this.#judgePython(use, python, readProbe(parts, labelOf(python)), this.#adviceWithout(use), verdict);
      }
    }
    if (
      readEnvironment(parts, "project").state === "unfinished" ||
      readEnvironment(parts, TRAINER).state === "unfinished"
    ) {
      verdict.notices.push(
        `warning: ${this.#setUp} has not finished, so its environment is not used. Run it again to finish it.`,
      );
    }
    return { ...verdict, notices: [...new Set(verdict.notices)] };
  }

  get #setUp(): string {
    return `\`recipe setup --on ${this.login.name}\``;
  }

  #takesEnvironment({ launcher, resumes }: PythonUse): boolean {
    return !resumes && (launcher.python ?? this.login.cluster.python) === undefined;
  }

  #namedPython({ launcher }: PythonUse): string {
    return pythonOn(this.login.cluster, submittedSettings(launcher, this.login.cluster));
  }

  #questions(use: PythonUse, words: string): string[] {
    const kept = use.resumes?.python;
    if (kept) {
      // The environment belongs to the user who launched the run, even if someone else resumes it.
      const folder = shellQuote(dirname(dirname(dirname(kept))));
      return [`environments=${folder} ${environmentQuestion(hashOf(kept), "", hashOf(kept), words)}`];
    }
    const python = this.#namedPython(use);
    const named = `send_result ${shellQuote(`python ${labelOf(python)}`)} ${shellPath(python)} ${words}`;
    if (!this.#takesEnvironment(use)) return [named];
    this.#dependencies ??= dependenciesOf(this.project);
    this.#projectHash = this.#dependencies?.hash;
    const [hash, wantsTrainers] = [this.#projectHash, this.#projectHash === undefined || use.isTrainer];
    return [
      named,
      environmentQuestion("project", ownerOf(this.project), hash ?? "", words),
      ...(wantsTrainers ? [environmentQuestion(TRAINER, TRAINER, trainerDependencies().hash, words)] : []),
    ];
  }

  /** The project's own environment comes first, unless the trainer could not run in it. */
  #chooseEnvironment(parts: readonly Part[]): string | undefined {
    const exists = (label: string): boolean => ["whole", "damaged"].includes(readEnvironment(parts, label).state);
    const probe = readProbe(parts, "project");
    const lacksTorch = typeof probe !== "string" && probe.missing.includes("torch");
    const prefersTrainers = lacksTorch && this.#uses.every(({ isTrainer }) => isTrainer);
    return (prefersTrainers ? [TRAINER, "project"] : ["project", TRAINER]).find(exists);
  }

  #judgeEnvironment(use: PythonUse, label: string, parts: readonly Part[], verdict: PythonVerdict): Environment {
    const environment = readEnvironment(parts, label);
    const { name } = this.login;
    const setUp =
      label === TRAINER && this.#projectHash !== undefined ? this.#setUp.replace(/`$/, " --trainer`") : this.#setUp;
    const elsewhere = "To go on with another Python, resume with launcher.python=PATH.";
    if (environment.state !== "whole") {
      const damage =
        environment.damage || (environment.state === "absent" ? "its folder is gone" : "its set-up has not finished");
      const advice = use.resumes ? `, with the files that it was built from. ${elsewhere}` : ".";
      const message = `The Python environment ${environment.path} on ${name} is damaged: ${damage}. To fix it, run ${setUp}${advice}`;
      verdict.findings.push({ name: "python", ok: false, message });
      return environment;
    }
    const current = label === TRAINER ? trainerDependencies().hash : this.#projectHash;
    if (!use.resumes && environment.hash !== current) {
      const files = label === TRAINER ? "The trainer's requirements" : "The files that list the project's dependencies";
      verdict.notices.push(
        `warning: ${files} have changed since the environment on ${name} was built. The old one is used until you run ${setUp}.`,
      );
    }
    const forTrainer = use.isTrainer
      ? `, or build the trainer's own environment with \`recipe setup --on ${name} --trainer\``
      : "";
    const advice = use.resumes
      ? `A resumed run keeps its environment. ${elsewhere}`
      : `${whereToList(this.#dependencies?.source)} and run ${this.#setUp}${forTrainer}.`;
    // What a resumed run's environment was built from is not known here.
    const addsSrc = use.resumes || (label !== TRAINER && this.#dependencies?.ownFolders?.includes("."));
    const imports = use.imports.filter(({ isInSrc }) => !(isInSrc && addsSrc));
    this.#judgePython({ ...use, imports }, pythonIn(environment), readProbe(parts, label), advice, verdict);
    return environment;
  }

  #adviceWithout(use: PythonUse): string {
    const settings = `python or setup for ${this.login.name} in recipe.yaml`;
    if (this.#takesEnvironment(use)) return `Run ${this.#setUp} to build an environment there, or set ${settings}.`;
    return use.launcher.python
      ? "Fix launcher.python, or install what is missing into that Python."
      : `Set ${settings}.`;
  }

  #judgePython(
    use: PythonUse,
    python: string,
    probe: Installed | string,
    advice: string,
    verdict: PythonVerdict,
  ): void {
    const { name } = this.login;
    const refuse = (problem: string) =>
      void verdict.findings.push({ name: "python", ok: false, message: `${problem} ${advice}` });
    if (typeof probe === "string") {
      const isAncient = probe.includes("SyntaxError");
      refuse(
        isAncient ? `${python} on ${name} is older than Python 3.10.` : `${python} does not run on ${name} (${probe}).`,
      );
      return;
    }
    verdict.installed = probe;
    const [major = 0, minor = 0] = probe.version.split(".").map(Number);
    if (major * 100 + minor < 310) {
      refuse(`${python} on ${name} is Python ${major}.${minor}, and 3.10 is needed.`);
      return;
    }
    const unfound = use.imports.filter(({ name }) => probe.missing.includes(name));
    for (const { name: module, by } of unfound.filter(({ isInSrc, isCertain }) => isInSrc && isCertain)) {
      verdict.notices.push(
        `warning: ${by} imports ${module}, which is in src/, where ${python} on ${name} does not look. Add launcher: { env: { PYTHONPATH: "\${project:dir}/src" } } to the recipe.`,
      );
    }
    const missing = unfound.filter(({ isInSrc }) => !isInSrc);
    const lacks = (imports: OutsideImport[]): string => {
      const each = imports.map(
        ({ name, by }) => `no ${name === "torch" ? "PyTorch" : `module ${name}`}, which ${by} imports`,
      );
      return `${python} on ${name} has ${each.join(", and ")}.`;
    };
    const [certain, doubtful] = [
      missing.filter(({ isCertain }) => isCertain),
      missing.filter(({ isCertain }) => !isCertain),
    ];
    if (doubtful.length > 0) {
      verdict.notices.push(
        `warning: ${lacks(doubtful)} The task changes where Python looks for modules, so it may still work.`,
      );
    }
    const torch = probe.missing.includes("torch")
      ? "no PyTorch"
      : `PyTorch ${probe.packages.torch ?? "of an unknown version"}`;
    if (certain.length > 0) refuse(lacks(certain));
    else verdict.findings.push({ name: "python", ok: true, message: `${python} is ${probe.version}, with ${torch}` });
  }
}

/** Encodes a Python's path as a label, which must not contain spaces. */
const labelOf = (python: string): string => encodeURIComponent(python);
const hashOf = (python: string): string => basename(dirname(dirname(python)));

/** Names the one place that `recipe setup` reads. */
function whereToList(source: Dependencies["source"] | undefined): string {
  const table = "List what is missing in `dependencies` under [project] in pyproject.toml";
  if (source === "uv.lock") return `${table} (extras are not read), run \`uv lock\`,`;
  if (source === "pyproject.toml") return `${table} (extras and requirements.txt are not read)`;
  return "List what is missing in the project's requirements.txt";
}

/** A launch must not fail for a list of dependencies that only `recipe setup` needs to understand. */
function dependenciesOf(project: string): Partial<Dependencies> | undefined {
  try {
    return projectDependencies(project);
  } catch (error) {
    if (!isRecipeError(error) && !(error as NodeJS.ErrnoException).syscall) throw error;
    return { hash: "" };
  }
}
