import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { folder, recipe, root, writeFiles } from "../support/cli.ts";
import { buildTypes, problemsIn, tsc } from "./support.ts";

beforeAll(buildTypes);

const plain = (rest) => `import { command, defineRecipe } from "recipe-run";
export default defineRecipe({
  task: command(["true"]),
  ${rest}
});
`;

describe("init", () => {
  test("a new project runs at once, passes check, and has types with no node_modules", async () => {
    const dir = join(folder(), "my project");
    const made = await recipe(join(dir, ".."), ["init", "my project"]);
    expect(made.stdout).toContain("Next: cd 'my project' && recipe run hello");
    expect(await recipe(dir, ["run", "hello"])).toMatchObject({ exitCode: 0 });

    writeFiles(dir, {
      "recipes/mixed.ts": `import { join } from "node:path";
import { target } from "recipe-run";
import * as z from "zod";
export const net = target(join(import.meta.url, process.cwd()), z.strictObject({ width: z.int() }))({ width: 1 });`,
    });
    expect(await recipe(dir, ["check"])).toMatchObject({
      exitCode: 0,
      stdout: "Checked 2 recipes and 1 group option: no problems.",
    });
    writeFiles(dir, { "recipes/typo.ts": 'import base from "./llama.ts";\nbase.with({ optim: { lrr: 1 } });' });
    expect((await tsc(dir)).stdout.match(/^\S+: error/gm)).toEqual(["recipes/typo.ts(2,22): error"]);
  });

  test("a Hydra application's recipe is found from its script alone, and runs", async () => {
    const dir = folder();
    for (const part of ["app.py", "conf"]) {
      cpSync(join(root, "examples/hydra-app", part), join(dir, part), { recursive: true });
    }
    expect((await recipe(dir, ["init", "--script", "app.py"])).stdout).toContain("Next: recipe run app");
    // As in a fresh clone, which lacks this machine's paths.
    rmSync(join(dir, ".recipe"), { recursive: true });
    const run = await recipe(dir, ["run", "app", "optimizer=momentum"]);
    expect(run.exitCode, run.stderr).toBe(0);
  });
});

describe("check", () => {
  test("every problem of every recipe and option is reported once, with its file and line", async () => {
    const dir = folder({
      "recipe.yaml": "runs_dri: elsewhere",
      "tsconfig.json": '{ "compilerOptions": { "paths": { "@lib/*": ["./lib/*"] } } }',
      "lib/rate.ts": "export const rate = 0.1;\nexport const wrong: string = 1;",
      "recipes/fine.ts": `import { rate } from "@lib/rate.ts";\n${plain("config: { rate },")}`,
      "recipes/syntax.ts": plain("config: { a: },"),
      "recipes/throws.ts": `throw new Error("boom");\n${plain("")}`,
      "recipes/deep/unused.ts": "export const count: number = 'x';",
      "recipes/shared.ts": plain('config: { a: "${nowhere}" },\n  groups: { g: { one: {}, two: {} } },'),
      "recipes/child.ts": 'import base from "./shared.ts";\nexport default base.with({});',
      "recipes/options.ts": `import base from "recipe-run/recipes/tiny_llama.ts";
export default base.with({
  groups: {
    size: {
      good: { model: { num_layers: 2 } },
      odd: { data: { global_batch_size: 7 } },
      typo: { trainer: { max_itr: 7 } },
    },
  },
});`,
      "recipes/tree.ts":
        'import { hydraRecipe } from "recipe-run";\nexport default hydraRecipe({ config: "conf/c.yaml" });',
      "conf/c.yaml": "defaults:\n  - db@store: good\nx: 1",
      "conf/db/good.yaml": "port: 1",
      "conf/db/bad.yaml": "port: 1\nhost: ${nope}",
      "conf/extra/torn.yaml": "a: 1\nb: [",
    });
    const { exitCode, lines, problems } = await problemsIn(dir);
    expect(lines).toEqual(
      [
        /^recipe.yaml:1: .*Did you mean runs_dir/,
        /^conf\/db\/bad.yaml:2: store.host .*does not exist/,
        /^conf\/extra\/torn.yaml:2: /,
        /^lib\/rate.ts:2: Type 'number' is not assignable/,
        /^recipes\/deep\/unused.ts:1: Type 'string' is not assignable/,
        /^recipes\/options.ts:6: data.global_batch_size = 7: /,
        /^recipes\/options.ts:7: trainer.max_itr = 7: .*Did you mean max_iter/,
        /^recipes\/options.ts:7: Object literal may only specify known properties/,
        /^recipes\/shared.ts:4: a = .*does not exist/,
        /^recipes\/syntax.ts:4: Unexpected/,
        /^recipes\/syntax.ts:4: Expression expected/,
        /^recipes\/throws.ts:1: boom/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
    expect(problems.flatMap(({ plans }) => plans)).toEqual([
      ...["tree db@store=bad", "tree +extra=torn", "options size=odd", "options size=typo"],
      ...["child", "shared", "syntax", "throws"],
    ]);
    expect(exitCode).toBe(2);
  });

  test("a project without recipes does not pass, and ??? passes only with --allow-missing", async () => {
    const dir = folder({ "recipe.yaml": "", "open.yaml": "a: 1\nb: ???" });
    expect(await recipe(dir, ["check"])).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("no recipes") });
    const strict = await recipe(dir, ["check", "open.yaml"]);
    expect([strict.exitCode, strict.stdout]).toEqual([2, expect.stringMatching(/^open.yaml:2: b = .*must be given/)]);
    expect(await recipe(dir, ["check", "open.yaml", "--allow-missing"])).toMatchObject({ exitCode: 0 });
  });
});

describe("eject", () => {
  const hashOf = async (dir, ...args) => JSON.parse((await recipe(dir, ["plan", ...args, "--json"])).stdout).hash;

  test("the file imports its base, has the same hash, and is well typed", async () => {
    const dir = folder({ "recipe.yaml": "", "recipes/own.ts": plain("config: { lr: 0.1, steps: 5 },") });
    const overrides = ["trainer.max_iter=50", "experiment=full", "-o", "optim.lr=1e-4", "launcher.time=4h"];
    await recipe(dir, ["eject", "small_llama", ...overrides, "--to", "recipes/team/fast.ts"]);
    expect(readFileSync(join(dir, "recipes/team/fast.ts"), "utf8")).toBe(
      `import base from "recipe-run/recipes/small_llama.ts";

/** A variant of small_llama. */
export default base.with("experiment=full", {
  trainer: { max_iter: 50 },
  optim: { lr: 1e-4 },
  launcher: { time: "4h" },
});
`,
    );
    expect(await hashOf(dir, "fast")).toBe(await hashOf(dir, "small_llama", ...overrides));

    const { stdout } = await recipe(dir, ["eject", "own", "lr=1.0", "+seed=3", "steps=null", "--to", "more", "--json"]);
    expect(JSON.parse(stdout).text).toContain('base.with({ lr: float(1) }, "+seed=3", "steps=null");');
    expect((await problemsIn(dir)).lines).toEqual([]);
  });

  test("nothing is overwritten unasked, and nothing is left when the plan would differ", async () => {
    const dir = folder({
      "recipe.yaml": "",
      "recipes/own.ts": plain("config: { lr: 0.1 },"),
      "recipes/chancy.ts": plain("config: { lr: 0.1, seed: Math.random() },"),
      "recipes/mine.ts": "// mine",
    });
    const cases = [
      [["own", "--to", "mine"], "replace it with --force"],
      [["own", "--to", "own", "--force"], "is part of own"],
      [["own", "lrr=1", "--to", "new/a.ts"], "Did you mean lr?"],
      [["chancy", "--to", "new/a.ts"], "its plan has another hash"],
      [["chancy", "--to", "mine", "--force"], "its plan has another hash"],
    ];
    for (const [args, message] of cases) {
      const { exitCode, stderr } = await recipe(dir, ["eject", ...args]);
      expect([exitCode, stderr]).toEqual([2, expect.stringContaining(message)]);
    }
    expect(readdirSync(dir, { recursive: true })).toHaveLength(5);
    expect(readFileSync(join(dir, "recipes/mine.ts"), "utf8")).toBe("// mine");
    expect(await recipe(dir, ["eject", "own", "~lr", "--to", "mine", "--force"])).toMatchObject({ exitCode: 0 });
    expect(readFileSync(join(dir, "recipes/mine.ts"), "utf8")).toContain('base.with("~lr")');
  });
});
