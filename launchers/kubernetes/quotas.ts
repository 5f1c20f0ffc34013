import type { JobManifest } from "./manifests.ts";
import { mainContainer } from "./pod-spec.ts";

export interface Quota {
  kind: "ResourceQuota";
  metadata: { name: string };
  spec?: { scopes?: unknown; scopeSelector?: unknown };
  status?: Partial<Record<"hard" | "used", Record<string, string>>>;
}

const UNITS: Record<string, number> = {
  ...{ "": 1, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18 },
  ...{ Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60 },
};

/** A quota on any other resource, such as GPUs, counts only under the name `requests.RESOURCE`. */
const BUILT_IN = ["cpu", "memory", "ephemeral-storage"];

/** In whole thousandths, so that three times 100m is no more than 300m. */
function amountOf(quantity: string | number = 0): number {
  const [, digits, unit = ""] = /^([\d.]+(?:e\d+)?)(.*)$/.exec(String(quantity)) ?? [];
  return Math.round(1000 * Number(digits) * (UNITS[unit] ?? Number.NaN));
}

function shownAs(key: string, thousandths: number): string {
  const amount = thousandths / 1000;
  return /memory|storage|hugepages/.test(key) ? `${Number((amount / 2 ** 30).toFixed(2))}Gi` : String(amount);
}

/** What all of one run's pods take together, by the names that quotas have for it. */
function takenBy({ spec }: JobManifest): [string, number][] {
  const pods = spec.parallelism ?? 1;
  const { limits = {}, requests = {} } = mainContainer(spec.template.spec).resources ?? {};
  const requested = Object.entries({ ...limits, ...requests });
  const each = [
    ...requested.map(([name, amount]) => [`requests.${name}`, amount] as const),
    ...requested.filter(([name]) => BUILT_IN.includes(name) || name.startsWith("hugepages-")),
    ...BUILT_IN.map((name) => [`limits.${name}`, limits[name]] as const),
    ...["pods", "count/pods"].map((key) => [key, 1] as const),
  ];
  return each.map(([key, amount]) => [key, pods * amountOf(amount)]);
}

/**
 * Kubernetes accepts a Job whose pods a quota will never allow, and then starts only some of them. `jobCount` is how many
 * Jobs are about to be made. A quota that applies only to some pods is not judged.
 */
export function judgeQuotas(
  quotas: readonly Quota[],
  jobs: readonly JobManifest[],
  jobCount: number,
): { problems: string[]; warnings: string[] } {
  const [problems, warnings] = [new Set<string>(), new Set<string>()];
  for (const { metadata, spec, status: { hard = {}, used = {} } = {} } of quotas) {
    if (spec?.scopes || spec?.scopeSelector) continue;
    const room = (key: string): number => amountOf(hard[key]) - amountOf(used[key]);
    const allows = (key: string): string => `The quota ${metadata.name} allows ${hard[key]} of ${key}`;
    for (const [key, amount] of jobs.flatMap(takenBy).filter(([name, taken]) => name in hard && taken > 0)) {
      const shown = shownAs(key, amount);
      if (amount > amountOf(hard[key])) {
        problems.add(`${allows(key)}, and one run needs ${shown}. Ask for less, or for a larger quota.`);
      } else if (amount > room(key)) {
        warnings.add(
          `warning: ${allows(key).replace("The", "the")}, and ${used[key]} are in use, so a run that needs ${shown} will wait.`,
        );
      }
    }
    const key = "count/jobs.batch";
    if (key in hard && amountOf(jobCount) > room(key)) {
      problems.add(
        `${allows(key)}, ${used[key]} are in use, and this launch makes ${jobCount}. Launch fewer runs at once, or delete finished Jobs.`,
      );
    }
  }
  return { problems: [...problems], warnings: [...warnings] };
}
