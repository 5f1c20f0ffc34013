import { UsageError } from "../../src/base/errors.ts";
import { shellQuote } from "../../src/base/shell.ts";

/** Options of sbatch or srun by long name. `true` is a flag, and `false` or undefined leaves the option out. */
export type Options = Record<string, string | number | boolean | undefined>;

/** Quoted words for a line of bash. */
export function optionWords(options: Options): string[] {
  return entriesOf(options).map(([name, value]) =>
    value === true ? `--${name}` : `--${name}=${shellQuote(String(value))}`,
  );
}

/** `#SBATCH` lines. Slurm parses these itself: a bare space or `#` would cut a value, and `$` means nothing. */
export function directives(options: Options): string[] {
  return entriesOf(options).map(([name, value]) => {
    if (value === true) return `#SBATCH --${name}`;
    const text = String(value);
    if (/[\r\n\0]/.test(text)) {
      throw new UsageError(`The sbatch option ${name} cannot hold a newline, and it is ${JSON.stringify(text)}.`);
    }
    return `#SBATCH --${name}=${/^[\w@%+:,./=-]+$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`}`;
  });
}

function entriesOf(options: Options): [string, string | number | true][] {
  return Object.entries(options).filter(
    (entry): entry is [string, string | number | true] => entry[1] !== undefined && entry[1] !== false,
  );
}

const RESERVED: Record<string, string> = {
  nodes: "set launcher.nodes",
  ntasks: "set launcher.nproc_per_node or launcher.mode",
  "ntasks-per-node": "set launcher.nproc_per_node or launcher.mode",
  array: "a sweep (-m) becomes an array, and --max-parallel throttles it",
  signal: "set launcher.signal and launcher.grace",
  wrap: "the job's script is written for you",
  wait: "recipe follows the job",
  "test-only": "use --dry-run, or recipe doctor --on",
};

/** A user's options with their names in Slurm's spelling, less those that would break the job. */
export function passedThrough(program: "sbatch" | "srun", options: Options = {}): Options {
  return Object.fromEntries(
    Object.entries(options).map(([written, value]) => {
      const name = written.replace(/^--/, "").replaceAll("_", "-");
      if (!/^[a-z][a-z0-9-]+$/.test(name)) {
        throw new UsageError(`${JSON.stringify(written)} is not the long name of an option of ${program}.`);
      }
      const reserved = Object.hasOwn(RESERVED, name) && !(program === "srun" && name === "wait");
      if (reserved) throw new UsageError(`The ${program} option ${name} cannot be set: ${RESERVED[name]}.`);
      return [name, value];
    }),
  );
}

/** Slurm rounds a time limit up to whole minutes. */
export function slurmTime(seconds: number): string {
  const minutes = Math.ceil(seconds / 60);
  const [days, hours] = [Math.floor(minutes / 1440), Math.floor(minutes / 60) % 24];
  const clock = [hours, minutes % 60, 0].map((part) => String(part).padStart(2, "0")).join(":");
  return days > 0 ? `${days}-${clock}` : clock;
}

/** Reads `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`. Undefined for `UNLIMITED` and the like. */
export function slurmSeconds(text: string): number | undefined {
  const [, days, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (clock === undefined) return undefined;
  const parts = clock.split(":").map(Number);
  const [hours = 0, minutes = 0, seconds = 0] = days === undefined && parts.length < 3 ? [0, ...parts] : parts;
  return Number(days ?? 0) * 86_400 + hours * 3600 + minutes * 60 + seconds;
}
