import { cpSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { folder, recipe, root } from "../support/cli.ts";
import { events, status } from "../support/runs.ts";

const dir = folder();
const cli = (...args) => recipe(dir, args);
const begin = (name, ...overrides) =>
  cli(
    "run",
    "tiny_llama",
    "trainer.device=cpu",
    "trainer.max_iter=9",
    "trainer.val_check_interval=3",
    ...overrides,
    "--run-dir",
    name,
  );
const copy = (from, to) => cpSync(join(dir, from), join(dir, to), { recursive: true });
const checkpoints = (name) => readdirSync(join(dir, name, "checkpoints")).sort();
const steps = (name) =>
  readdirSync(join(dir, name, "attempts"))
    .flatMap((attempt) => events(join(dir, name), attempt, "step"))
    .map(({ step, loss, lr, grad_norm }) => ({ step, loss, lr, grad_norm }));

async function succeeds(command) {
  const { exitCode, stdout, stderr } = await command;
  expect(exitCode, stdout + stderr).toBe(0);
  return `${stdout}\n${stderr}`;
}

beforeAll(async () => {
  await succeeds(begin("straight"));
  await succeeds(begin("four", "trainer.stop_on_step=4"));
});

test("a planned stop is judged where it stopped", async () => {
  const { state, step, checks } = await status(dir, "four");
  expect([state, step, checks.map(({ result }) => result)]).toEqual(["stopped", 4, Array(4).fill("passed")]);
});

test("nine steps as 4+5 and as 3+3+3 are those of a straight run, bit for bit", async () => {
  copy("four", "two-parts");
  await succeeds(cli("resume", "two-parts"));
  await succeeds(begin("three-parts", "trainer.stop_on_step=3"));
  await succeeds(cli("resume", "three-parts", "trainer.stop_on_step=6"));
  await succeeds(cli("resume", "three-parts"));
  for (const name of ["two-parts", "three-parts"]) {
    expect(steps(name)).toEqual(steps("straight"));
    expect(checkpoints(name)).toEqual(checkpoints("straight"));
    await succeeds(cli("verify", name));
  }
});

test("a run resumes on more ranks with the same losses, and passes its callbacks", async () => {
  copy("four", "wider");
  await succeeds(cli("resume", "wider", "launcher.nproc_per_node=2"));
  expect(steps("wider").map(({ loss }) => loss)).toEqual(steps("straight").map(({ loss }) => expect.closeTo(loss, 4)));
});

test("a finished run takes no further step, unless it is made longer, and then a new rate takes effect", async () => {
  copy("straight", "longer");
  expect(await succeeds(cli("resume", "longer"))).toContain("nothing to resume");
  expect((await cli("resume", "longer", "trainer.max_iter=10")).exitCode).toBe(2);
  expect((await cli("resume", "longer", "trainer.max_iter=5", "--allow-changes")).stderr).toContain("has done 9 steps");
  expect((await cli("resume", "longer", "model.num_layers=2", "--allow-changes")).exitCode).toBe(2);
  expect(readdirSync(join(dir, "longer/attempts"))).toEqual(["0"]);

  await succeeds(
    cli("resume", "longer", "trainer.max_iter=10", "optim.lr=0.5", "optim.scheduler.min_lr=0.5", "--allow-changes"),
  );
  expect(steps("longer").slice(9)).toMatchObject([{ step: 10, lr: 0.5 }]);
});

test("a damaged checkpoint is skipped by name, and with none usable nothing starts or is deleted", async () => {
  const damage = (name, checkpoint) =>
    truncateSync(join(dir, name, "checkpoints", checkpoint, "weights/__0_0.distcp"), 10);
  copy("four", "ruined");
  for (const checkpoint of checkpoints("ruined")) damage("ruined", checkpoint);
  const refused = await cli("resume", "ruined");
  expect([refused.exitCode, refused.stderr]).toEqual([
    2,
    expect.stringMatching(/none is usable[\s\S]*has 10 bytes of/),
  ]);
  expect(checkpoints("ruined")).toEqual(checkpoints("four"));
  expect((await cli("verify", "ruined")).exitCode).toBe(1);

  copy("four", "dented");
  damage(
    "dented",
    checkpoints("dented").find((name) => name.endsWith("-last")),
  );
  expect(await succeeds(cli("resume", "dented"))).toMatch(
    /resumes from step 3[\s\S]*skipped the checkpoint .*step=3.*-last/,
  );
  expect(steps("dented").slice(4)).toEqual(steps("straight").slice(3));
});

test("zeros inside a shard fail verify, and a resume announces the older checkpoint that it really takes", async () => {
  copy("four", "zeroed");
  expect(await succeeds(cli("verify", "zeroed"))).toMatch(/passed +checksums/);
  const last = checkpoints("zeroed").find((name) => name.endsWith("-last"));
  const shard = join(dir, "zeroed/checkpoints", last, "weights/__0_0.distcp");
  writeFileSync(shard, readFileSync(shard).fill(0, 70_000, 80_000));
  const { exitCode, stdout } = await cli("verify", "zeroed");
  expect([exitCode, stdout]).toEqual([1, expect.stringContaining(`${last}/weights/__0_0.distcp does not match`)]);
  expect(await succeeds(cli("resume", "zeroed", "--dry-run"))).toMatch(/from step 3\n.*does not match its checksum/);

  const record = join(
    dir,
    "zeroed/checkpoints",
    checkpoints("zeroed").find((name) => name !== last),
    "weights/metadata.json",
  );
  writeFileSync(record, readFileSync(record, "utf8").replace('"ranked": true', '"ranked": null'));
  expect((await cli("resume", "zeroed")).stderr).toMatch(/none is usable[\s\S]*metadata.json does not match/);
});

test("--from-step does the later steps again, and keeps their checkpoints as superseded", async () => {
  copy("straight", "rewound");
  await succeeds(cli("resume", "rewound", "--from-step", "6", "trainer.stop_on_step=7"));
  expect(steps("rewound").slice(9)).toEqual(steps("straight").slice(6, 7));
  expect(await succeeds(cli("status", "rewound"))).toMatch(/attempt-1.*step=8.*superseded/);
  await succeeds(cli("verify", "rewound"));
});

test("a run whose checkpoints were cleaned still verifies, and does not resume from zero", async () => {
  copy("four", "cleaned");
  await succeeds(cli("clean", "cleaned", "--checkpoints", "--yes"));
  await succeeds(cli("verify", "cleaned"));
  expect((await cli("resume", "cleaned")).stderr).toContain("`recipe clean` removed them");
});

test("checkpoints are verified with no run around them", async () => {
  copy("straight/checkpoints", "foreign");
  const verify = (steps) =>
    cli("verify", "foreign", "--steps", steps, "--interval", "3", "--top-k", "2", "--world-size", "1");
  expect((await verify("9")).exitCode).toBe(0);
  expect((await verify("12")).exitCode).toBe(1);
});

test("the stored run of format 1 opens, verifies and resumes", async () => {
  cpSync(join(root, "tests/fixtures/run-format-1"), join(dir, "old"), { recursive: true });
  expect(await status(dir, "old")).toMatchObject({ state: "stopped", step: 2 });
  expect(await succeeds(cli("verify", "old", "--trust"))).toMatch(/passed +lossBelow/);
  await succeeds(cli("resume", "old"));
  expect(await status(dir, "old")).toMatchObject({ state: "succeeded", step: 4 });
  // What an unbroken run gave when the fixture was made.
  expect(
    steps("old")
      .slice(2)
      .map(({ loss }) => loss),
  ).toEqual([expect.closeTo(5.355899, 4), expect.closeTo(5.197626, 4)]);
});
