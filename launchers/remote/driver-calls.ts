// A search on a box or on Slurm is driven from there, by this version's own program, so that the laptop may be closed.
import type { Cluster } from "../../schemas/cluster.ts";
import { type Site, searchFiles } from "../../schemas/search.ts";
import { shellPath, shellQuote } from "../../src/base/shell.ts";
import { variablesOf } from "../../src/plan/late-values.ts";
import type { DriverCall, Launch } from "../../src/runs/launcher.ts";
import { FOLLOWING_PATIENCE_SECONDS } from "./launcher.ts";
import { exportedEnv, type LoginNode } from "./login-node.ts";
import { requireNode } from "./node.ts";
import { packFiles } from "./pack.ts";
import { plainName } from "./paths.ts";
import { RemoteProgram } from "./program.ts";
import { withKeptPython } from "./python/environments.ts";
import { asPrivateAsRuns } from "./run-files.ts";
import { pythonOn, submittedSettings } from "./settings.ts";
import { quietly } from "./setup-lines.ts";
import { codePath } from "./stored.ts";
import { exportedSecrets } from "./submit.ts";
import { survey } from "./survey.ts";
import { receive, uploadCode } from "./upload.ts";

export function driverCaller(login: LoginNode): (call: DriverCall) => Promise<string> {
  const program = new RemoteProgram(login, ["search.mjs"]);
  return async ({ id, task, words: [command, argument], supplies }) => {
    // A second call is from a command that follows the search.
    if (program.node !== undefined) login.connection.patienceSeconds = FOLLOWING_PATIENCE_SECONDS;
    const words = [command, plainName(id), shellQuote(argument)] as const;
    if (!supplies) return (await program.call({ task, words })).printed;
    program.node = await requireNode(login, (await survey(login, { ignoresSetupFailure: true })).node);
    await supply(login, `searches/${plainName(id)}`, supplies, program.node);
    return (await program.call({ task, words, before: exportedFromHere(supplies.launch), needsProfile: true })).printed;
  };
}

async function supply(
  login: LoginNode,
  folder: string,
  { files, launch }: NonNullable<DriverCall["supplies"]>,
  node: string,
): Promise<void> {
  const { code_hash, file } = launch.run.code();
  await uploadCode(login, new Map([[code_hash, file]]));
  const site = Buffer.from(JSON.stringify(siteOf(withKeptPython(launch, login.cluster), launch, node)));
  const all = [...files, [searchFiles.site, site] as const];
  const archive = await packFiles(asPrivateAsRuns([launch], ".", all));
  const [code, link] = [`"$recipe_dir/${codePath(code_hash)}"`, `"$draft/${searchFiles.code}"`];
  const fill = `mkdir "$draft" && gzip -d | tar -xmf - -C "$draft" && cp -p ${code} ${link}`;
  await receive(login, folder, fill, () => [archive]);
}

function siteOf(cluster: Cluster, { plan }: Launch, node: string): Site {
  const own = submittedSettings(plan.launcher, cluster);
  const setup = quietly([...cluster.setup, ...(own.setup ?? [])]);
  // The setup lines run for Python alone, since each submission runs them again.
  const script = [
    'recipe_words=("$@")',
    setup,
    ...exportedEnv(cluster),
    `exec ${shellPath(pythonOn(cluster, own))} "\${recipe_words[@]}"`,
  ];
  const { ssh, ...fromWithin } = cluster as Cluster & { ssh?: unknown };
  return { cluster: { ...fromWithin, node }, python: ["bash", "-c", script.join("\n"), "bash"] };
}

/** Exports the variables that a submission reads from the user's shell, since the driver submits from now on. */
function exportedFromHere(launch: Launch): string[] {
  const { env, requires, ...submitted } = launch.plan.launcher;
  const names = variablesOf([{ launcher: submitted } as Launch["plan"]]).filter((name) => name in process.env);
  return [...exportedSecrets([launch]), ...names.map((name) => `export ${shellQuote(`${name}=${process.env[name]}`)}`)];
}
