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
  _partial_?: boolean;
  _args_?: unknown[];
  _recursive_?: boolean;
  _convert_?: "none" | "partial" | "object" | "all";
}

/** Changes to a recipe: some of the config's keys, with `launcher` and `callbacks` beside them. */
export type Layer<Config = AnyConfig> = Settings<Config, Config> &
  Omit<{ launcher?: Settings<WrittenLauncherSettings, Config>; callbacks?: readonly Callback[] }, KnownKeys<Config>>;

type KnownKeys<T> = string extends keyof T ? never : keyof T;

/** Named layers, chosen on the command line as `group=option`. */
export type Groups<Config = AnyConfig> = Record<string, Record<string, Layer<Config>>>;

export interface RuleInput<Config = AnyConfig> {
  config: Config;
  launcher: LauncherSettings;
}

export interface RuleProblem {
  /** The key at fault, such as `data.global_batch_size` or `launcher.nodes`. */
  path: string;
  message: string;
  /** Other keys whose values and origins help to explain it. */
  related?: readonly string[];
}

// biome-ignore lint/suspicious/noConfusingVoidType: a rule that finds nothing need not return anything
export type Rule<Config = AnyConfig> = (input: RuleInput<Config>) => readonly RuleProblem[] | void;

export interface RecipeOptions<Config = AnyConfig> {
  launcher?: Settings<WrittenLauncherSettings, Config>;
  callbacks?: readonly Callback[];
  groups?: Groups<Config>;
  /** Impact classes by key, such as `{ "logger.*": "cosmetic" }`. The longest matching pattern wins. */
  impact?: Record<string, Impact>;
  rules?: readonly Rule<Config>[];
  /** Gives the plan's `derived`, once all is valid. */
  derive?: (input: RuleInput<Config>) => object;
}

export interface RecipeInput<Schema, Literal> extends RecipeOptions<NoInfer<Compiled<Schema, Literal>>> {
  task: Task;
  /** The whole config's schema. Nodes made by builders bring their own. */
  schema?: Schema;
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

export interface Recipe<Config = AnyConfig> {
  /** A variant, which leaves this recipe alone. Text is read as an override, such as `"experiment=full"`. */
  with(...layers: ((Layer<Config> & Omit<{ groups?: Groups<Config> }, KnownKeys<Config>>) | string)[]): Recipe<Config>;
}
