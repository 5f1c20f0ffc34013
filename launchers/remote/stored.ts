// Finds out which of the files that a job needs the cluster already has, and whether they are intact.
import { statSync } from "node:fs";
import { shellQuote } from "../../src/base/shell.ts";
import { archiveMode } from "../../src/runs/code/archive.ts";
import { CHECKSUMS_FILE } from "../../src/runs/code/package-check.ts";
import type { LoginNode } from "./login-node.ts";
import { packageFiles } from "./package.ts";
import { plainName } from "./paths.ts";
import type { Part } from "./ssh/parts.ts";
import type { Script } from "./survey.ts";

export const codePath = (hash: string): string => `code/${plainName(hash)}.tar`;
export const packagePath = (): string => `package/${packageFiles().name}`;

/** Maps each path in the cluster's `dir` to `intact`, `missing` or `damaged`. */
type States = Map<string, string>;

const CHECKS = `
check() {
  local state=intact
  if [[ ! -e $recipe_dir/$2 ]]; then state=missing; elif ! "$@"; then state=damaged; fi
  send_text "stored $2" $state
}
has_hash() { [[ $(sha256sum <"$recipe_dir/$1") == "$2"* ]]; }
is_code() {
  has_hash "$1" "$2" || return
  touch -c "$recipe_dir/$1"
  [[ ! $3 ]] || chmod "$3" "$recipe_dir/$1" || true
}
is_package() {
  has_hash "$1/${CHECKSUMS_FILE}" "\${1##*/}" && (cd "$recipe_dir/$1" && sha256sum --check --status ${CHECKSUMS_FILE})
}`;

const packageQuestion = (): string => `check is_package ${packagePath()}`;

function codeQuestion(hash: string, mode: number): string {
  return `check is_code ${codePath(hash)} ${shellQuote(hash)} ${shellQuote(withoutReaders(mode))}`;
}

/** A script with which the pre-flight looks for the package and a new snapshot. */
export function newCodeQuestions(hash: string, archive: string): Script {
  return [CHECKS, packageQuestion(), codeQuestion(hash, archiveMode(archive))];
}

const fromPreflight = new WeakMap<LoginNode, States>();

/** Keeps the answers to that script for the next call of `storedStates`, and for no later one. */
export function rememberStored(login: LoginNode, parts: readonly Part[]): void {
  fromPreflight.set(login, readStates(parts));
}

/** The states of the package, of these snapshots (files by hash), and of other paths, which need only exist. */
export async function storedStates(
  login: LoginNode,
  snapshots: ReadonlyMap<string, string>,
  others: readonly string[],
): Promise<States> {
  const known = fromPreflight.get(login);
  fromPreflight.delete(login);
  const paths = [packagePath(), ...[...snapshots.keys()].map(codePath), ...others];
  if (known && paths.every((path) => known.has(path))) return known;

  const modeOf = (file: string): number => statSync(file, { throwIfNoEntry: false })?.mode ?? 0o444;
  const parts = await login.ask("look for the code", [
    CHECKS,
    packageQuestion(),
    ...[...snapshots].map(([hash, file]) => codeQuestion(hash, modeOf(file))),
    ...others.map((path) => `check true ${path}`),
  ]);
  return readStates(parts);
}

function readStates(parts: readonly Part[]): States {
  return new Map(parts.flatMap(({ label: [kind, path = ""], data }) => (kind === "stored" ? [[path, `${data}`]] : [])));
}

/** The `chmod` or `umask` argument that denies access to whoever cannot read under this mode. Empty if all can read. */
export function withoutReaders(mode: number): string {
  const classes = (mode & 0o040 ? "" : "g") + (mode & 0o004 ? "" : "o");
  return classes && `${classes}-rwx`;
}
