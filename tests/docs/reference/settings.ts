import { notifyRuleSchema, trackerKinds } from "../../../schemas/audience.ts";
import { clusterKinds } from "../../../schemas/cluster.ts";
import { schedulingShape } from "../../../schemas/launcher.ts";
import { settingsSchema } from "../../../schemas/settings.ts";
import { code, fence, page } from "./markdown.ts";
import { jsonSchemaOf, keysIn, keyTable } from "./schema-table.ts";

export const EXAMPLE = `code:
  exclude: ["*.ipynb"]
clusters:
  lab: { ssh: { host: login.example.org }, dir: /scratch/me/recipe, partition: gpu }
notify:
  - { on: [failed], webhook_env: SLACK_URL }
trackers:
  - { kind: tensorboard }`;

const CLUSTER_TITLES = { slurm: "A Slurm cluster", ssh: "An SSH box", kubernetes: "A Kubernetes cluster" };

const keysOf = (schema) => keysIn(jsonSchemaOf(schema));

function clusterSection([kind, schema]) {
  const shared = Object.keys(schema.shape).filter((key) => key in schedulingShape);
  return [
    `### ${CLUSTER_TITLES[kind] ?? kind}`,
    keyTable(keysOf(schema).filter(({ path }) => !shared.includes(path.split(".")[0]))),
    `It also takes these [launcher keys](keys.md#launcher), which apply to every run there unless its recipe sets them: ${shared.map(code).join(", ")}.`,
  ];
}

export const settingsPage = () =>
  page("Settings: recipe.yaml", "schemas/", [
    "`recipe.yaml` in the project's folder describes the project and the places where it runs. Every key at its top level is optional.",
    fence("yaml", EXAMPLE),
    "Put your personal settings, such as your own account on a cluster, in `~/.config/recipe/recipe.yaml`. That file is merged over the " +
      "project's: maps are merged key by key, and any other value, including a list, replaces the project's. " +
      "Editors can check both files against [the JSON Schema](../schemas/settings.json).",
    "## The top level",
    keyTable(keysOf(settingsSchema).filter(({ path }) => !path.includes("[]"))),
    "## Clusters",
    "Each entry under `clusters` has a name of your choice, and its `kind` decides which keys it takes. " +
      "The guides for [Slurm](../guides/slurm.md), [an SSH box](../guides/box.md) and [Kubernetes](../guides/kubernetes.md) show how to set one up.",
    ...Object.entries(clusterKinds).flatMap(clusterSection),
    "## Notifications",
    "Each entry under `notify` is one rule. [notifications.md](../guides/notifications.md) explains the events and the messages.",
    keyTable(keysOf(notifyRuleSchema)),
    "## Trackers",
    "Each entry under `trackers` is one of these. [trackers.md](../guides/trackers.md) explains what is sent.",
    ...Object.entries(trackerKinds).flatMap(([kind, schema]) => [`### ${kind}`, keyTable(keysOf(schema))]),
  ]);
