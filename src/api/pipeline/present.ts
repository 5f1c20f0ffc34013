// How things stand today, against which earlier runs are compared.
import type { Identity, Input } from "../../../schemas/pipeline.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { packageDir } from "../../base/install-paths.ts";
import { mapLeaves } from "../../config/values.ts";
import type { CompiledStage } from "../../pipeline/compile.ts";
import { digestOf, keysThatMatter, planIdentity } from "../../pipeline/identity.ts";
import { type LateContext, tryFillLate, variablesOf } from "../../plan/late-values.ts";
import type { Installed } from "../../python/installed.ts";
import { projectFiles } from "../../runs/code/project-files.ts";
import type { LaunchContext } from "../../runs/launch.ts";
import type { Launcher, Observed } from "../../runs/launcher.ts";
import { Digests } from "../../runs/reuse/digests.ts";
import { baseOf } from "../../runs/reuse/input-files.ts";
import { digestHere, inputsOf } from "../../runs/reuse/inputs.ts";
import { isBuiltIn } from "../../training/training-plan.ts";

export interface Present {
  /** Each stage's identity, apart from its parents. */
  identities: Map<CompiledStage, Identity>;
  /** The inputs that have files, and that may change before the stage has read them. */
  inputs(stage: CompiledStage): Input[];
  /** The files that a snapshot of the project would hold. */
  files: string[];
  digests: Digests;
  /** What this plan's Python has installed, or `unseen` inside a container. */
  installed(plan: Plan): Promise<Installed | "unseen" | undefined>;
}

const HERE: Observed = { env: process.env, clusterVars: {}, settings: null, stamps: new Map(), isContained: false };

export async function observePresent(context: LaunchContext, stages: readonly CompiledStage[]): Promise<Present> {
  const { workspace, launcher } = context;
  const digests = new Digests(workspace.dir);
  const variables = variablesOf(stages.map(({ plan }) => plan));
  const [listing, known] = await Promise.all([
    workspace.hasProjectRoot ? projectFiles(workspace) : { files: [] },
    launcher.observe?.(variables, []) ?? HERE,
  ]);
  const inputs = new Map(stages.map((stage) => [stage, inputsOf(stage.plan, stage.inputs ?? [], known)]));
  // Any text may look like an absolute path, and the samples that come with this package are the same everywhere.
  const mayBeThere = ({ kind, pattern }: Input): boolean => !pattern.startsWith(kind === "named" ? "/" : packageDir());
  const paths = [...new Set([...inputs.values()].flat().filter(mayBeThere).map(baseOf))];
  const { stamps } = (await launcher.observe?.([], paths)) ?? HERE;

  const found = new Map<string, string | undefined>();
  const digestOfInput = (input: Input): string | undefined => {
    const key = JSON.stringify(input);
    if (!found.has(key)) found.set(key, stamps.get(baseOf(input)) ?? digestHere(input, workspace, digests));
    return found.get(key);
  };
  const place = digestOf([launcher.handle("stage", "stage").place, known.settings]);
  const identityOf = (stage: CompiledStage): Identity => {
    const files = (inputs.get(stage) ?? []).flatMap((input) => {
      const content = digestOfInput(input);
      if (content === undefined && input.kind === "listed") throw noSuchInput(stage, input);
      const name = `the content of ${input.pattern.replace(packageDir(), "recipe-run")}`;
      return content === undefined ? [] : [[input.kind === "listed" ? `the input ${input.pattern}` : name, content]];
    });
    const own = { "its cluster": place, "its list of inputs": digestOf(stage.inputs) };
    return {
      ...planIdentity(stage.plan),
      ...lateValueDigests(stage.plan, known),
      ...Object.fromEntries(files),
      ...own,
    };
  };
  const identities = new Map(stages.map((stage) => [stage, identityOf(stage)]));
  digests.save();
  const existing = (stage: CompiledStage): Input[] =>
    (inputs.get(stage) ?? []).filter((input) => mayBeThere(input) && digestOfInput(input) !== undefined);
  return { identities, inputs: existing, files: listing.files, digests, installed: installedIn(launcher, known) };
}

/** Each Python is asked once. */
function installedIn(launcher: Launcher, { isContained }: Observed): Present["installed"] {
  const pythons = new Map<string, Promise<Installed | undefined>>();
  return async (plan) => {
    if (launcher.observe && (isContained || plan.launcher.container)) return "unseen";
    const key = JSON.stringify([plan.launcher.python, isBuiltIn(plan)]);
    if (!pythons.has(key)) pythons.set(key, launcher.installed(plan));
    return pythons.get(key);
  };
}

/** What the keys that refer to `oc.env` or `cluster:` will be filled with. */
function lateValueDigests(plan: Plan, { env, clusterVars }: LateContext): Identity {
  const parts: [string, unknown][] = [
    ...keysThatMatter(plan),
    ["its task", plan.task],
    ["launcher.env", plan.launcher.env],
  ];
  const fill = (leaf: unknown): unknown => {
    if (typeof leaf !== "string") return leaf;
    // A secret's value must not be stored, not even as a digest.
    return tryFillLate(leaf.replace(/\$\{\s*secret\s*:/g, "${hidden:"), { env, clusterVars }) ?? null;
  };
  const isLate = (value: unknown): boolean => {
    let found = false;
    mapLeaves(value, (leaf) => (found ||= typeof leaf === "string" && /\$\{\s*(oc\.env|cluster)\s*:/.test(leaf)));
    return found;
  };
  const late = parts.filter(([, value]) => isLate(value));
  return Object.fromEntries(
    late.map(([name, value]) => [`the late value of ${name}`, digestOf(mapLeaves(value, fill))]),
  );
}

function noSuchInput({ stage }: CompiledStage, { pattern }: Input): UsageError {
  return new UsageError(
    `The input ${pattern} of the stage ${stage} matches no file. Write it relative to the project, or remove it from the stage's inputs.`,
  );
}
