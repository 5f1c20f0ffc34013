import { existsSync, readFileSync } from "node:fs";
import { EnvironmentError, UsageError } from "../../base/errors.ts";
import { type Change, changesBetween } from "./changes.ts";
import { bindingsText, buildersIn } from "./file.ts";
import { isBindings } from "./header.ts";
import type { Answer } from "./signature.ts";

export interface Binding {
  file: string;
  /** What the file should hold. */
  text: string;
  builders: { name: string; target: string }[];
  /** Empty if the file is up to date. */
  changes: Change[];
}

export interface BindOptions {
  /** Asks Python. */
  read(targets: string[]): Promise<Answer>;
  /** Whether a name that Python no longer has is a change to report, and not an error. */
  checking: boolean;
}

/** Works out a file of builders: those that it has, read afresh, and those of `added`. Nothing is written. */
export async function planBinding(file: string, added: string[], { read, checking }: BindOptions): Promise<Binding> {
  const old = existsSync(file) ? new TextDecoder().decode(readFileSync(file)) : "";
  if (old.trim() && !isBindings(old)) {
    throw new UsageError(`${file} was not written by recipe bind, so it is left alone. Name another file with --to.`);
  }
  const stored = buildersIn(old);
  const isStored = (name: string) => stored.some(({ target }) => target === name);
  const { signatures, failures } = await read([...new Set([...stored.map(({ target }) => target), ...added])]);

  const fatal = failures.filter(({ target, missing }) => !(checking && missing && isStored(target)));
  if (fatal.length > 0) {
    const lines = fatal.map(({ target, error, missing }) =>
      missing && isStored(target) ? `${error}\n  If it is gone for good, delete its builder from ${file}.` : error,
    );
    throw new (fatal.every(({ missing }) => missing) ? UsageError : EnvironmentError)(lines.join("\n"));
  }
  const text = bindingsText(signatures, stored);
  const current = buildersIn(text);
  const gone = failures.map(({ target, error }) => ({ target, message: error }));
  const builders = current.map(({ name, target }) => ({ name, target }));
  return { file, text, builders, changes: [...changesBetween(stored, current), ...gone] };
}
