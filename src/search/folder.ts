import { existsSync, readdirSync, realpathSync, rmdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { AUDIENCE_DIR } from "../../schemas/audience.ts";
import type { Plan } from "../../schemas/plan.ts";
import {
  type Progress,
  progressSchema,
  SEARCH_FORMAT,
  type SearchRecord,
  searchFiles,
  searchRecordSchema,
} from "../../schemas/search.ts";
import { unlessDiskFails } from "../base/disk-failure.ts";
import { UsageError } from "../base/errors.ts";
import { unlessMissing } from "../base/missing.ts";
import { readPlan } from "../plan/plan-file.ts";
import type { Workspace } from "../project/settings.ts";
import { launchesNamed } from "../runs/store/find.ts";
import { RunFolder } from "../runs/store/folder.ts";
import { readRecord, writeRecord } from "../runs/store/records.ts";

/** The files of one search. One on a cluster has such a folder both there and here. */
export class SearchFolder {
  #record: SearchRecord | undefined;

  constructor(readonly dir: string) {}

  get record(): SearchRecord {
    const file = this.path("record");
    this.#record ??= readRecord(file, searchRecordSchema);
    if (!this.#record) throw new UsageError(`${this.dir} is not a search's folder: it has no ${searchFiles.record}.`);
    if (this.#record.format <= SEARCH_FORMAT) return this.#record;
    throw new UsageError(
      `${file} has format ${this.#record.format}, and this version reads up to ${SEARCH_FORMAT}. Upgrade recipe-run.`,
    );
  }

  get id(): string {
    return this.record.template.id;
  }

  /** Stands for its trials where a run is asked for, as in opening their launcher. */
  get template(): RunFolder {
    return new RunFolder(this.dir, this.record.template);
  }

  path(file: keyof typeof searchFiles): string {
    return join(this.dir, searchFiles[file]);
  }

  update(changes: Partial<SearchRecord>): void {
    this.#record = { ...this.record, ...changes };
    writeRecord(this.path("record"), this.#record, { durable: true });
  }

  /** The folder that `--run-dir` named may hold other things by now, and then it stays. */
  remove(): void {
    for (const name of [...Object.values(searchFiles), AUDIENCE_DIR, "drivers", "project", ".runs"].toReversed()) {
      rmSync(join(this.dir, name), { recursive: true, force: true });
    }
    unlessDiskFails(() => rmdirSync(this.dir));
  }

  samplePlan(): Plan {
    return readPlan(this.path("sample"));
  }

  progress(): Progress {
    const atFirst = { trials: [], refused: [], launches: 0, journal_bytes: 0 };
    return readRecord(this.path("progress"), progressSchema) ?? atFirst;
  }
}

/** Holds a folder for each search, or a link to the one that `--run-dir` named. */
export const searchesDir = ({ runsDir }: Workspace): string => join(runsDir, ".searches");

const isSearchAt = (dir: string): boolean => existsSync(join(dir, searchFiles.record));

/** The project's searches, by id. */
export function listSearches(workspace: Workspace): Map<string, SearchFolder> {
  const names = unlessMissing(() => readdirSync(searchesDir(workspace))) ?? [];
  const ids = names.filter((id) => !id.startsWith(".") && isSearchAt(join(searchesDir(workspace), id)));
  return new Map(ids.map((id) => [id, new SearchFolder(realpathSync(join(searchesDir(workspace), id)))]));
}

/** Removes this machine's files of a search, and its entry among the project's. */
export function unlist(workspace: Workspace, search: SearchFolder, id: string): void {
  search.remove();
  rmSync(join(searchesDir(workspace), id), { recursive: true, force: true });
}

/** The search that an id, a prefix, a folder or `latest` stands for. Undefined if it stands for anything else. */
export function findSearch(workspace: Workspace, name: string): SearchFolder | undefined {
  if (isSearchAt(resolve(name))) return new SearchFolder(realpathSync(name));
  const searches = listSearches(workspace);
  if (searches.size === 0) return undefined;
  const [id = "", ...others] = launchesNamed(workspace, name, [...searches.keys()]);
  return others.length === 0 ? searches.get(id) : undefined;
}
