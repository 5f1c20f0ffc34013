import { basename, dirname, isAbsolute, join } from "node:path";
import type { Rewind } from "../../../schemas/checkpoint.ts";
import type { EventOf } from "../../../schemas/events.ts";
import type { CheckResult } from "../../../schemas/run.ts";
import { codeOf } from "../../base/errors.ts";
import type { Host } from "../../base/host.ts";
import { localHost } from "../../base/local-host.ts";
import type { Candidate } from "../../training/resuming.ts";
import { readRewinds, superseding } from "../../training/rewinds.ts";
import { EventReader } from "../events/event-reader.ts";
import type { RunFolder } from "../store/folder.ts";

/** Some file systems keep times only to the second. The worker's `saved.py` allows the same. */
const REWRITE_MARGIN_SECONDS = 1;

export type Report = EventOf<"checkpoint"> & { attempt: number; path: string };

/** What the run last said of each checkpoint, newest first. The worker's `saved.py` reads the events alike. */
export function latestReports(run: RunFolder): Report[] {
  const reports = new Map<string, Report>();
  for (let attempt = 0, latest = run.latestAttempt(); attempt <= latest; attempt++) {
    for (const event of new EventReader(run.eventsFile(attempt)).read()) {
      if (event.type !== "checkpoint") continue;
      const path = event.path || `checkpoints/${event.name}`;
      reports.delete(path);
      reports.set(path, { ...event, attempt, path });
    }
  }
  return [...reports.values()].reverse();
}

export function canResumeFrom(report: Report, rewinds: readonly Rewind[]): boolean {
  return report.resumable && !superseding(rewinds, report);
}

/** A checkpoint of the user's own program, which is whole if its files are as they were reported. */
export function reportedCandidate(host: Host, runDir: string, report: Report): Candidate {
  const { name, step, attempt } = report;
  const path = locate(runDir, report);
  return { name, step, attempt, defect: () => defectOf(host, path, report) };
}

/** The verdict of `recipe verify` if a reported checkpoint is damaged. One that the program has removed is not. */
export async function checkReported(host: Host, runDir: string, run: RunFolder): Promise<CheckResult | undefined> {
  const rewinds = await readRewinds(localHost, run.dir);
  const reports = latestReports(run).filter((report) => !superseding(rewinds, report));
  // Most may have been pruned, and this finds the rest in one round trip.
  const times = await host.modifiedTimes(reports.map((report) => locate(runDir, report)));
  const problems: string[] = [];
  for (const report of reports.filter((_, index) => times[index] !== undefined)) {
    const defect = await reportedCandidate(host, runDir, report).defect();
    if (defect?.lost) problems.push(`${report.name}: ${defect.reason}`);
  }
  return problems.length > 0 ? { name: "checkpoints", result: "failed", message: problems.join("; ") } : undefined;
}

/** The folder in which the program saved this checkpoint. */
export function folderOf(runDir: string, report: Report): string {
  return dirname(locate(runDir, report));
}

function locate(runDir: string, { path }: Report): string {
  return isAbsolute(path) ? path : join(runDir, path);
}

async function defectOf(host: Host, path: string, { files, modified }: Report): ReturnType<Candidate["defect"]> {
  const isFolder = (await host.list(path)).length > 0;
  const sizes = Object.entries(files);
  // Reading across a file's end tells its size, and unlike a listing it follows symbolic links.
  const probes = sizes.map(([file, size]) => ({
    path: isFolder ? join(path, file) : path,
    offset: Math.max(0, size - 1),
    length: 2,
  }));
  if (!isFolder && !(await isFile(host, path))) return { reason: "it is gone", lost: false };
  const ends = await host.read(probes);
  const changed = sizes.find(([, size], index) => ends[index]?.length !== Math.min(size, 1))?.[0];
  if (changed !== undefined) {
    return { reason: `${changed === basename(path) ? "it" : changed} is not as it was saved`, lost: true };
  }
  if (modified === undefined) return undefined;
  const times = await host.modifiedTimes(probes.map((probe) => probe.path));
  if (times.every((time = 0) => time <= modified + REWRITE_MARGIN_SECONDS)) return undefined;
  const reason = `${path} was modified after this run reported it. It lies outside the run folder, so another run may have written over it`;
  return { reason, lost: true };
}

async function isFile(host: Host, path: string): Promise<boolean> {
  try {
    return (await host.read([{ path, length: 1 }]))[0] !== undefined;
  } catch (error) {
    if (codeOf(error) === "EISDIR") return false;
    throw error;
  }
}
