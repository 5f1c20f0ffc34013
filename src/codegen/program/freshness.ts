import { existsSync } from "node:fs";
import { relative } from "node:path";
import type { Dialog } from "../../base/dialog.ts";
import { isRecipeError } from "../../base/errors.ts";
import { some } from "../../base/wording.ts";
import type { ConfigStore } from "../../config/hydra/store.ts";
import { boundFileOf, boundStoreOf, editedSince, programOfBound, registersConfigs, startsHydra } from "./bound-file.ts";
import { type EntryPoint, entryPointOf } from "./entry-point.ts";
import { type Program, programLabel } from "./program.ts";

/** Binds a program that needs it, or binds it again if it was edited. `chosen` is what the command says of its tree. */
export async function bindForLaunch(
  program: Program,
  chosen: EntryPoint,
  dialog: Dialog,
  { announces = true } = {},
): Promise<void> {
  const store = boundStoreOf(program);
  if (store) await refresh(store, program.project, dialog);
  else if (hidesItsTree(program, chosen) || registersConfigs(program)) await rebind(program, dialog, announces);
}

/** Whether the file had to be written again. */
export async function refresh(store: ConfigStore, project: string, dialog: Dialog): Promise<boolean> {
  return editedSince(store).length > 0 && rebind(programOfBound(project, store.file), dialog);
}

function hidesItsTree(program: Program, chosen: EntryPoint): boolean {
  const entry = entryPointOf(program);
  if ((chosen.folder ?? entry?.folder) !== undefined && (chosen.name ?? entry?.name) !== undefined) return false;
  return startsHydra(program);
}

/** Writes the program's file if its configs have changed. A program that cannot be imported here gets a warning. */
async function rebind(program: Program, dialog: Dialog, announces = true): Promise<boolean> {
  const { changesText, planStoreBinding, writeStoreBinding } = await import("./bind-store.ts");
  const name = relative(".", boundFileOf(program));
  try {
    const binding = await planStoreBinding(program, dialog);
    if (binding.changes.length === 0) return false;
    writeStoreBinding(binding);
    if (announces)
      dialog.notice(`Wrote ${name} from ${programLabel(program)}. Commit it.${changesText(binding.changes)}`);
    return true;
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    const state = existsSync(name) ? "may be out of date" : "was not written";
    dialog.notice(`warning: ${name} ${state}: ${error.message}`);
    return false;
  }
}

/** What to say of a file whose Python has been edited, where no Python is asked. */
export function doubtAbout(store: ConfigStore, project: string): string | undefined {
  const edited = editedSince(store);
  if (edited.length === 0) return undefined;
  const command = `recipe bind --hydra ${programLabel(programOfBound(project, store.file))}`;
  return `${relative(".", store.file)} may be out of date, since ${some(edited)} changed. Run: ${command}`;
}

/** Why a file is stale, if it is. Python is asked only if it was edited. */
export async function stalenessOf(store: ConfigStore, project: string, dialog: Dialog): Promise<string | undefined> {
  const doubt = doubtAbout(store, project);
  if (doubt === undefined) return undefined;
  const { changesText, planStoreBinding } = await import("./bind-store.ts");
  const program = programOfBound(project, store.file);
  try {
    const { changes } = await planStoreBinding(program, dialog);
    if (changes.length === 0) return undefined;
    return `this file is out of date. Run: recipe bind --hydra ${programLabel(program)}${changesText(changes)}`;
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return `${doubt}\n${error.message}`;
  }
}
