import { launcherSchema } from "../../../schemas/launcher.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { findProject } from "../../../src/project/project.ts";
import { openWorkspace } from "../../../src/project/settings.ts";
import { certainImports } from "../../../src/python/import-statements.ts";
import type { Installed } from "../../../src/python/installed.ts";
import { sourcesInArchive, sourcesOnDisk } from "../../../src/python/sources.ts";
import { configTargets, outsideImports } from "../../../src/python/task-imports.ts";
import { projectFiles } from "../../../src/runs/code/project-files.ts";
import type { Launch, LaunchOptions } from "../../../src/runs/launcher.ts";
import { isBuiltIn } from "../../../src/training/training-plan.ts";
import type { LoginNode } from "../login-node.ts";
import { survey } from "../survey.ts";
import { PythonCheck, type PythonUse } from "./check.ts";
import { keptPython } from "./environments.ts";

/** The check for a submission. The points of a sweep mostly share their imports, which are then followed once. */
export function checkForLaunches(login: LoginNode, launches: readonly Launch[], { code }: LaunchOptions): PythonCheck {
  const { project } = (launches[0] as Launch).run.record;
  const snapshot = code?.files ? sourcesOnDisk(project, code.files) : code?.archive && sourcesInArchive(code.archive);
  // What lies behind a link is the user's own, and cannot be seen from here.
  const sources = snapshot && { ...snapshot, paths: new Set([...snapshot.paths, ...Object.keys(login.cluster.links)]) };
  const isPathSet = [
    ...login.cluster.setup,
    ...Object.entries(login.cluster.env ?? {}).map((entry) => entry.join("=")),
  ].some((line) => /PYTHONPATH=(?!["']?[/~])|PYTHONPATH=.*(RECIPE_|SLURM_)/.test(line));
  const uses = new Map<string, PythonUse>();
  for (const launch of launches) {
    const { plan, attempt } = launch;
    const { launcher, task } = plan;
    const resumes = attempt > 0 ? { python: keptPython(launch, login.cluster) } : undefined;
    const key = JSON.stringify([
      launcher.python,
      launcher.container,
      launcher.env?.PYTHONPATH,
      { ...task, args: [] },
      configTargets(plan),
      resumes,
    ]);
    if (uses.has(key)) continue;
    const found = sources ? outsideImports(plan, sources) : [];
    const imports = isPathSet ? found.map((module) => ({ ...module, isCertain: false })) : found;
    uses.set(key, { launcher, imports, isTrainer: isBuiltIn(plan), resumes });
  }
  return new PythonCheck(login, project, [...uses.values()]);
}

/** The check for `recipe doctor`, which has no task. It requires PyTorch if any project file always imports it. */
export async function checkForProject(login: LoginNode): Promise<PythonCheck> {
  const workspace = await openWorkspace();
  const { files } = workspace.hasProjectRoot ? await projectFiles(workspace) : { files: [] };
  const { read } = sourcesOnDisk(workspace.dir, files);
  const importsTorch = (source = ""): boolean =>
    source.includes("torch") &&
    certainImports(source).some((line) => line.kind === "import" && /^torch\b/.test(line.module));
  const by = files.find((file) => file.endsWith(".py") && importsTorch(read(file)));
  const imports = by ? [{ name: "torch", by, isCertain: true }] : [];
  return new PythonCheck(login, workspace.dir, [{ launcher: launcherSchema.parse({}), imports, isTrainer: false }]);
}

/** What a new run of this plan would find installed. Undefined in a container, which the login node cannot look into. */
export async function installedFor(login: LoginNode, plan: Plan): Promise<Installed | undefined> {
  const use = { launcher: plan.launcher, imports: [], isTrainer: isBuiltIn(plan) };
  const python = new PythonCheck(login, findProject().dir, [use]);
  const { parts } = await survey(login, { scripts: [python.lines] });
  return python.read(parts).installed;
}
