import { expect, test } from "vitest";
import { csv } from "../../src/cli/views/csv.ts";
import { groupedView } from "../../src/cli/views/grouped-view.ts";
import { runsCsv } from "../../src/cli/views/runs-csv.ts";
import { parseJson } from "../../src/config/json.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";

function sweep(points, id = "s") {
  return points.map(([varied, metrics, more], index) => {
    const record = { id: `${id}-${index}`, recipe: "r", created: 0, launcher: { place: "local" } };
    const run = new RunFolder("unused", { ...record, sweep: { id, index, varied: varied.split(" ") } });
    return { run, status: { id: record.id, state: "succeeded", step: 9, metrics, ...more } };
  });
}

const mixed = sweep([
  ["lr=1 trainer.seed=1", { loss: 1, acc: 0.5 }],
  ["lr=1 trainer.seed=2", { loss: 3 }, { state: "stopped", reason: "stop_on_step" }],
  ["lr=1 trainer.seed=3", { loss: 5 }],
  ["lr=2 trainer.seed=1", { loss: Number.NaN }],
  ["lr=2 trainer.seed=2", { loss: 0 }],
  ["lr=3 trainer.seed=1", { loss: -0.25, acc: 0.75 }],
  ["lr=3 trainer.seed=2", { loss: 99 }, { state: "running" }],
  ["lr=4 trainer.seed=1", { loss: -9 }, { state: "failed" }],
]);
const groups = (listed, over, options) => parseJson(groupedView(listed, over, { ...options, format: "json" }));

test("a row counts the runs that ended as planned, and shows what it leaves out", () => {
  expect(groupedView(mixed, ["seed"]).split("\n")).toEqual([
    "lr  runs  loss      acc",
    "1   3     3 ± 2     0.50000 (1 of 3)",
    "2   2     NaN       -",
    "3   1     -0.25000  0.75000           left out: 1 running",
    "4   0     -         -                 left out: 1 failed",
    "Each metric is the mean ± the standard deviation over trainer.seed.",
  ]);
  expect(groups(mixed, ["seed"])[2]).toMatchObject({
    values: { lr: 3 },
    runs: ["s-5"],
    left_out: [{ id: "s-6", state: "running" }],
    metrics: { loss: { n: 1, mean: -0.25, std: null } },
  });
});

test("groups are sorted by their mean, with those that have none last", () => {
  const order = (listed, options) => groups(listed, ["seed"], options).map(({ values }) => values.lr);
  expect(order(mixed, { sort: "loss" })).toEqual([3, 1, 2, 4]);
  expect(order(mixed, { sort: "loss", reverse: true, limit: 3 })).toEqual([1, 3, 2]);
  const monitor = { name: "acc", mode: "max" };
  const monitored = mixed.map(({ run, status }) => ({ run, status: { ...status, monitor } }));
  expect(order(monitored, { sort: "acc" })).toEqual([3, 1, 2, 4]);
  expect(() => order(mixed, { sort: "ac" })).toThrow("Did you mean acc?");
});

test("equal values have no spread, and a copied run counts once", () => {
  const listed = sweep([1, 2, 3].map((seed) => [`+a=${seed} seed=${seed}`, { loss: 0.1 }]));
  const [only, ...rest] = groups([...listed, listed[0]], ["a", "seed"]);
  expect([only.metrics.loss, rest]).toEqual([{ n: 3, mean: 0.1, std: 0 }, []]);
});

test("a key must name one swept key of one sweep", () => {
  const listed = sweep([["data.seed=1 model.seed=1", {}]]);
  expect(() => groups(listed, ["seed"])).toThrow("could be data.seed or model.seed");
  expect(() => groups(listed, ["eed"])).toThrow("--over names eed, which is not swept");
  expect(groups(sweep([["data.seed=1 seed=2", {}]]), ["seed"])[0].values).toEqual({ "data.seed": 1 });
  expect(() => groups([...listed, ...sweep([["seed=1", {}]], "t")], ["seed"])).toThrow("groups one sweep");
});

test("the grouped CSV has every metric", () => {
  expect(groupedView(mixed, ["seed"], { format: "csv" }).split("\n")).toEqual([
    "lr,runs,left_out,step_mean,step_std,step_n,loss_mean,loss_std,loss_n,acc_mean,acc_std,acc_n",
    "1,3,0,9,0,3,3,2,3,0.5,,1",
    "2,2,0,9,0,2,nan,nan,2,,,0",
    "3,1,1,9,,1,-0.25,,1,0.75,,1",
    "4,0,1,,,0,,,0,,,0",
  ]);
});

test("the listing's CSV keeps every digit, and gives each column its own name", () => {
  const listed = sweep([
    ["lr=-1e-3 state='=1+1'", { lr: 0.1 + 0.2, "@x": -2 }],
    ["lr=null state=[1,2]", {}],
  ]);
  expect(runsCsv(listed).split("\n")).toEqual([
    "run,recipe,state,step,created,place,sweep,lr,config.state,metrics.lr,'@x",
    "s-0,r,succeeded,9,1970-01-01T00:00:00.000Z,local,s,-0.001,'=1+1,0.30000000000000004,-2",
    's-1,r,succeeded,9,1970-01-01T00:00:00.000Z,local,s,null,"[1,2]",,',
  ]);
});

test.each([
  ["=A1", "'=A1"],
  ["+A1", "'+A1"],
  ["-5", "'-5"],
  ["@A1", "'@A1"],
  ["\t=A1", '"\'\t=A1"'],
  ["\r=A1", '"\'\r=A1"'],
  ["a;=A1", '"a;=A1"'],
  ['a "b"\n', '"a ""b""\n"'],
  [-5, "-5"],
])("the cell %j is written as %j", (value, written) => {
  expect(csv([[value]])).toBe(written);
});
