import type { Command } from "commander";

interface Entry {
  /** One line for the list of commands. */
  summary: string;
  /** Whole sentences for the command's own help and for the reference. */
  description: string;
  example: string;
}

/** Every command, by task. Each lives in `commands/NAME.ts`, and is loaded only when it is used. */
export const catalog: Record<string, Record<string, Entry>> = {
  "Start a project": {
    init: {
      summary: "create a project that is ready to run",
      description:
        "Creates a project with a first recipe. If you name a Hydra program or its configs, it writes a recipe for those instead. Files that already exist are kept.",
      example: "init my-project",
    },
    setup: {
      summary: "create a Python environment, here or on a cluster",
      description:
        "Creates a Python environment. On this machine it is the one that the built-in trainer needs. On a cluster it holds the dependencies that your project lists.",
      example: "setup --on lab",
    },
    doctor: {
      summary: "check that this machine or a cluster can run jobs",
      description:
        "Checks that this machine or a cluster can run jobs, and says how to fix what is wrong. It exits 3 if it finds a problem.",
      example: "doctor --on lab",
    },
    completion: {
      summary: "print a tab-completion script for bash or zsh",
      description:
        "Prints a script that makes the Tab key complete commands, flags, recipes, config keys, clusters, stages, metrics and the ids of runs, sweeps, searches and pipelines.",
      example: "completion bash",
    },
  },
  "Write and inspect recipes": {
    list: {
      summary: "list the recipes and their config groups",
      description:
        "Lists the project's recipes and those that come with this tool, each with its config groups or, for a pipeline, its stages.",
      example: "list",
    },
    plan: {
      summary: "compile a recipe and show the plan",
      description:
        "Compiles a recipe with its overrides, and shows the resulting config and how it would run. It starts nothing and needs no Python.",
      example: "plan small_llama experiment=full",
    },
    explain: {
      summary: "show where a config value came from",
      description:
        "Shows a key's value, meaning and impact, the file and line that set it, and the values that it replaced.",
      example: "explain small_llama data.seq_length",
    },
    schema: {
      summary: "print the JSON Schema of a recipe's config",
      description:
        "Prints the JSON Schema of a recipe's config. Overrides matter only where they choose an option of a config group.",
      example: "schema small_llama",
    },
    layout: {
      summary: "show or suggest how ranks divide a model",
      description:
        "Shows which tensor, context, data, pipeline and expert parallel group each rank belongs to. Give a recipe of the built-in trainer as the first argument, or only overrides such as parallel.tp=2.",
      example: "layout llama3_8b --suggest",
    },
    bind: {
      summary: "write typed builders from Python signatures",
      description:
        "Reads the signatures of Python classes and functions, and writes a typed builder for each, so that a wrong argument is found before a run starts.",
      example: "bind torch.optim.AdamW",
    },
    eject: {
      summary: "save a recipe and its overrides as a new recipe",
      description: "Writes a new recipe file that gives the same plan as a recipe with these overrides.",
      example: "eject tiny_llama optim.lr=1e-3 --to fast.ts",
    },
  },
  "Review changes": {
    check: {
      summary: "type-check and compile every recipe",
      description:
        "Type-checks the recipes, compiles each with every option of its config groups, and checks recipe.yaml. It exits 2 if it finds a problem.",
      example: "check",
    },
    diff: {
      summary: "compare two plans, or a branch with its base",
      description:
        "Shows which keys differ between plans, and whether each change affects the speed, the results or the loading of checkpoints.",
      example: "diff --base origin/main",
    },
    snapshot: {
      summary: "write or check golden plans",
      description:
        "Writes a golden plan for each recipe to snapshots/. Commit these files, and a pull request then shows what it changes in every recipe.",
      example: "snapshot --check",
    },
  },
  Launch: {
    run: {
      summary: "launch a run, a sweep, a search or a pipeline",
      description:
        "Compiles a recipe, launches it, shows its progress, and reports what its callbacks found. With -m it launches a sweep, and with -m and --trials a search.",
      example: "run small_llama trainer.max_iter=5",
    },
    tokenize: {
      summary: "tokenize a recipe's data, or show a step's samples",
      description:
        "Tokenizes the data of a recipe of the built-in trainer into the token cache, so that a later run does not keep its GPUs waiting.",
      example: "tokenize tiny_llama --show 3",
    },
    rehearse: {
      summary: "find out whether a recipe survives preemption",
      description:
        "Runs a recipe's first steps with and without interruptions, and compares the losses. It exits 0 if they agree, 1 if they do not, and 3 if it cannot tell.",
      example: "rehearse tiny_llama",
    },
    exec: {
      summary: "run a script as torchrun would",
      description:
        "Runs a script with torchrun's flags and environment variables, and needs no recipe. Put the flags before the script. If a worker fails, the command exits with that worker's exit code.",
      example: "exec --nproc-per-node=2 train.py",
    },
    resume: {
      summary: "continue a run from its newest checkpoint",
      description:
        "Starts a new attempt of a run in the same folder, from its newest complete checkpoint and with its code snapshot. For a sweep, a search or a pipeline, it continues the runs that have work left.",
      example: "resume latest",
    },
    rerun: {
      summary: "repeat a run from its code snapshot",
      description:
        "Launches a new run or sweep with the plan and the code snapshot of an earlier one, and says what has changed since. Overrides are applied after the original ones. Without --on, it runs where the earlier one did.",
      example: "rerun latest -m trainer.seed=1,2,3",
    },
    login: {
      summary: "log in to a cluster once for many commands",
      description:
        "Opens an SSH connection that later commands share, so that you type a password or a one-time code only once.",
      example: "login lab",
    },
  },
  "Manage runs": {
    runs: {
      summary: "list the project's runs",
      description: "Lists the project's runs, newest first. It connects to no cluster unless you add --refresh.",
      example: "runs --state failed",
    },
    status: {
      summary: "show a run's state, verdicts and checkpoints",
      description:
        "Shows a run's state, metrics, checkpoints and the verdict of each callback. For a sweep, a search or a pipeline, it shows a table of the runs.",
      example: "status latest",
    },
    ui: {
      summary: "watch the project's runs in a browser",
      description: "Serves a live view of the project's runs on this machine, and prints its address. Ctrl-C ends it.",
      example: "ui --port 8700",
    },
    logs: {
      summary: "print a run's logs",
      description: "Prints what the workers of a run's latest attempt wrote to standard output and standard error.",
      example: "logs latest -f",
    },
    cancel: {
      summary: "stop a run, a sweep, a search or a pipeline",
      description: "Asks the workers to save a checkpoint and stop, and waits until they have.",
      example: "cancel latest",
    },
    verify: {
      summary: "check a run and its checkpoints again",
      description:
        "Calls a run's callbacks again on its stored events, and checks that its checkpoints are undamaged. It also takes a folder of NeMo-style checkpoints. It exits 1 if a check fails, or if the run's state is failed, cancelled or unknown.",
      example: "verify latest",
    },
    report: {
      summary: "write an HTML report of runs",
      description: "Writes one self-contained HTML file with the curves, configs and results of these runs.",
      example: "report latest --to report.html",
    },
    pull: {
      summary: "copy a run's files from its cluster",
      description: "Copies a run's files from its cluster into its run folder on this machine.",
      example: "pull latest --checkpoint best",
    },
    sync: {
      summary: "send a run's metrics to the trackers",
      description:
        "Sends each tracker in recipe.yaml the metrics of a run that it does not have yet. It exits 3 if a tracker fails.",
      example: "sync latest",
    },
    export: {
      summary: "write a checkpoint as a Hugging Face model",
      description: "Converts a checkpoint of the built-in trainer into a folder that Transformers can load.",
      example: "export latest --to model",
    },
    clean: {
      summary: "remove old runs or their checkpoints",
      description:
        "Removes the runs that you name or that match the filters, here and on their clusters, and the code snapshots that no run uses. It lists them and asks first, and never removes a run that is pending or running.",
      example: "clean --older-than 30d",
    },
  },
};

/** What every command's exit code means. A command's description names any code that it uses in a sense of its own. */
export const exitCodes: Record<string, string> = {
  0: "The command did what was asked.",
  1: "A run did not succeed, or a check that you asked for failed.",
  2: "The command line, the config or the settings are wrong. Nothing was launched.",
  3: "Python, SSH, a scheduler or the disk failed, or a file or a GPU is missing.",
  130: "Ctrl-C interrupted the command. SIGTERM gives 143, and SIGHUP 129.",
};

export interface CommandModule {
  /** Adds the command's arguments, flags and action. An action that fails throws, or sets `process.exitCode`. */
  define(command: Command): void;
}

export function loadCommand(name: string): Promise<CommandModule> {
  return import(`./commands/${name}.ts`);
}
