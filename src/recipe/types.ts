import type * as z from "zod";
import type { LauncherSettings, WrittenLauncherSettings } from "../../schemas/launcher.ts";
import type { Impact } from "../../schemas/plan.ts";
import type { Task } from "../../schemas/task.ts";
import type { Callback } from "./callback.ts";

/** A config whose shape the compiler of TypeScript cannot know, such as a YAML tree's. */
// biome-ignore lint/suspicious/noExplicitAny: `unknown` would make every read of such a config an error
export type AnyConfig = Record<string, any>;

/** Text that holds a reference such as `${data.seq_length}`, or Hydra's mark for a value still to be given. */
export type Reference = `${string}\${${string}}${string}` | "???";

/** What may be written where a `T` is wanted: any part of one, a reference, or a function of the whole config. */
export type Setting<T, Config> = 0 extends 1 & T
  ? Untyped<Config>
  : Partially<T, Config> | Reference | (IsSection<NonNullable<T>> extends true ? never : Computed<T, Config>);

/** A function in place of a whole section would cost TypeScript its "Did you mean" for the section's keys. */
type IsSection<T> = [T] extends [readonly unknown[]]
  ? false
  : string extends keyof T
    ? false
    : [T] extends [object]
      ? true
      : false;

/** Reading a late value from `config` is an error. `templates` holds each as its `${...}` text, to be passed on. */
export type Computed<T, Config> = (config: Config, templates: Config) => T;

type Partially<T, Config> = T extends readonly unknown[]
  ? Readonly<{ [Index in keyof T]: Setting<T[Index], Config> }>
  : T extends object
    ? Settings<T, Config> | (T extends { _target_: string } ? Built : never)
    : T;

export type Settings<T, Config> = { [Key in keyof T]?: Setting<T[Key], Config> };

declare const built: unique symbol;
/** The mark of a builder's node, which may take the place of any other. */
export type Built = { readonly [built]: true };

/** What a builder returns. The type is that of the node in the compiled config. */
export type Target<Arguments> = Arguments & { _target_: string } & Built;

/** The keys that `instantiate` reads, with Hydra's meaning. */
export interface Instantiation {
  /** If true, the result is a `functools.partial`, and the target is not called yet. */
  _partial_?: boolean;
  /** The positional arguments for the target. */
  _args_?: unknown[];
  /** If false, nested sections that have a `_target_` are passed on as plain data. */
  _recursive_?: boolean;
  /** This is accepted for compatibility with Hydra. `instantiate` always passes plain dicts and lists. */
  _convert_?: "none" | "partial" | "object" | "all";
}

/**
 * A set of changes to a recipe, for `.with()` or for an option of a config group. It holds any of the config's keys,
 * and may also hold `launcher` and `callbacks`.
 */
export type Layer<Config = AnyConfig> = Settings<Config, Config> &
  Omit<{ launcher?: Settings<WrittenLauncherSettings, Config>; callbacks?: readonly Callback[] }, KnownKeys<Config>>;

type KnownKeys<T> = string extends keyof T ? never : keyof T;

/** Named layers, chosen on the command line as `group=option`. */
export type Groups<Config = AnyConfig> = Record<string, Record<string, Layer<Config>>>;

/** What a rule, or a recipe's `derive` function, receives. */
export interface RuleInput<Config = AnyConfig> {
  /** The config, with all layers and overrides applied. */
  config: Config;
  /** The recipe's `launcher` section, with all layers and overrides applied. */
  launcher: LauncherSettings;
}

/** One problem that a rule has found. */
export interface RuleProblem {
  /** The key at fault, such as `data.global_batch_size` or `launcher.nodes`. */
  path: string;
  /** What is wrong, and how to fix it. */
  message: string;
  /** Other keys that help to explain the problem. The error shows their values, and where each was set. */
  related?: readonly string[];
}

/**
 * A function that checks the config as a whole at compile time. It returns the problems that it finds, or nothing if
 * there are none.
 */
// biome-ignore lint/suspicious/noConfusingVoidType: a rule that finds nothing need not return anything
export type Rule<Config = AnyConfig> = (input: RuleInput<Config>) => readonly RuleProblem[] | void;

/** The options that `defineRecipe`, `hydraRecipe` and `trainingRecipe` share. */
export interface RecipeOptions<Config = AnyConfig> {
  /** What the run needs, such as nodes, GPUs and time. */
  launcher?: Settings<WrittenLauncherSettings, Config>;
  /** The checks that read the run's events and can fail it, such as `finiteLoss()`. */
  callbacks?: readonly Callback[];
  /** Config groups. Each maps the names of its options to layers, and the override `group=option` chooses one. */
  groups?: Groups<Config>;
  /** Says what a change to each key affects, as in `{ "logger.*": "cosmetic" }`. The longest matching pattern wins. */
  impact?: Record<string, Impact>;
  /** Functions that check the config as a whole at compile time. */
  rules?: readonly Rule<Config>[];
  /** Computes figures from a valid config, such as the tokens in a step. They are stored as the plan's `derived`. */
  derive?: (input: RuleInput<Config>) => object;
}

/** The argument of `defineRecipe`. */
export interface RecipeInput<Schema, Literal> extends RecipeOptions<NoInfer<Compiled<Schema, Literal>>> {
  /** The program to run, from `pythonFunction`, `pythonScript` or `command`. */
  task: Task;
  /** A zod schema that checks the whole config. Sections that builders made are checked by their own schemas. */
  schema?: Schema;
  /** The config that the program receives, before any layers and overrides. */
  config?: Schema extends z.ZodType
    ? NoInfer<Settings<z.output<Schema>, z.output<Schema>>>
    : Literal & Record<string, Untyped<AnyConfig>>;
}

export type Compiled<Schema, Literal> = Schema extends z.ZodType ? z.output<Schema> : ConfigOf<Literal>;

/** A value of no known type, written out so that a function in its place still gets typed arguments. */
export type Untyped<Config> =
  | string
  | number
  | bigint
  | boolean
  | null
  | undefined
  | object
  | Computed<unknown, Config>
  | { [key: string]: Untyped<Config> };

/** The compiled config of a literal one: functions have become their results. */
export type ConfigOf<Literal> = Literal extends Built
  ? { [Key in Exclude<keyof Literal, keyof Built>]: Literal[Key] }
  : Literal extends (...views: never) => infer Result
    ? Result
    : Literal extends Reference | null
      ? AnyConfig[string]
      : Literal extends boolean
        ? boolean
        : Literal extends string
          ? string
          : Literal extends number
            ? number
            : Literal extends readonly (infer Item)[]
              ? ([Item] extends [never] ? unknown : ConfigOf<Item>)[]
              : { -readonly [Key in keyof Literal]: ConfigOf<Literal[Key]> };

/**
 * The description of a run, as `defineRecipe`, `hydraRecipe` and `trainingRecipe` return it. A recipe file exports one
 * as its default.
 */
export interface Recipe<Config = AnyConfig> {
  /**
   * Returns a new recipe with these changes applied in order, and leaves this one unchanged. A string is read as an
   * override, such as `"experiment=full"`.
   */
  with(...layers: ((Layer<Config> & Omit<{ groups?: Groups<Config> }, KnownKeys<Config>>) | string)[]): Recipe<Config>;
}
