import { isAbsolute } from "node:path/posix";
import { EnvironmentError } from "../../src/base/errors.ts";
import { shellPath } from "../../src/base/shell.ts";
import type { Observed } from "../../src/runs/launcher.ts";
import type { LoginNode } from "./login-node.ts";
import { throughLinks } from "./needs.ts";
import { survey } from "./survey.ts";

/** Reading a cluster's data whole could take hours, so its files are known by their names, sizes and times. */
const STAMP = `stamp() { find -L "$1" -type f -printf '%P %s %T@\\n' 2>/dev/null | LC_ALL=C sort | sha256sum; }`;

/** What a job on this cluster would find, in one remote command. */
export async function observe(
  login: LoginNode,
  variables: readonly string[],
  paths: readonly string[],
): Promise<Observed> {
  const { cluster } = login;
  const own = paths.flatMap((path) => {
    const there = isAbsolute(path) || path.startsWith("~/") ? path : throughLinks(cluster, path);
    return there === undefined ? [] : [{ path, there }];
  });
  const lines = own.map(({ there }, index) => `send_text "stamp ${index}" "$(stamp ${shellPath(there)})"`);
  const found = await survey(login, { variables, scripts: [[STAMP, ...lines]] });
  if (found.setupFailure) throw new EnvironmentError(`A setup line of ${login.name} failed: ${found.setupFailure}`);
  const stamps = found.parts.filter(({ label }) => label[0] === "stamp");
  const { dir, env, links, container, image, claim } = cluster as Record<string, unknown>;
  return {
    env: found.variables,
    clusterVars: cluster.vars,
    settings: { dir, env, links, container, image, claim },
    stamps: new Map(stamps.map(({ label, data }) => [own[Number(label[1])]?.path as string, `${data}`])),
    isContained: container !== undefined,
  };
}
