import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Plan } from "../../../schemas/plan.ts";
import { digest } from "../../base/digest.ts";
import { messageOf } from "../../base/errors.ts";
import { unlessMissing } from "../../base/missing.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { scratchFolder } from "../../base/scratch.ts";
import { builtInCallback } from "../../callbacks/built-in.ts";
import { callbacksOf } from "../../compile/compile.ts";
import { isTrusted, trustCode } from "../../project/trust.ts";
import type { Callback } from "../../recipe/callback.ts";
import { importBundle } from "../../recipe/load/load.ts";
import { type Pipeline, recipeIn } from "../../recipe/pipeline.ts";
import type { Recipe } from "../../recipe/types.ts";
import type { RunFolder } from "../store/folder.ts";
import type { Revived, Unavailable } from "./judge.ts";

/** The recipe's bundle, kept in the run folder for the sake of its custom callbacks. */
export const CALLBACKS_FILE = "callbacks.mjs";
/** The bundle that a run was launched with, once `resume --current-code` has brought another. */
const FIRST_CALLBACKS_FILE = "callbacks-first.mjs";

export interface CallbackAccess {
  /** What a bundle gets for its imports of `recipe-run`. */
  library: Parameters<typeof importBundle>[1];
  /** Load a run's code although this user did not launch it. */
  trust?: boolean;
  /** Callbacks that this process holds already, and so need no bundle. */
  live?: readonly Callback[];
}

export function customCallbackNames(plan: Plan): string[] {
  return plan.callbacks.filter(({ name, options }) => !builtInCallback(name, options)).map(({ name }) => name);
}

/** The bundle of the latest attempt in a run's folder. */
export function storedCallbackCode(dir: string): Buffer | undefined {
  return unlessMissing(() => readFileSync(join(dir, CALLBACKS_FILE)));
}

/** The bundle that goes with a run folder's own `plan.json`. */
export function firstCallbackCode(dir: string): Buffer | undefined {
  return unlessMissing(() => readFileSync(join(dir, FIRST_CALLBACKS_FILE))) ?? storedCallbackCode(dir);
}

export function replaceCallbackCode(run: RunFolder, bundle: Buffer): void {
  const [file, first] = [run.path(CALLBACKS_FILE), run.path(FIRST_CALLBACKS_FILE)];
  if (existsSync(file) && !existsSync(first)) copyFileSync(file, first);
  trustCode(bundle);
  replaceFile(file, bundle);
}

/** The callbacks that a plan names, ready to be called. */
export async function reviveCallbacks(run: RunFolder, plan: Plan, access: CallbackAccess): Promise<Revived[]> {
  const custom = access.live ?? (customCallbackNames(plan).length > 0 ? await loadCustom(run, plan, access) : []);
  return plan.callbacks.map(({ name, options }) => {
    if ("unavailable" in custom) return builtInCallback(name, options) ?? { name, ...custom };
    const own = custom.find((callback) => callback.name === name);
    const unavailable = `${CALLBACKS_FILE} does not define it`;
    return own ? { ...own, options } : (builtInCallback(name, options) ?? { name, unavailable });
  });
}

// The points of a sweep all hold the same bundle.
const loaded = new Map<string, Recipe | Pipeline>();

async function loadCustom(
  run: RunFolder,
  plan: Plan,
  { library, trust }: CallbackAccess,
): Promise<Callback[] | Unavailable> {
  const bundle = storedCallbackCode(run.dir);
  if (!bundle) return { unavailable: `its code is not in the run folder (${CALLBACKS_FILE})` };
  if (!trust && !isTrusted(bundle)) {
    return { unavailable: "you did not launch this run; pass --trust to run its code", untrusted: true };
  }
  try {
    const exported =
      loaded.get(digest(bundle)) ?? (await importBundle(freshImportPath(run.path(CALLBACKS_FILE)), library));
    loaded.set(digest(bundle), exported);
    return callbacksOf(recipeIn(exported, run.code().source?.stage, CALLBACKS_FILE), plan.overrides);
  } catch (error) {
    return { unavailable: `its code did not load: ${messageOf(error)}` };
  }
}

const imported = new Set<string>();

/** Node never reads a module twice, so a bundle that a resume has replaced is imported from a copy. */
function freshImportPath(file: string): string {
  const path = imported.has(file) ? join(scratchFolder().dir, CALLBACKS_FILE) : file;
  if (path !== file) copyFileSync(file, path);
  imported.add(file);
  return path;
}
