import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { isRecipeError } from "../../src/base/errors.ts";
import { compile } from "../../src/compile/compile.ts";
import { floatText, isInteger, isNumeric, mapLeaves } from "../../src/config/values.ts";
import { loadRecipe } from "../../src/index.ts";
import { exactConfig } from "../../src/plan/plan-file.ts";
import { devPython, folder, recipe, root } from "../support/cli.ts";
import { refusal } from "../support/plans.ts";
import { overrideLines, structuredPrograms } from "./structured.ts";

const tagged = (value) =>
  mapLeaves(value, (leaf) =>
    isInteger(leaf) ? { int: `${leaf}` } : isNumeric(leaf) ? { float: floatText(Number(leaf)) } : leaf,
  );

function ourAnswer(program, overrides) {
  try {
    return tagged(exactConfig(compile(program, overrides)));
  } catch (error) {
    if (isRecipeError(error)) return "refused";
    throw error;
  }
}

const QUESTIONS = {
  "flat.py": `
    lr=3 name=7 steps='12'
    name=1e3 +new=1
    name=true lr='1e-3'
    steps=1.0
    steps=many
    name=null
    name=[a]
    stepz=1
    lr=%{steps} name=%{lr}
    steps=%{name}`,
  "nested.py": `
    model.precision=HALF compile=yes seed=3 clip=2 steps=5
    model.precision=16 compile=0 owner=1 data=a/b
    model.precision=Precision.HALF
    model.precision=half
    compile=maybe
    clip=0.5
    data=3
    model.head=null
    model.head=3
    model.head={dropout:1}
    model.head={depth:1}
    model.adapter=null
    model.adapter={depth:4}
    model.layers=[{width:1},{dropout:1}] model.layers.0.dropout=2
    model.layers.1.width=wide
    model.layers=[{depth:1}]
    model.layers=[3]
    +model.experts={a:{width:3}}
    betas=[1,2] +labels={1:2}
    betas=[a]
    tokens.pad=1
    extra={a:[1,2.0]} cache=3`,
  "groups.py": `
    +optim=sgd optim.lr=1
    +optim=slow
    +optim=adam +preset=eager
    +optim=sgd optim.eps=1
    +optim=glob
    optim=sgd`,
  "inherited.py": `
    +optim=sgd
    +optim=adam optim.lr=2 optim.eps=0
    +optim=stranger
    +optim@spare=sgd`,
  "listed.py": `
    optim=adam optim.lr=1
    ~optim
    optim=lion
    +defaults=1 steps=x`,
  "same_group.py": `
    optim=adam verbose=off
    optim=schema_adam
    optim=misspelt
    optim.decay=none`,
  "other_group.py": `
    optim=adam optim.eps=1
    optim.eps=1`,
  "wrapped.py": `
    decay=1
    lr=fast`,
  "zen.py": `
    model=large model.scale=2 optim.lr=1
    +experiment=long
    model.width=wide
    optim.momentum=1`,
};

const dir = structuredPrograms();

test.each(Object.entries(QUESTIONS))("%s, once bound, composes as it does in Hydra", async (program, text) => {
  const questions = overrideLines(text);
  const [bound, peer] = await Promise.all([
    recipe(dir, ["bind", "--hydra", program]),
    execa(devPython, ["-B", join(root, "tests/codegen/store_peer.py"), program, JSON.stringify(questions)], {
      cwd: dir,
    }),
  ]);
  expect(bound.exitCode, bound.stderr).toBe(0);
  const theirs = peer.stdout.split("\n").map((line) => JSON.parse(line));
  expect(theirs[0]).not.toBe("refused");
  expect(theirs).toContain("refused");
  const ours = await loadRecipe(program, { cwd: dir });
  for (const [index, overrides] of questions.entries()) {
    expect.soft(ourAnswer(ours, overrides), overrides.join(" ")).toEqual(theirs[index]);
  }
});

test.each([
  ["nested.py", "model.precision=HALF model.head={width:4} data=a/b +model.experts={a:{width:3}}"],
  ["inherited.py", "+optim=adam optim.lr=2"],
  ["same_group.py", "optim=adam"],
  ["wrapped.py", "decay=1"],
  ["zen.py", "model=large optim.lr=1"],
])("%s gets the same values, classes and order in a run as under Hydra", async (program, line) => {
  const [cwd, overrides] = [structuredPrograms(), line.split(" ")];
  const options = { all: true, env: { PYTHONWARNINGS: "ignore" } };
  const [ours, theirs] = await Promise.all([
    recipe(cwd, ["run", program, ...overrides, "--run-dir", "run"], options),
    execa(devPython, ["-B", program, ...overrides], { cwd: structuredPrograms(), ...options }),
  ]);
  expect(ours.exitCode, ours.all).toBe(0);
  expect(theirs.stdout).not.toBe("");
  expect(readFileSync(join(cwd, "run/attempts/0/logs/rank-0.log"), "utf8").trim()).toBe(theirs.all);
});

test("a refusal names the field, and the line of YAML that is at fault", async () => {
  const program = await loadRecipe("same_group.py", { cwd: dir });
  expect(refusal(() => compile(program, ["optim.lr=fast"]))).toContain(
    'optim.lr=fast\n    Sgd.lr takes a float, not "fast".',
  );
  expect(refusal(() => compile(program, ["optim=misspelt"]))).toContain(
    "same/optim/misspelt.yaml:4: Sgd has no field momentum.",
  );
});

test("check tells an edit that changes a config from one that does not, and bind fixes the file", async () => {
  const cwd = structuredPrograms();
  const noPython = { env: { RECIPE_PYTHON: "/nonexistent/python" } };
  const edit = (file, old, text) =>
    writeFileSync(join(cwd, file), readFileSync(join(cwd, file), "utf8").replace(old, text));
  expect((await recipe(cwd, ["plan", "inherited.py"])).stderr).toContain("Run `recipe bind --hydra inherited.py`");
  await recipe(cwd, ["bind", "--hydra", "inherited.py"]);

  edit("inherited.py", "    show(cfg)", "    # Shown twice.\r\n    show(cfg)\n    show(cfg)");
  expect(await recipe(cwd, ["check"], noPython)).toMatchObject({ exitCode: 0 });
  appendFileSync(join(cwd, "optimizers.py"), "\nUNUSED = 1\n");
  expect(await recipe(cwd, ["check"])).toMatchObject({ exitCode: 0 });

  edit("optimizers.py", "lr: float = 0.1", "lr: float = 0.2");
  expect((await recipe(cwd, ["plan", "inherited.py"], noPython)).stderr).toContain("since optimizers.py changed");
  expect(await recipe(cwd, ["check"])).toMatchObject({
    exitCode: 2,
    stdout: expect.stringContaining("Sgd: changed lr"),
  });
  expect(await recipe(cwd, ["bind", "--check"])).toMatchObject({ exitCode: 1 });
  await recipe(cwd, ["bind"]);
  expect(compile(await loadRecipe("inherited.py", { cwd }), ["+optim=sgd"]).config.optim.lr).toBe(0.2);
});

test("a program that is not Hydra's is never started, and one that fails to import leaves no file", async () => {
  const cwd = folder({
    "plain.py": "open('trained', 'w')",
    "broken.py": "import absent\n@hydra.main()\ndef main(cfg): ...",
  });
  expect(await recipe(cwd, ["bind", "--hydra", "plain.py"])).toMatchObject({ exitCode: 2 });
  expect((await recipe(cwd, ["bind", "--hydra", "broken.py"])).stderr).toContain("No module named 'absent'");
  expect(["trained", "broken.hydra.yaml"].filter((file) => existsSync(join(cwd, file)))).toEqual([]);
});
