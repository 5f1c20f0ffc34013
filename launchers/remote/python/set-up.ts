import { EnvironmentError } from "../../../src/base/errors.ts";
import { shellQuote } from "../../../src/base/shell.ts";
import {
  type Dependencies,
  projectDependencies,
  trainerDependencies,
  unreadLists,
} from "../../../src/python/dependencies.ts";
import { type Installed, installedProbe } from "../../../src/python/installed.ts";
import { SetUpProgress } from "../../../src/python/progress.ts";
import type { SetUpRequest } from "../../../src/runs/launcher.ts";
import { checkedSetupLines, exportedEnv, type LoginNode } from "../login-node.ts";
import { packFiles } from "../pack.ts";
import { containerOf, settingWarnings } from "../settings.ts";
import { environmentFunctions } from "../shell-source.ts";
import { type Part, SEND_PARTS, splitParts } from "../ssh/parts.ts";
import { environmentQuestion, ownerOf, pythonIn, readEnvironment, readProbe, TRAINER } from "./environments.ts";

/** The build continues on the cluster if the connection drops, so it is worth waiting to reconnect. */
const PATIENCE_SECONDS = 600;
const LOG_END_LINES = 15;

/** Builds an environment on the cluster, unless it has a whole one for these files, and makes it the project's. */
export async function setUpCluster(login: LoginNode, { project, trainer, force }: SetUpRequest): Promise<Installed> {
  const { name, cluster, dialog } = login;
  const own = trainer ? undefined : projectDependencies(project);
  const dependencies = own ?? trainerDependencies();
  const source = own ? own.source : "the built-in trainer's requirements";
  const unread = trainer ? [] : unreadLists(project, own);
  if (unread.length > 0) dialog.notice(`The packages come from ${source}. These are not read: ${unread.join(", ")}.`);
  for (const warning of settingWarnings(cluster)) dialog.notice(warning);
  const overriding = containerOf({}, cluster) ? "container" : cluster.python && "python";
  if (overriding) {
    dialog.notice(
      `warning: ${name} has a \`${overriding}\` setting, so runs will not use this environment until you remove it.`,
    );
  }

  const archive = await packFiles(dependencies.files);
  const { hash, pythonRange = "", install } = dependencies;
  const words = [hash, force ? "force" : "", pythonRange, pathLine(dependencies), ...install].map(shellQuote);
  const started = await askAfterSetup(login, "start the set-up", `start_build ${words.join(" ")}`, archive);
  const [state, build] = [textOf(started, "state"), textOf(started, "build")];
  if (state?.startsWith("damaged"))
    dialog.notice(`The environment on ${name} is damaged: ${state.replace("damaged ", "")}.`);
  if (build === undefined) dialog.notice(`${name} has an environment for ${source} already.`);
  else {
    dialog.notice(
      textOf(started, "started") === undefined
        ? `Another set-up is building this environment on ${name}, so this one follows it.`
        : `Building an environment on ${name} from ${source}. If you interrupt this, the build goes on there: run the command again to follow it.`,
    );
    await followBuild(login, build);
  }

  const question = environmentQuestion(
    "new",
    own ? ownerOf(project) : TRAINER,
    hash,
    `-c ${shellQuote(installedProbe())}`,
  );
  const parts = await askAfterSetup(login, "try the environment", question);
  const [environment, probe] = [readEnvironment(parts, "new"), readProbe(parts, "new")];
  if (typeof probe !== "string" && environment.hash === hash) return { ...probe, python: pythonIn(environment) };
  const reason = environment.damage || (typeof probe === "string" && probe) || "it has been removed";
  throw new EnvironmentError(
    `The environment on ${name} does not work: ${reason}. Build it afresh with \`recipe setup --on ${name} --force\`.`,
  );
}

/** The line of a `.pth` file that lets each job import the project's packages from its own copy of the code. */
function pathLine({ ownFolders }: Dependencies): string {
  if (ownFolders.length === 0) return "";
  const folders = JSON.stringify(ownFolders.flatMap((folder) => [`${folder}/src`, folder]));
  return `import os, sys; sys.path += [__import__("os").path.join(top, folder) for top in [os.environ.get("RECIPE_PROJECT_DIR")] if top for folder in ${folders}]`;
}

/** Runs a line of bash where the cluster's `setup` lines and `env` have loaded its modules and named its mirrors. */
async function askAfterSetup(login: LoginNode, task: string, line: string, input?: Buffer): Promise<Part[]> {
  const lines = [
    `recipe_log=$(mktemp) || exit; exec 6<&0 7>&2 8>&1 >"$recipe_log" 2>&1 </dev/null`,
    `recipe_failed() { { echo "the setup line \\\`$1\\\` failed"; tail -n 5 "$recipe_log"; } >&7; rm "$recipe_log"; exit 1; }`,
    ...checkedSetupLines(login.cluster, "recipe_failed"),
    `set +eu; exec <&6 2>&7 >&8 6<&- 7>&- 8>&-; rm "$recipe_log"; cd`,
    ...exportedEnv(login.cluster),
    environmentFunctions(),
    `${line} || exit`,
    "exec >/dev/null",
  ];
  return login.ask(task, lines, { input: () => (input ? [input] : []), runsSetup: true });
}

async function followBuild({ name, connection, dialog }: LoginNode, build: string): Promise<void> {
  connection.patienceSeconds = PATIENCE_SECONDS;
  const progress = new SetUpProgress(dialog);
  let [log, ending] = [Buffer.alloc(0), undefined as string | undefined];
  try {
    while (ending === undefined) {
      const script = [SEND_PARTS, environmentFunctions(), `follow_build ${shellQuote(build)} ${log.length}`];
      const parts = splitParts(await connection.output("follow the set-up", script.join("\n")));
      const news = parts.find(({ label }) => label[0] === "log")?.data ?? Buffer.alloc(0);
      for (const line of `${news}`.split("\n")) progress.show(line);
      [log, ending] = [Buffer.concat([log, news]), textOf(parts, "ending")];
    }
  } finally {
    progress.end();
  }
  if (ending === "0") return;
  const advice =
    ending === "killed"
      ? "It was killed, perhaps by a limit of the login node. Run the command again."
      : `If the cluster needs a proxy or a mirror, export HTTPS_PROXY, or UV_DEFAULT_INDEX and PIP_INDEX_URL, in a setup line of ${name}.`;
  const end = `${log}`.trimEnd().split("\n").slice(-LOG_END_LINES).join("\n");
  throw new EnvironmentError(
    `The environment could not be built on ${name}. The end of ${build}/log:\n${end}\n${advice}`,
  );
}

function textOf(parts: readonly Part[], kind: string): string | undefined {
  return parts.find(({ label }) => label[0] === kind)?.data.toString();
}
