import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { UsageError } from "../base/errors.ts";
import { ConfigFiles, NO_PRIMARY } from "../config/hydra/files.ts";
import { ConfigStore } from "../config/hydra/store.ts";
import { HydraTree } from "../config/hydra/tree.ts";
import { findProject } from "../project/project.ts";
import { originName, originOf } from "../recipe/origins/call-site.ts";
import type { Definition } from "../recipe/recipe.ts";

/** The Hydra tree that a recipe names, if it names one. */
export function openTree({ hydra, site, source, root }: Definition): HydraTree | undefined {
  if (!hydra) return undefined;
  const project = source?.project ?? findProject().dir;
  const starts = [project, root ?? project, source ? dirname(source.file) : "."];
  const nameOf = (path: string) => originName(path, root ?? project);
  const find = (option: string, path: string, kind: string, advice = ""): string => {
    const found = starts.map((start) => resolve(start, path)).find((candidate) => existsSync(candidate));
    if (found) return found;
    const lacks = `there is no ${kind} ${path} in the project, ${project}.`;
    throw new UsageError(`${originOf(site, ["0", option])}: ${lacks}${advice}`);
  };

  const { config, config_name, config_store } = hydra;
  const binding = ` Write it with: recipe bind --hydra ${hydra.script ?? hydra.module ?? "PROGRAM"}`;
  const bound = typeof config_store === "string" ? find("config_store", config_store, "file", binding) : undefined;
  const store = bound === undefined ? undefined : new ConfigStore(bound, nameOf(bound));
  const storedNames = typeof config_store === "object" ? config_store : [];
  const options = { project, storedNames, honoursSettings: hydra.hydra_settings === true };
  if (config_name !== undefined) {
    const folder = config === undefined ? undefined : find("config", config, "folder");
    return new HydraTree(new ConfigFiles(folder, nameOf, store), config_name ?? NO_PRIMARY, options);
  }
  const file = find("config", config as string, "file");
  return new HydraTree(new ConfigFiles(dirname(file), nameOf, store), basename(file), options);
}
