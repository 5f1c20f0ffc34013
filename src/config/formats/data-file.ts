import { UsageError } from "../../base/errors.ts";
import type { Mapping } from "../tree.ts";
import { readConfigText } from "../yaml/read.ts";

/** The formats that hold one config by themselves, with no defaults list and no groups. */
export const DATA_EXTENSION = /\.(json|toml)$/i;

/** Reads a JSON or TOML config. `name` is how origins and messages call the file. */
export async function readDataFile(file: string, name: string): Promise<Mapping> {
  const text = readConfigText(file, name);
  if (/\.toml$/i.test(name)) return (await import("./toml.ts")).parseToml(text, name);
  const root = (await import("./json.ts")).parseJsonConfig(text, name);
  if (root.kind === "mapping") return root;
  throw new UsageError(`${root.from}: a config file must hold keys and their values, between { and }.`);
}
