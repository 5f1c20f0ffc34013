import { createReadStream, statSync } from "node:fs";
import { createGzip } from "node:zlib";
import type { Cluster } from "../../schemas/cluster.ts";
import { hashFile } from "../../src/base/digest.ts";
import { EnvironmentError, messageOf } from "../../src/base/errors.ts";
import { shellPath } from "../../src/base/shell.ts";
import { formatBytes } from "../../src/base/units.ts";
import { SUPERVISOR_NODE_OPTIONS } from "../process/node-options.ts";
import type { LoginNode } from "./login-node.ts";
import { releasedNode } from "./node-release.ts";
import type { Part } from "./ssh/parts.ts";
import { receive } from "./upload.ts";

/** What a cluster says about Node. */
export interface NodeFacts {
  /** A Node 20+ that runs there. */
  found?: { path: string; version: string };
  /** The platform, as Node's releases name it, such as `linux-x64`. */
  platform: string;
  /** The hashes of the programs that were sent earlier and did not run. */
  unusable: string[];
}

/** The Node that will supervise a job, or why there is none. */
export type JobNode = { path: string } | { path?: undefined; obstacle: string };

const ARCHITECTURES: Record<string, string> = { x86_64: "x64", aarch64: "arm64" };

const TRY_NODE = `try_node() {
  local answer
  answer=$(NODE_OPTIONS='' "$1" -p 'process.version + " " + process.execPath' 2>/dev/null </dev/null) &&
    [[ $answer =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= 20)) && send_text node "$answer"
}`;

/** Hashing Node takes longer than all the rest of a submission, so it is done once a day, and whenever the file has changed. */
const IS_INTACT = `is_intact() {
  local note=\${1%/*}/.checked-\${1##*/} now checked
  printf -v now '%(%F)T %s' -1 "$(stat -Lc '%s %i %z' "$1")"
  { read -r checked <"$note"; } 2>/dev/null
  [[ $checked != "$now" ]] || return 0
  [[ $(sha256sum <"$1") == "\${1##*/} "* ]] || return
  { echo "$now" >"$note"; } 2>/dev/null || true
}`;

/** Lines of bash that look for a Node: the cluster's setting, then PATH, then one that was sent and is still intact. */
export function nodeQuestions({ node }: Cluster): string[] {
  if (node === false) return [];
  if (node !== undefined) return [TRY_NODE, `try_node ${shellPath(node)}`];
  return [
    TRY_NODE,
    IS_INTACT,
    `send_text platform "$(uname -sm)"`,
    `try_node node || for file in "$recipe_dir"/node/*; do`,
    `  [[ $file != *.unusable ]] || { send_text unusable "$(basename "$file" .unusable)"; continue; }`,
    `  [[ -f $file ]] && is_intact "$file" || continue`,
    // It was tested fully when it was sent, and asking only for its version does not start V8.
    `  version=$(NODE_OPTIONS='' "$file" --version 2>/dev/null) && send_text node "$version $file" && break`,
    "done",
  ];
}

export function readNodeFacts(parts: readonly Part[]): NodeFacts {
  const said = (kind: string): string[] => parts.filter(({ label }) => label[0] === kind).map(({ data }) => `${data}`);
  const [, version, path] = /^(\S+) (.*)$/s.exec(said("node")[0] ?? "") ?? [];
  const [system = "", machine = ""] = said("platform")[0]?.split(" ") ?? [];
  return {
    found: version && path ? { version, path } : undefined,
    platform: `${system.toLowerCase()}-${ARCHITECTURES[machine] ?? machine}`,
    unusable: said("unusable"),
  };
}

/** Sends a Node to a cluster that has none: this machine's own if it runs there, or else Node's release for that platform. */
export async function provideNode(login: LoginNode, { found, platform, unusable }: NodeFacts): Promise<JobNode> {
  if (found) return found;
  if (login.cluster.node === false) return { obstacle: "its `node` setting is false" };
  const send = async (file: string): Promise<JobNode | undefined> => {
    const hash = hashFile(file);
    return unusable.includes(hash) ? undefined : sendNode(login, file, hash);
  };
  const own = platform === `${process.platform}-${process.arch}` ? await send(process.execPath) : undefined;
  if (own) return own;
  const release = await releasedNode(platform, login.dialog).catch((error) => new Error(messageOf(error)));
  if (release instanceof Error) return { obstacle: `this machine's Node does not run there, and ${release.message}` };
  return (await send(release)) ?? { obstacle: `Node's release for ${platform} does not run there` };
}

/** Finds or sends a Node, and throws if neither works. It is for clusters whose jobs cannot run without one. */
export async function requireNode(login: LoginNode, facts: NodeFacts): Promise<string> {
  const { name, cluster } = login;
  const node =
    facts.found ?? (cluster.node ? { obstacle: `${cluster.node} does not run` } : await provideNode(login, facts));
  if ("path" in node && node.path !== undefined) return node.path;
  throw new EnvironmentError(
    `Runs on ${name} need Node 20 or later there, and ${node.obstacle}. Install one, and name it in the cluster's \`node\` setting.`,
  );
}

/** Shell words that run a bundle of the package in $RECIPE_PACKAGE_DIR. */
export function jobProgram(node: string, bundle = "job.mjs"): string {
  return `NODE_OPTIONS='' ${shellPath(node)} ${SUPERVISOR_NODE_OPTIONS.join(" ")} "$RECIPE_PACKAGE_DIR/dist/${bundle}"`;
}

/** Undefined if it does not run there. A note of that is left, so that it is not sent again. */
async function sendNode(login: LoginNode, file: string, hash: string): Promise<JobNode | undefined> {
  const path = `node/${hash}`;
  login.dialog.progress(`Sending Node to ${login.name}`);
  const input = () => createReadStream(file).compose(createGzip({ level: 1 }));
  await receive(login, path, 'gzip -d >"$draft" && chmod +x "$draft"', input);
  const parts = await login.ask("try Node", [
    TRY_NODE,
    `file=$recipe_dir/${path}`,
    'try_node "$file" || { rm -f "$file"; : >"$file.unusable"; }',
  ]);
  login.dialog.progress(undefined);
  const { found } = readNodeFacts(parts);
  const size = formatBytes(statSync(file).size);
  if (found) login.dialog.notice(`Sent Node to ${login.name} (${size}), this once, to supervise jobs there.`);
  return found;
}
