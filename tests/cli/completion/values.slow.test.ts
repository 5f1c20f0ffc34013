import { beforeAll, expect, test } from "vitest";
import { bowlProject, searching } from "../../search/bowl.ts";
import { recipe, writeFiles } from "../../support/cli.ts";

const dir = bowlProject();
writeFiles(dir, {
  "recipes/flow.ts": `
import { command, definePipeline, defineRecipe } from "recipe-run";
const prepare = defineRecipe({ task: command(["true"]), config: { shards: 1 }, groups: { size: { big: { width: 2 } } } });
const train = defineRecipe({ task: command(["true"]), config: { rate: 1 } });
export default definePipeline({ stages: { prepare, train } });`,
});

const launched = async (args) => JSON.parse((await recipe(dir, [...args, "--json"])).stdout);
let search = { id: "" };
let pipeline = { id: "", stages: {} };
beforeAll(async () => {
  search = await launched(searching(1));
  pipeline = await launched(["run", "flow"]);
});

async function complete(line) {
  const { stdout } = await recipe(dir, ["completion", "bash", `--line=recipe ${line}`]);
  return stdout.split("\n").filter(Boolean);
}

test.each([
  ["hel", ["help"]],
  ["help reh", ["rehearse"]],
  ["run flow --fresh ", ["prepare", "train"]],
  ["run flow --reuse t", ["train="]],
  ["run flow --reuse train=l", ["train=latest"]],
  ["run flow train.r", ["train.rate="]],
  ["run flow prepare.size=", ["prepare.size=big"]],
  ["run flow prepare.size=big prepare.w", ["prepare.width="]],
  ["explain flow train.r", ["train.rate"]],
  ["resume latest train.r", ["train.rate="]],
  ["runs --state failed,ca", ["failed,cancelled"]],
  ["runs --on lo", ["local"]],
  ["runs --sort val", ["val_loss"]],
  ["run bowl -m --metric val", ["val_loss"]],
  ["runs --over ", ["x"]],
  ["doctor -o launcher.part", ["launcher.partition="]],
  ["export latest launcher.mode=h", ["launcher.mode=head"]],
])("%s completes to %j", async (line, candidates) => {
  expect(await complete(line)).toEqual(candidates);
});

test("the ids of searches, pipelines and their stages' runs are completed, and --sweep takes only the first", async () => {
  const stages = Object.values(pipeline.stages).map(({ id }) => id);
  expect(await complete("status 2")).toEqual([search.id, pipeline.id, ...stages].sort());
  expect(await complete("runs --sweep 2")).toEqual([search.id]);
});

test("one stage's run takes that stage's keys, without its name", async () => {
  expect(await complete(`rerun ${pipeline.stages.train.id} r`)).toEqual(["rate="]);
});
