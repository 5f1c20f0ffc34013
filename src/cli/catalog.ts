import type { Command } from "commander";

/** Every command, by task. Each lives in `commands/NAME.ts`, and is loaded only when it is used. */
export const catalog: Record<string, Record<string, { summary: string; example: string }>> = {
  "Start a project": {
    init: { summary: "make a project that runs at once", example: "init my-project" },
    setup: { summary: "make a Python environment, here or on a cluster", example: "setup --on lab" },
    doctor: { summary: "say what is wrong here or on a cluster", example: "doctor --on lab" },
    completion: { summary: "print a completion script for bash or zsh", example: "completion bash" },
  },
  "Write and inspect recipes": {
    list: { summary: "list recipes and their groups", example: "list" },
    plan: { summary: "compile a recipe and show the plan", example: "plan small_llama experiment=full" },
    explain: { summary: "say where a value came from", example: "explain small_llama data.seq_length" },
    schema: { summary: "print a recipe's JSON Schema", example: "schema small_llama" },
    layout: { summary: "show rank groups and legal layouts", example: "layout llama3_8b --suggest" },
    bind: { summary: "write typed builders from Python signatures", example: "bind torch.optim.AdamW" },
    eject: { summary: "turn overrides into a recipe file", example: "eject tiny_llama optim.lr=1e-3 --to fast.ts" },
  },
  "Review changes": {
    check: { summary: "type-check and compile every recipe", example: "check" },
    diff: { summary: "compare plans", example: "diff --base origin/main" },
    snapshot: { summary: "write or check golden plans", example: "snapshot --check" },
  },
  Launch: {
    run: { summary: "compile, launch, follow and judge", example: "run small_llama trainer.max_iter=5" },
    tokenize: { summary: "prepare the data, or show a step's samples", example: "tokenize tiny_llama --show 3" },
    rehearse: { summary: "find out whether a recipe survives preemption", example: "rehearse tiny_llama" },
    exec: { summary: "run a script as torchrun would", example: "exec --nproc-per-node=2 train.py" },
    resume: { summary: "continue a run from its newest checkpoint", example: "resume latest" },
    rerun: { summary: "repeat a run from its recorded code", example: "rerun latest -m seed=1,2,3" },
    login: { summary: "log in to a cluster once for many commands", example: "login lab" },
  },
  "Manage runs": {
    runs: { summary: "list runs", example: "runs --state failed" },
    status: { summary: "show a run's state, verdicts and checkpoints", example: "status latest" },
    ui: { summary: "watch the project's runs in a browser", example: "ui --port 8700" },
    logs: { summary: "print a run's logs", example: "logs latest -f" },
    cancel: { summary: "stop a run or a sweep", example: "cancel latest" },
    verify: { summary: "replay a run's callbacks", example: "verify latest" },
    report: { summary: "write an HTML report", example: "report latest --to report.html" },
    pull: { summary: "bring results home from a cluster", example: "pull latest --checkpoint best" },
    sync: { summary: "send a run to the trackers afterwards", example: "sync latest" },
    export: { summary: "write a Hugging Face model folder", example: "export latest --to model" },
    clean: { summary: "free disk space", example: "clean --older-than 30d" },
  },
};

export interface CommandModule {
  /** Adds the command's arguments, flags and action. An action that fails throws, or sets `process.exitCode`. */
  define(command: Command): void;
}

export function loadCommand(name: string): Promise<CommandModule> {
  return import(`./commands/${name}.ts`);
}
