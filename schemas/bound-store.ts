import * as z from "zod";

const fieldType: z.ZodType = z.lazy(() =>
  z.union([
    z.enum(["any", "int", "float", "bool", "str", "path"]),
    z.strictObject({ optional: fieldType }),
    z.strictObject({ union: z.array(fieldType) }),
    z.strictObject({ enum: z.string(), members: z.record(z.string(), z.unknown()) }),
    z.strictObject({ list: fieldType }),
    z.strictObject({ dict: fieldType }),
    z.strictObject({ class: z.string() }),
  ]),
);

const value = z.custom<unknown>((given) => given !== undefined);

/** The file that `recipe bind --hydra` writes beside a program. Its paths start at its own folder. */
export const boundStoreSchema = z.lazy(() =>
  z.object({
    format: z.literal(1),
    module: z.string().optional().describe("The program's name, if it is run with `python -m`."),
    sources: z.record(z.string(), z.string()).describe("A digest of each of the project's files that was imported."),
    config_path: z.string().nullable().describe("The folder of the program's YAML files."),
    config_name: z.string().nullable(),
    classes: z.record(
      z.string(),
      z.object({
        bases: z.array(z.string()).optional(),
        frozen: z.boolean().optional(),
        fields: z.record(z.string(), z.object({ type: fieldType, default: value })),
      }),
    ),
    configs: z.record(z.string(), z.object({ package: z.string().optional(), value })),
  }),
);

export type BoundStore = z.infer<typeof boundStoreSchema>;
