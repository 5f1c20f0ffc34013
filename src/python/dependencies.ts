import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, normalize } from "node:path/posix";
import { digest } from "../base/digest.ts";
import { UsageError } from "../base/errors.ts";
import { packageDir } from "../base/install-paths.ts";

/** What an environment is built from. */
export interface Dependencies {
  /** The file that lists the packages. */
  source: "uv.lock" | "pyproject.toml" | "requirements.txt";
  /** What uv gets to read, by path in the project. */
  files: Map<string, Buffer>;
  /** Names the environment. */
  hash: string;
  /** The command that installs the packages, after `uv`. */
  install: string[];
  /** The versions of Python that will do, unless `.python-version` chooses one. */
  pythonRange: string | undefined;
  /** The project's own packages. They are not installed, so that each job imports its own copy of them. */
  ownFolders: string[];
}

/** What the project says that it depends on, or undefined if it has no file that does. */
export function projectDependencies(dir: string): Dependencies | undefined {
  const reader = new Reader(dir);
  if (reader.isFile("uv.lock")) return reader.fromLock();
  if (reader.listsDependencies("pyproject.toml")) return reader.fromPyproject();
  return reader.isFile("requirements.txt") ? reader.fromRequirements() : undefined;
}

/** For people: the project's other lists of packages, which an environment with these dependencies does not get. */
export function unreadLists(dir: string, dependencies: Dependencies | undefined): string[] {
  const reader = new Reader(dir);
  const pyproject = reader.isFile("pyproject.toml") ? readFileSync(join(dir, "pyproject.toml"), "utf8") : "";
  const files = ["requirements.txt", "environment.yml", "environment.yaml"];
  const hasExtras = /^\[project\.optional-dependencies\]/m.test(pyproject);
  const takesExtras = dependencies?.install.some((word) => word.startsWith("--extra="));
  return [
    ...files.filter((file) => reader.isFile(file) && !dependencies?.files.has(file)),
    ...(hasExtras && !takesExtras ? ["the extras in pyproject.toml"] : []),
    ...(/^\[tool\.poetry\.(.+\.)?dependencies\]/m.test(pyproject) ? ["Poetry's tables in pyproject.toml"] : []),
  ];
}

/** What the built-in trainer depends on. */
export function trainerDependencies(): Dependencies {
  return new Reader(join(packageDir(), "worker")).fromRequirements();
}

const INCLUDE = /^(?:-[rc]|--requirement|--constraint)[\s=]*(.+)$/;
const FIND_LINKS = /^(?:-f|--find-links)[\s=]*(.+)$/;
/** A path with its extras, such as `-e .[train]`, `./wheels/x.whl` or `x @ file:lib`. */
const LOCAL_PATH =
  /^(?:(?:-e|--editable)[\s=]*)?(?:[\w.-]+\s*@\s*)?(?:file:)?([^\s[;@:-][^\s[;@:]*)(?:\[(.*?)\])?(?:[\s;]|$)/;

class Reader {
  readonly #files = new Map<string, Buffer>();
  readonly #ownFolders = new Set<string>();
  readonly #arguments: string[] = [];

  constructor(private readonly dir: string) {}

  isFile(path: string): boolean {
    return this.#stat(path)?.isFile() ?? false;
  }

  /** Many projects have a `pyproject.toml` only for their tools' settings. */
  listsDependencies(path: string): boolean {
    const text = this.isFile(path) ? readFileSync(join(this.dir, path), "utf8") : "";
    return /^\s*dependencies\s*=/m.test(projectTable(text));
  }

  fromLock(): Dependencies {
    this.#take("pyproject.toml", "uv.lock");
    const lock = this.#take("uv.lock");
    const skipped: string[] = [];
    for (const [, name = "", kind, path = ""] of lock.matchAll(
      /^name = "(.+)"\r?\n(?:version.*\r?\n)?source = \{ (\w+) = "(.+?)"/gm,
    )) {
      if (isAbsolute(path) || path.includes("://")) continue;
      if (kind === "path") this.#take(path, "uv.lock");
      else if (kind === "registry") this.#takeFolder(path, "uv.lock");
      else {
        this.#take(join(path, "pyproject.toml"), "uv.lock", { isOptional: true });
        this.#ownFolders.add(normalize(path));
        skipped.push(`--no-install-package=${name}`);
      }
    }
    return this.#result("uv.lock", ["sync", "--frozen", "--no-dev", ...skipped]);
  }

  fromPyproject(): Dependencies {
    const text = this.#take("pyproject.toml");
    if (/^\[tool\.uv\.sources/m.test(text) && /[{,]\s*(path\s*=\s*["'][^/]|workspace\s*=\s*true)/.test(text)) {
      throw new UsageError("pyproject.toml takes packages from folders of this machine. Run `uv lock` here first.");
    }
    this.#ownFolders.add(".");
    return this.#result("pyproject.toml", ["pip", "install", "--requirement=pyproject.toml"]);
  }

  fromRequirements(): Dependencies {
    this.#takeRequirements("requirements.txt");
    return this.#result("requirements.txt", ["pip", "install", "--requirement=requirements.txt", ...this.#arguments]);
  }

  #takeRequirements(path: string, namedBy?: string): void {
    if (this.#files.has(path)) return;
    const lines = this.#take(path, namedBy)
      .replace(/\\\r?\n/g, "")
      .split(/\r?\n/);
    const kept = lines.filter((written) => {
      const line = written.replace(/(^|\s)#.*/, "").trim();
      const [included, links] = [INCLUDE, FIND_LINKS].map((option) =>
        option.exec(line)?.[1]?.replace(/^["']|["']$/g, ""),
      );
      const [, local, extras] = LOCAL_PATH.exec(line) ?? [];
      if (isRelative(included)) this.#takeRequirements(join(dirname(path), included), path);
      else if (isRelative(links)) this.#takeFolder(join(dirname(path), links), path);
      else if (isRelative(local) && /\.(whl|zip|tar\.gz)$/.test(local)) this.#take(local, path);
      else if (isRelative(local) && /^\.|\/|^-e|file:/.test(line.replace(/[;[].*/, "")) && this.#stat(local)) {
        this.#takeOwnPackage(normalize(local), extras, path);
        return false;
      }
      return true;
    });
    if (kept.length < lines.length) this.#files.set(path, Buffer.from(kept.join("\n")));
  }

  #takeOwnPackage(folder: string, extras: string | undefined, namedBy: string): void {
    const pyproject = join(folder, "pyproject.toml");
    this.#take(pyproject, namedBy, { isOptional: true });
    this.#ownFolders.add(folder);
    if (!this.listsDependencies(pyproject)) return;
    this.#arguments.push(
      `--requirement=${pyproject}`,
      ...(extras?.split(",") ?? []).map((name) => `--extra=${name.trim()}`),
    );
  }

  #takeFolder(path: string, namedBy: string): void {
    const names = this.#stat(path)?.isDirectory() ? readdirSync(join(this.dir, path)) : [""];
    for (const name of names) this.#take(join(path, name), namedBy, { isOptional: name !== "" });
  }

  #take(written: string, namedBy = "the project", { isOptional = false } = {}): string {
    const path = normalize(written);
    if (path.startsWith("../")) {
      throw new UsageError(
        `${namedBy} names ${written}, which lies outside the project and so cannot be sent. Move it into the project, or name a path on the cluster.`,
      );
    }
    if (!this.isFile(path)) {
      if (isOptional) return "";
      throw new UsageError(`${namedBy} needs ${path}, which does not exist. Correct or remove that entry.`);
    }
    const content = readFileSync(join(this.dir, path));
    this.#files.set(path, content);
    return /\.(whl|zip|gz)$/.test(path) ? "" : `${content}`.replace(/^\uFEFF/, "");
  }

  #stat(path: string) {
    return statSync(join(this.dir, path), { throwIfNoEntry: false });
  }

  #result(source: Dependencies["source"], install: string[]): Dependencies {
    for (const name of [".python-version", "uv.toml"]) this.#take(name, source, { isOptional: true });
    const pyproject = projectTable(`${this.#files.get("pyproject.toml") ?? ""}`);
    const required = /^\s*requires-python\s*=\s*["'](.+?)["']/m.exec(pyproject)?.[1];
    const pythonRange = this.#files.has(".python-version") ? undefined : [">=3.10", required].filter(Boolean).join();
    const ownFolders = [...this.#ownFolders].sort();
    const digests = [...this.#files].map(([path, content]) => `${path} ${digest(content)}`).sort();
    const hash = digest(JSON.stringify([digests, ownFolders, this.#arguments])).slice(0, 16);
    return { source, files: this.#files, hash, install, pythonRange, ownFolders };
  }
}

/** An absolute path is one on the cluster, and uv fetches a URL and fills in a variable by itself. */
function isRelative(path: string | undefined): path is string {
  return path !== undefined && !isAbsolute(path) && !/:\/\/|\$\{|^~/.test(path);
}

function projectTable(pyproject: string): string {
  return pyproject.split(/^(?=\[[\w[])/m).find((table) => table.startsWith("[project]")) ?? "";
}
