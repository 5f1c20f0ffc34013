import { basename } from "node:path";
import { groupByLauncher } from "../../../../launchers/registry.ts";
import type { PipelineRecord } from "../../../../schemas/pipeline.ts";
import { type SearchView, searchFiles } from "../../../../schemas/search.ts";
import type { Session } from "../../../api/session.ts";
import { unlessDiskFails } from "../../../base/disk-failure.ts";
import { UsageError } from "../../../base/errors.ts";
import type { Workspace } from "../../../project/settings.ts";
import { locateRuns } from "../../../runs/store/find.ts";
import { RunFolder } from "../../../runs/store/folder.ts";
import { pipelineIds, pipelinesDir, readPipeline } from "../../../runs/store/pipelines.ts";
import { listSearches, type SearchFolder } from "../../../search/folder.ts";
import { lastHeard, lookAtSearch } from "../../../search/session.ts";
import { checkContained } from "./containment.ts";
import { Follower } from "./follower.ts";
import { KnownRun } from "./known-run.ts";
import { Place } from "./place.ts";
import { RecentlyUsed } from "./recently-used.ts";
import { Refreshed } from "./refreshed.ts";
import { RunEvents } from "./run-events.ts";

const LISTING_MILLISECONDS = 1500;
/** A run that has ended changes only if it is resumed, so each listing looks at this many of them in turn. */
const ENDED_AT_ONCE = 1000;
const SEARCH_MILLISECONDS = 5000;
const RUNS_WITH_EVENTS = 200;
const SLOW_RESULTS = 100;

/** What is known of the project's runs. It does nothing by itself, so with no page open no cluster is asked. */
export class LiveProject {
  readonly workspace: Workspace;
  /** Newest first. */
  runs: KnownRun[] = [];
  searches = new Map<string, SearchFolder>();
  /** Oldest first. */
  pipelines: PipelineRecord[] = [];
  #byName = new Map<string, KnownRun>();
  #listedAt = Number.NEGATIVE_INFINITY;
  #listings = 0;
  readonly #followers: { sample: RunFolder; follower: Follower }[] = [];
  readonly #searchViews = new Map<string, Refreshed<SearchView>>();
  readonly #events = new RecentlyUsed<RunEvents>(RUNS_WITH_EVENTS, (events) => events.discard());
  #results = new RecentlyUsed<Refreshed<unknown>>(SLOW_RESULTS);

  constructor(private readonly session: Session) {
    this.workspace = session.workspace;
  }

  /** Called for every page that is asked for. */
  async refresh(): Promise<void> {
    if (performance.now() - this.#listedAt > LISTING_MILLISECONDS) this.readFolders();
    for (const known of this.runs) if (known.isOpen) known.refresh();
    const open = new Map(this.runs.flatMap((known) => (known.isOpen ? [[known.run, known]] : [])));
    const polls = groupByLauncher([...open.keys()]).map((group) =>
      this.followerOf(group[0]).refresh(group.map((run) => open.get(run) as KnownRun)),
    );
    // Looking at a search on a cluster is what gives its new trials their folders here.
    const looks = [...this.searches.values()].map((search) => this.lookAt(search));
    await Promise.all([...polls, ...looks]);
  }

  /** Finds the runs, searches and pipelines that have come and gone. */
  readFolders(): void {
    const located = locateRuns(this.workspace, () => undefined);
    const originals = new Set(located.map(({ dir }) => basename(dir)));
    const [turns, turn] = [Math.ceil(located.length / ENDED_AT_ONCE), this.#listings++];
    const byName = new Map<string, KnownRun>();
    for (const [index, { id, dir }] of located.entries()) {
      const name = originals.has(id) ? basename(dir) : id;
      const known = this.#byName.get(name);
      if (known?.dir !== dir) {
        if (RunFolder.isAt(dir)) byName.set(name, new KnownRun(name, dir));
        continue;
      }
      if (index % turns === turn % turns) known.refresh();
      byName.set(name, known);
    }
    this.#byName = byName;
    this.runs = [...byName.values()].sort(({ run: { record: a } }, { run: { record: b } }) => b.created - a.created);
    this.searches = new Map(
      [...listSearches(this.workspace)].filter(([, search]) => unlessDiskFails(() => readable(search))),
    );
    this.pipelines = pipelineIds(this.workspace).flatMap(
      (id) => unlessDiskFails(() => containedPipeline(this.workspace, id)) ?? [],
    );
    this.#listedAt = performance.now();
  }

  find(name: string): KnownRun | undefined {
    const known = this.#byName.get(name);
    known?.refresh();
    return known;
  }

  require(name: string): KnownRun {
    // It may have been launched since the last listing.
    if (!this.#byName.has(name)) this.readFolders();
    const known = this.find(name);
    if (known) return known;
    throw new UsageError(`This project has no run called ${name}. It may have been removed.`);
  }

  followerOf(run: RunFolder): Follower {
    const found = this.#followers.find(({ sample }) => groupByLauncher([sample, run]).length === 1);
    const follower = found?.follower ?? new Follower(new Place(this.session, run));
    if (!found) this.#followers.push({ sample: run, follower });
    return follower;
  }

  /** The places whose unfinished runs cannot be followed just now. */
  troubles(): { place: string; problem: string }[] {
    return this.#followers.flatMap(({ follower: { place, problem } }) =>
      problem ? { place: place.name, problem } : [],
    );
  }

  retryClusters(): void {
    if (this.troubles().length === 0) return;
    for (const { follower } of this.#followers) follower.retry();
    this.#results = new RecentlyUsed(SLOW_RESULTS);
  }

  lookAt(search: SearchFolder): Promise<Refreshed<SearchView>> {
    const view = this.#searchViews.get(search.id) ?? new Refreshed();
    this.#searchViews.set(search.id, view);
    const { place } = this.followerOf(search.template);
    return view.refresh(SEARCH_MILLISECONDS, async () => {
      const heard = lastHeard(search);
      if (heard && heard.state !== "running") return heard;
      return place.ask((launcher) => lookAtSearch({ ...this.session, search, launcher }));
    });
  }

  /** The run's events, as far as they could be read in a moment. Undefined for a damaged run. */
  async eventsOf(known: KnownRun): Promise<RunEvents | undefined> {
    return known.read((run) => this.#events.get(known.dir, () => new RunEvents(run)))?.catchUp();
  }

  /** A result that all pages share. One key must always stand for the same kind of result. */
  shared<T>(key: readonly (string | number)[]): Refreshed<T> {
    return this.#results.get(JSON.stringify(key), () => new Refreshed()) as Refreshed<T>;
  }
}

function containedPipeline(workspace: Workspace, id: string): PipelineRecord {
  checkContained(pipelinesDir(workspace.runsDir), [`${id}.json`]);
  return readPipeline(workspace, id);
}

function readable(search: SearchFolder): boolean {
  checkContained(search.dir, [searchFiles.record, searchFiles.progress, searchFiles.heard, "drivers"]);
  return search.record !== undefined;
}
