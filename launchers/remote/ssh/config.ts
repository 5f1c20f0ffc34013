import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { promisify } from "node:util";
import type { SshSettings } from "../../../schemas/cluster.ts";
import { codeOf, EnvironmentError, UsageError } from "../../../src/base/errors.ts";
import { expandHome } from "../../../src/base/home.ts";

/** The jump hosts in order, and then the host itself. */
export type Route = [...HostConfig[], HostConfig];

const MAX_HOPS = 8;
const DEFAULT_IDENTITIES = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"];

/** The way to `host`, for the built-in client. The system's ssh finds its own. */
export async function resolveRoute(ssh: SshSettings, host: HostConfig, depth = 0): Promise<Route> {
  if (depth > MAX_HOPS) throw new UsageError(`the ProxyJump settings of ${ssh.host} go round in a circle`);
  const hops = (host.get("proxyjump")?.split(",") ?? []).map((name) =>
    resolveHost({ ...ssh, host: host.expand(name).replace(/^(ssh:\/\/)?/, "ssh://") }),
  );
  const [first, ...later] = await Promise.all(hops);
  // As in OpenSSH, only the first jump host may have jump hosts of its own.
  return first ? [...(await resolveRoute(ssh, first, depth + 1)), ...later, host] : [host];
}

/** What the SSH config says about one host. Options have their lower-case names. */
export class HostConfig {
  readonly hostname: string;
  readonly port: number;
  readonly user: string;

  constructor(
    readonly alias: string,
    /** The last arguments of an `ssh` command for this host. */
    readonly sshArguments: readonly string[],
    private readonly options: ReadonlyMap<string, readonly string[]>,
    /** Whether this machine has OpenSSH's `ssh`. */
    readonly hasOpenSsh: boolean,
  ) {
    this.hostname = this.get("hostname") ?? alias;
    this.port = Number(this.get("port") ?? 22);
    this.user = this.get("user") ?? userInfo().username;
  }

  get(option: string): string | undefined {
    const value = this.options.get(option)?.[0];
    return value === "none" ? undefined : value;
  }

  has(option: string): boolean {
    return this.options.has(option);
  }

  isOn(option: string): boolean {
    return ["yes", "true"].includes(this.get(option) ?? "");
  }

  isOff(option: string): boolean {
    return ["no", "false", "off"].includes(this.get(option) ?? "");
  }

  /** The jump hosts or the command through which ssh reaches this host. */
  get proxy(): string | undefined {
    return this.get("proxyjump") ?? this.get("proxycommand");
  }

  get identityFiles(): string[] {
    return (this.options.get("identityfile") ?? DEFAULT_IDENTITIES).map((file) => this.expand(file));
  }

  /** The known_hosts files, with the user's own first. */
  get knownHostsFiles(): string[] {
    const lists = [this.get("userknownhostsfile") ?? "~/.ssh/known_hosts", this.get("globalknownhostsfile") ?? ""];
    // `ssh -G` joins paths with bare spaces, so only a space before the start of a path is a separator.
    return lists.flatMap((list) => (list ? list.split(/ (?=[/~])/) : [])).map((file) => this.expand(file));
  }

  get agentSocket(): string | undefined {
    const socket = this.options.get("identityagent")?.[0] ?? "SSH_AUTH_SOCK";
    if (socket === "none") return undefined;
    const variable = /^(?:\$(\w+)|(SSH_AUTH_SOCK))$/.exec(socket);
    return variable ? process.env[variable[1] ?? socket] : this.expand(socket);
  }

  /** Fills in `~`, variables and tokens such as `%r`. */
  expand(path: string): string {
    const tokens = { "%": "%", d: homedir(), h: this.hostname, n: this.alias, p: this.port, r: this.user };
    return expandHome(path)
      .replace(/%([%dhnpr])/g, (_, token: keyof typeof tokens) => String(tokens[token]))
      .replaceAll("%u", () => userInfo().username)
      .replace(/\$\{(\w+)\}/g, (_, name: string) => process.env[name] ?? "");
  }
}

function argumentsFor({ config, host }: SshSettings): string[] {
  return [...(config ? ["-F", expandHome(config)] : []), "--", host];
}

/** OpenSSH reads its own config best: `Include`, `Match`, wildcards and the system's defaults. */
export async function resolveHost(ssh: SshSettings): Promise<HostConfig> {
  if (ssh.config && !existsSync(expandHome(ssh.config))) throw new UsageError(`no SSH config file at ${ssh.config}`);
  const options = new Map<string, string[]>();
  try {
    // Without -N, ssh refuses a config with ForkAfterAuthentication, since it is given no command.
    const { stdout } = await promisify(execFile)("ssh", ["-G", "-T", "-N", ...argumentsFor(ssh)]);
    for (const [, option = "", value = ""] of stdout.matchAll(/^(\S+) (.*)$/gm)) {
      options.set(option, [...(options.get(option) ?? []), value]);
    }
  } catch (error) {
    if (codeOf(error) === "ENOENT") return resolveWithoutOpenSsh(ssh);
    throw new EnvironmentError(`ssh cannot read its config: ${(error as { stderr: string }).stderr.trim()}`);
  }
  return new HostConfig(options.get("host")?.[0] ?? ssh.host, argumentsFor(ssh), options, true);
}

async function resolveWithoutOpenSsh(ssh: SshSettings): Promise<HostConfig> {
  const { default: SshConfig } = await import("ssh-config");
  const file = expandHome(ssh.config ?? "~/.ssh/config");
  const { username, hostname, port } = new URL(ssh.host.replace(/^(ssh:\/\/)?/, "ssh://"));
  const found = SshConfig.parse(existsSync(file) ? readFileSync(file, "utf8") : "").compute(hostname);
  const options = new Map(Object.entries(found).map(([option, value]) => [option.toLowerCase(), [value].flat()]));
  if (options.has("include")) throw new EnvironmentError(`${file} uses Include, which needs OpenSSH's ssh on PATH`);
  if (username) options.set("user", [username]);
  if (port) options.set("port", [port]);
  return new HostConfig(hostname, argumentsFor(ssh), options, false);
}
