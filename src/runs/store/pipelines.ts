// The records of a project's pipeline launches.
import { readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import {
  type Lineage,
  lineageSchema,
  PIPELINE_FORMAT,
  type PipelineRecord,
  pipelineRecordSchema,
} from "../../../schemas/pipeline.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import type { Workspace } from "../../project/settings.ts";
import { RunFolder } from "./folder.ts";
import { readRecord, writeRecord } from "./records.ts";

export const pipelinesDir = (runsDir: string): string => join(runsDir, ".pipelines");
const fileOf = ({ runsDir }: Workspace, id: string): string => join(pipelinesDir(runsDir), `${id}.json`);

export function pipelineIds({ runsDir }: Workspace): string[] {
  const names = unlessMissing(() => readdirSync(pipelinesDir(runsDir))) ?? [];
  return names.flatMap((name) => /^(\d{8}-\d{6}-[0-9a-f]+)\.json$/.exec(name)?.[1] ?? []).sort();
}

export function readPipeline(workspace: Workspace, id: string): PipelineRecord {
  const file = fileOf(workspace, id);
  const record = readRecord(file, pipelineRecordSchema);
  if (!record) throw new UsageError(`The pipeline ${id} has been removed. Launch it again with \`recipe run\`.`);
  if (record.format <= PIPELINE_FORMAT) return record;
  throw new UsageError(
    `${file} has format ${record.format}, and this version reads up to ${PIPELINE_FORMAT}. Upgrade recipe-run.`,
  );
}

/** Oldest first, without those that cannot be read. */
export function listPipelines(workspace: Workspace): PipelineRecord[] {
  const records = pipelineIds(workspace).flatMap((id) => {
    try {
      return readPipeline(workspace, id);
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      return [];
    }
  });
  return records.sort((a, b) => a.created - b.created);
}

export function writePipeline(workspace: Workspace, record: PipelineRecord): void {
  makeFolder(pipelinesDir(workspace.runsDir));
  writeRecord(fileOf(workspace, record.id), record, { durable: true });
}

/** Removes the records of the pipelines whose runs are all gone. */
export function removeEmptyPipelines(workspace: Workspace): void {
  for (const record of listPipelines(workspace)) {
    if (runsOfPipeline(workspace, record).length === 0) rmSync(fileOf(workspace, record.id), { force: true });
  }
}

/** Each run once, in the order of the stages, without those that have been removed. */
export function runsOfPipeline({ runsDir }: Workspace, { stages }: PipelineRecord): RunFolder[] {
  const dirs = new Set(stages.map(({ dir }) => resolve(runsDir, dir)));
  return [...dirs].filter(RunFolder.isAt).map((dir) => new RunFolder(dir));
}

export function lineageOf({ record }: RunFolder): Lineage {
  return lineageSchema.safeParse(record).data ?? {};
}
