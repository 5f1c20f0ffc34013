import { launcherSchema } from "../../../schemas/launcher.ts";
import { trainingSchema } from "../../../schemas/training.ts";
import { page } from "./markdown.ts";
import { jsonSchemaOf, keysIn, keyTable } from "./schema-table.ts";

export const sections = Object.entries({ launcher: launcherSchema, ...trainingSchema.shape }).map(([name, schema]) => [
  name,
  keysIn(jsonSchemaOf(schema), `${name}.`),
]);

export const keysPage = () =>
  page("Config keys", "schemas/", [
    "Every recipe has the `launcher` section, which says what a run needs from the machines. The other sections belong to the " +
      "built-in trainer, that is, to recipes made with `trainingRecipe`. Their defaults are those of `smallLlama()` and `trainData()`.",
    "Set a key in a recipe, or with an override such as `optim.lr=1e-3`. A key's impact says what a change to it affects: nothing " +
      "(`cosmetic`), speed and cost (`resources`), results (`numerics`), or whether checkpoints still load (`checkpoint`). " +
      "[`recipe diff`](../guides/diff.md) reports it. The keys of `recipe.yaml` are in [settings.md](settings.md).",
    ...sections.flatMap(([name, keys]) => [`## ${name}`, keyTable(keys, { withImpact: true })]),
  ]);
