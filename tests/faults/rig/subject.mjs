import assert from "node:assert/strict";
import { chmodSync, cpSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { compile, launch, listRuns, loadRecipe, openRun } from "../../../dist/index.js";
import { root } from "../../../scripts/shell.mjs";
import { Journal } from "./journal.mjs";
import { isAlive, signal } from "./processes.mjs";
import { until } from "./until.mjs";

const TEMPLATE = join(root, "tests/faults/project");
const SLOWLY = { milliseconds: 500 };

/** One run of the loop, in a project of its own. It suffers one fault after another, and is checked from outside. */
export class Subject {
  /** The attempt that was last seen to train, its job and its processes. */
  attempt = -1;
  job;
  processes = [];
  isRunning = false;
  isRemoved = false;
  /** The command that holds the attempt in the foreground, if one does. */
  command;
  history = [];
  #everyProcess = [];

  constructor(site, project, dice, nodes = dice.pick(site.nodes)) {
    const truth = join(site.home, `truth-${project.split("/").at(-1)}`);
    const perNode = dice.pick(site.ranks);
    Object.assign(this, { site, project, nodes, ranks: nodes * perNode, truth: site.outside(truth) });
    this.overrides = [`truth=${truth}`, `launcher.nodes=${nodes}`, `launcher.nproc_per_node=${perNode}`];
    this.journal = new Journal(this.truth);
  }

  get dir() {
    return this.handle.dir;
  }

  /** A path in the run's folder, at the place where it runs. */
  path(...parts) {
    return join(this.site.folderOf(this), ...parts);
  }

  /** Runs the built command. `prefix` is a program that starts it, such as `unshare`. */
  cli(args, prefix = []) {
    const [program, ...words] = [...prefix, process.execPath, join(root, "dist/recipe.cjs"), ...args];
    return execa(program, words, { cwd: this.project, reject: false, all: true, stdin: "ignore" });
  }

  /** Has the run train, in the background. */
  async running() {
    if (this.isRunning) return;
    this.command = undefined;
    if (this.handle) await this.resume();
    else await this.#launch();
    await this.begins();
  }

  /** Has the run train in a new attempt, under a command in the foreground. */
  async runningInForeground(prefix) {
    await this.resting();
    this.command = this.cli(["resume", this.dir, "launcher.max_restarts=0"], prefix);
    await this.begins();
  }

  /** Has the run be unfinished, and not live. */
  async resting() {
    if (!this.handle) await this.running();
    if (this.isRunning) await this.cancel();
    this.command = undefined;
  }

  async resume({ restarts = 0, force = false, overrides = [] } = {}) {
    this.command = undefined;
    const run = await openRun(this.dir, { cwd: this.project });
    await run.resume([`launcher.max_restarts=${restarts}`, ...overrides], { detach: true, force });
  }

  /** Waits for a later attempt to train and save. */
  async begins() {
    const isLater = ({ attempt }) => attempt > this.attempt;
    const starts = () => this.journal.entries("start").filter(isLater);
    const hasBegun = () => starts().length >= this.ranks && this.journal.entries("saved").some(isLater);
    await until(hasBegun, `an attempt after ${this.attempt} to train`, { seconds: 150, milliseconds: 100 });
    const start = starts().at(-1);
    assert.equal(starts().length, this.ranks, "more than one attempt began");
    Object.assign(this, { attempt: start.attempt, job: start.job, isRunning: true });
    this.processes = this.site.processesOf(this, start);
    this.#everyProcess.push(...this.processes);
    this.journal.check(this.path());
  }

  find(role, dice) {
    const found = this.processes.filter((each) => each.role === role);
    assert.ok(found.length > 0, `the run has no ${role}`);
    // srun's second process is only a helper of the first.
    return dice && role !== "srun" ? dice.pick(found) : found[0];
  }

  /** A fault counts only if it hits. */
  strike(target, name) {
    assert.ok(signal(target, name), `the ${target.role} had ended before it could be sent ${name}`);
  }

  order(name) {
    writeFileSync(join(this.truth, name), "");
  }

  async status() {
    return (await openRun(this.dir, { cwd: this.project })).status();
  }

  async cancel({ force = false } = {}) {
    await this.handle.cancel({ force });
    await this.ends("cancelled", /cancelled/);
    const hasSaved = this.journal.entries("stopped").some(({ attempt }) => attempt === this.attempt);
    assert.ok(force || hasSaved, "the run was cancelled without a chance to save");
  }

  async looksLive() {
    const { state, attempt, message } = await this.status();
    assert.deepEqual(
      { state, attempt },
      { state: "running", attempt: this.attempt },
      `a live run is ${state}: ${message}`,
    );
  }

  /** The same attempt still trains, and is said to. */
  async goesOn() {
    const saves = () => this.journal.entries("saved").filter(({ attempt }) => attempt === this.attempt).length;
    const before = saves();
    await until(() => saves() > before, "the attempt to go on", { seconds: 30, milliseconds: 100 });
    await this.looksLive();
    this.journal.check(this.path());
  }

  /** Neither `clean` nor `resume` touches the run. */
  async isProtected() {
    const { all } = await this.cli(["clean", this.dir, "--yes"]);
    assert.ok(existsSync(join(this.dir, "attempts")), `a live run was cleaned: ${all}`);
    await assert.rejects(
      openRun(this.dir, { cwd: this.project }).then((run) => run.resume([], { detach: true })),
      /running/,
    );
  }

  async processesEnd(roles) {
    const left = () => this.processes.filter((each) => (!roles || roles.includes(each.role)) && isAlive(each));
    await until(() => left().length === 0, "processes to end").catch(() => {
      assert.fail(`processes were left behind: ${left().map(({ role, pid }) => `${role} ${pid}`)}`);
    });
  }

  /** Nothing of the run is left, and every reader gives this state and this cause. */
  async ends(state, cause) {
    await this.processesEnd();
    await until(async () => !(await this.site.holdsAllocation(this)), "the allocation to be released", SLOWLY);
    await this.isShownAs(state, cause);
    const command = await this.command;
    if (command && !command.signal) assert.equal(command.exitCode === 0, state === "succeeded", command.all);
    this.isRunning = false;
    this.journal.check(this.path());
  }

  async isShownAs(state, cause) {
    const status = await this.status();
    assert.match(
      status.state,
      new RegExp(`^(${state})$`),
      `the run is ${status.state}, not ${state}: ${status.message}`,
    );
    assert.match(status.message, cause);
    const [listed] = await listRuns({ cwd: this.project, refresh: true });
    assert.deepEqual([listed.state, listed.message], [status.state, status.message], "two readers disagree");
  }

  /** The run goes on by itself in a new attempt, and says why the last one ended. Only `roles` have to end. */
  async isRequeued(cause, roles) {
    const ended = this.attempt;
    await this.processesEnd(roles);
    await this.begins();
    const { stdout, all } = await this.cli(["status", this.dir, "--json"]);
    const { state, earlier_attempts } = JSON.parse(stdout || assert.fail(all));
    assert.equal(state, "running", all);
    assert.match(earlier_attempts[ended].message, cause);
  }

  /** Lets the run do the rest of its work, checks the result, and cleans the run. */
  async finish() {
    if (!this.isRemoved) {
      await this.running();
      this.order("finish");
      await this.ends("succeeded", /finished/);
      this.journal.checkResult(this.ranks);
      const { all } = await this.cli(["clean", this.dir, "--yes"]);
      assert.ok(!existsSync(this.dir), `the run could not be cleaned: ${all}`);
    }
    assert.deepEqual(this.#everyProcess.filter(isAlive), [], "processes were left behind");
    await this.site.release(this);
    for (const dir of [this.project, this.truth]) rmSync(dir, { recursive: true });
  }

  /** Ends the run after a failure, and keeps its files, which are on a disk that will not last. */
  async abandon() {
    const evidence = `${this.project}-evidence`;
    const folders = this.handle ? { truth: this.truth, here: this.dir, there: this.path() } : {};
    mkdirSync(evidence);
    for (const [name, dir] of Object.entries(folders))
      await execa("cp", ["-a", dir, join(evidence, name)], { reject: false });
    if (existsSync(this.truth)) this.order("finish");
    for (const each of this.#everyProcess) signal(each, "SIGKILL");
    return evidence;
  }

  async #launch() {
    cpSync(TEMPLATE, this.project, { recursive: true });
    writeFileSync(join(this.project, "recipe.yaml"), JSON.stringify(this.site.settings));
    mkdirSync(this.truth);
    chmodSync(this.truth, 0o777);
    await this.site.admit(this);
    const loop = await loadRecipe("loop", { cwd: this.project });
    this.handle = await launch(compile(loop, this.overrides), { cwd: this.project, on: this.site.on, detach: true });
  }
}
