import { describe, expect, test } from "vitest";
import { rungsOf } from "../../src/search/driver/curve.ts";
import { overrideFor, pointAt, spaceOf } from "../../src/search/space.ts";
import { folder, recipe } from "../support/cli.ts";
import { bowlProject } from "./bowl.ts";

const dimension = (text, includesStop = false) =>
  spaceOf([text], { includesStop, optionsOf: () => ["small", "large", "old"] })[0];

test.for([
  ["a=interval(1,5)", { kind: "float", low: 1, high: 5, log: false }],
  ["a=tag(log,interval(start=1e-5,end=1e-2))", { kind: "float", low: 1e-5, high: 1e-2, log: true }],
  ["a=int(tag(log,interval(1,64)))", { kind: "int", low: 1, high: 64, log: true }],
  ["+a=range(2,8,2)", { head: "+a", kind: "int", low: 2, high: 6, step: 2 }],
  ["a=range(0.5,0.1,-0.1)", { kind: "float", low: 0.2, high: 0.5, step: 0.1 }],
  ["a=sort(range(3),reverse=true)", { kind: "choice", values: ["2", "1", "0"] }],
  ["a=[1,2],'x, y',null", { kind: "choice", values: ["[1,2]", "'x, y'", "null"] }],
  ["model=glob(*,exclude=old)", { kind: "choice", values: ["large", "small"] }],
])("%s is a dimension", ([text, expected]) => {
  expect(dimension(text)).toMatchObject(expected);
});

test("under Hydra's Optuna sweeper a range reaches its stop, if a step lands on it", () => {
  const highs = ["a=range(2,8,2)", "a=range(2,9,2)", "a=range(0,0.3,0.1)"].map((text) => dimension(text, true).high);
  expect(highs).toEqual([8, 8, 0.3]);
});

test.for([
  ["a=interval(0,1)", 0.123456789, "a=0.123457"],
  ["a=interval(0,5)", 2, "a=2.0"],
  ["a=interval(0.9999990,0.9999999)", 0.99999912345678, "a=0.999999123457"],
  ["a=interval(0,0.1234567)", 0.12345669, "a=0.1234567"],
  ["a=range(-0.3,1,0.1)", 5.5e-17, "a=0.0"],
])("a value drawn for %s is written short, and stays inside", ([text, value, expected]) => {
  expect(overrideFor(dimension(text), value)).toBe(expected);
});

test("a sample point lies on its dimensions' steps and scales", () => {
  const space = ["a=tag(log,interval(1e-4,1))", "b=range(1,10,4)", "c=x,y"].map((text) => dimension(text));
  expect(pointAt(space, () => 0.5)).toEqual(["a=0.01", "b=5", "c=y"]);
});

test("trials are compared after one and three eighths of their steps", () => {
  expect([1000, 4, 1].map(rungsOf)).toEqual([[125, 375], [1], []]);
});

describe("the command", () => {
  const kubernetes = "clusters: {cloud: {kind: kubernetes, image: python, claim: runs}}";
  const cwd = bowlProject({ "recipe.yaml": kubernetes });
  const search = "--trials 3 --metric val_loss";

  test.for([
    ["-m x=interval(0,1)", "add --trials N and --metric NAME"],
    ["-m x=interval(0,1) --trials 3", "Say how points are compared"],
    [`x=1 ${search}`, "--trials applies to the points of a sweep, so it needs -m"],
    [`-m x=1 ${search}`, "There is nothing to search"],
    [`-m x=interval(1,0) ${search}`, "the lower one first"],
    [`-m x=tag(log,interval(0,1)) ${search}`, "must begin above 0"],
    [`-m x=interval(0,1) x=2 ${search}`, "Give x once"],
    [`-m step=1,2 ${search}`, "Did you mean steps?"],
    [`-m x=interval(0,1) refuse_below=2 ${search}`, "None of 200 points"],
    [`-m x=1,2 steps=1,2 --zip x,steps ${search}`, "--zip pairs the values of a grid"],
    ["-m x=1,2 --seed 1", "it needs --trials"],
    ["-m x=1,2 --metric result --prune", "the result comes only at its end"],
    ["-m x=1,2 --metric accuracy:maximize", "with :max after it"],
    [`-m x=1,2 ${search} --on cloud`, "an SSH box or Slurm, and cloud is none of them"],
  ])("refuses %s", async ([words, message]) => {
    const { exitCode, stderr } = await recipe(cwd, ["run", "bowl", ...words.split(" ")]);
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining(message)]);
  });

  test("plans a search without Python, at a point that the rules accept", async () => {
    const words = `plan bowl -m x=interval(0,1) refuse_below=0.9 ${search} --json`.split(" ");
    const { stdout, stderr } = await recipe(cwd, words, { env: { RECIPE_PYTHON: "none" } });
    expect(stderr).toContain("A search of 3 trials by TPESampler, for the lowest val_loss:\n  x  from 0 to 1");
    expect(JSON.parse(stdout).config.x).toBeGreaterThanOrEqual(0.9);
  });
});

describe("a Hydra tree", () => {
  const plan = (sweeper, ...words) => {
    const cwd = folder({
      "recipe.yaml": "",
      "train.py": 'import hydra\n@hydra.main(config_path="conf", config_name="config")\ndef main(c): pass\nmain()\n',
      "conf/config.yaml": `defaults: [_self_, {override hydra/sweeper: optuna}]\nx: 0\ny: 0\ntop: 9\nhydra: {sweeper: ${sweeper}}`,
    });
    return recipe(cwd, ["plan", "train.py", "-m", ...words]);
  };
  const params = 'params: {x: "range(1,${top})"}';

  test.for([
    [`{${params}}`, [], /20 trials by TPESampler, for the lowest result:\n +x +a whole number from 1 to 9/],
    [`{${params}}`, ["hydra.sweeper.n_trials=5", "hydra/sweeper/sampler=random"], /5 trials by RandomSampler/],
    [`{${params}, n_trials: 7}`, ["x=1,2", "--trials", "4", "--metric", "f1:max"], /4 trials.*highest f1:\n.*of 1, 2/],
    [`{${params}}`, ["hydra/sweeper/sampler=grid"], /A grid of 8 points/],
    [`{${params}, storage: "sqlite:///a.db"}`, [], /note: hydra.sweeper.storage is not used/],
    [
      "{search_space: {x: {type: float, low: 0.1, high: 2, log: true}, y: {type: categorical, choices: [a, 1]}}}",
      [],
      /x +from 0.1 to 2, on a log scale\n +y +one of 'a', 1/,
    ],
  ])("with the sweeper %s and %j is a search", async ([sweeper, words, expected]) => {
    expect(await plan(sweeper, ...words)).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(expected) });
  });

  test("that maximizes needs to be told the direction of another metric", async () => {
    const sweeper = `{${params}, direction: maximize}`;
    expect((await plan(sweeper, "--metric", "loss")).stderr).toContain("Write loss:max or loss:min.");
    expect((await plan(sweeper, "--metric", "loss:min")).stderr).toContain("for the lowest loss");
    expect((await plan(sweeper, "~hydra.sweeper.sampler.seed")).stderr).toContain("for the highest result");
  });

  test.for([
    ["direction: [minimize, maximize]", "A search has only one objective"],
    ["custom_search_space: space.configure", "Write it under params"],
    ["n_trails: 3", "Did you mean n_trials?"],
    ["sampler: {_target_: os.system}", "name a class of optuna.samplers"],
  ])("with %s is refused", async ([setting, message]) => {
    const refused = { exitCode: 2, stderr: expect.stringContaining(message) };
    expect(await plan(`{${params}, ${setting}}`)).toMatchObject(refused);
  });
});
