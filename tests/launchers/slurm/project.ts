import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { shellQuote } from "../../../src/base/shell.ts";
import { folder, recipe, root, until } from "../../support/cli.ts";
import { clusterHome } from "../../support/cluster.ts";

export const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

export const events = (run, attempt) =>
  readFileSync(join(run.dir, `attempts/${attempt}/events/rank-0.jsonl`), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
export const steps = (run, attempt) =>
  events(run, attempt).flatMap(({ type, step }) => (type === "step" ? [step] : []));

/** Like `until`, for a probe that starts processes. */
export const slowly = (probe) => until(async () => (await probe()) || sleep(700), String(probe));

export async function succeeds(command) {
  const result = await command;
  expect(result.exitCode, result.stdout + result.stderr).toBe(0);
  return result;
}

/** A copy of tests/fixtures/slurm, in which `lab` is the test cluster with these settings. */
export function project(cluster, settings = {}, files = {}) {
  const dir = folder({ ...files, "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings(settings) } }) });
  cpSync(join(root, "tests/fixtures/slurm"), dir, { recursive: true });
  const cli = (args, options) => recipe(dir, args, { ...options, env: { ...cluster.env, ...options?.env } });
  const runs = () =>
    visible(join(dir, "runs"))
      .flatMap(visible)
      .map((path) => runAt(path, cluster, cli))
      .sort((a, b) => a.record().created - b.record().created || a.id.localeCompare(b.id));
  return {
    dir,
    cli,
    runs,
    /** Launches and follows. */
    run: (name, args = [], options = {}) => cli(["run", name, "--on", "lab", ...args], options),
    /** Launches, and returns the run at once. */
    async submit(name, args = [], options = {}) {
      const { stderr } = await succeeds(cli(["run", name, "--on", "lab", "--detach", ...args], options));
      return { ...runs().at(-1), stderr };
    },
  };
}

/** `setup` lines that put these shell scripts first on a job's PATH, by the names of the commands that they replace. */
export function standIns(scripts) {
  const writes = Object.entries(scripts).map(
    ([name, script]) => `echo ${shellQuote(`#!/bin/sh\n${script}`)} >"$bin/${name}"`,
  );
  return [
    `if [[ $SLURM_JOB_ID ]]; then bin=$(mktemp -d); ${writes.join("; ")}; chmod +x "$bin"/*; PATH=$bin:$PATH; fi`,
  ];
}

function visible(dir) {
  const entries = existsSync(dir) ? readdirSync(dir, { withFileTypes: true }) : [];
  return entries.filter((entry) => entry.isDirectory() && entry.name[0] !== ".").map(({ name }) => join(dir, name));
}

function runAt(dir, cluster, cli) {
  const record = () => readJson(join(dir, "run.json"));
  const { id, launcher } = record();
  const remote = (...parts) => join(cluster.outside(launcher.dir?.replace(/^~/, clusterHome) ?? ""), ...parts);
  const jobId = () => record().launcher.job.id;
  const slurm = (field) => cluster.asUser(`squeue -h -t all -j ${jobId()} -o %${field} 2>/dev/null; true`);
  const status = async () => JSON.parse((await cli(["status", id, "--json"])).stdout);
  /** Waits, with no client looking on, until the job is over. Returns its state, if Slurm still has one. */
  async function left() {
    const isOver = (state) => !/PENDING|RUNNING|COMPLETING/.test(state) && { state };
    return (await slowly(async () => isOver(await slurm("T")))).state;
  }
  return {
    ...{ id, dir, record, remote, jobId, status, slurm, left },
    attempts: () => readdirSync(remote("attempts")).length,
    /** Waits for a file of the run's folder on the cluster. */
    reached: (path) => until(() => existsSync(remote(path)), path),
    release: (gate = "go") => writeFileSync(remote(gate), ""),
    warn: () => cluster.asUser(`scancel --batch --signal=USR1 ${jobId()}`),
    forgotten: () => slowly(async () => (await slurm("T")) === ""),
    ended: () => left().then(status),
  };
}
