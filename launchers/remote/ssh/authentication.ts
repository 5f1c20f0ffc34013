import { existsSync, readFileSync } from "node:fs";
import ssh2, { type AnyAuthMethod, type ParsedKey } from "ssh2";
import type { Dialog } from "../../../src/base/dialog.ts";
import type { HostConfig } from "./config.ts";

const MAX_PROMPTS = 3;

/** Keys that the user has unlocked, so that a reconnection does not ask again. */
const unlocked = new Map<string, ParsedKey>();

/** Chooses what to try next from what the server still accepts, so that a code may come before or after a key. */
export class Authentication {
  /** What could not be tried, and why, for the message if nothing works. */
  readonly obstacles = new Set<string>();
  private readonly methods: Record<string, AsyncIterator<AnyAuthMethod> | Iterator<AnyAuthMethod>>;
  private agentSigned = false;

  constructor(
    private readonly host: HostConfig,
    private readonly dialog: Dialog,
  ) {
    this.methods = {
      ...(host.isOff("pubkeyauthentication") ? {} : { publickey: this.keys() }),
      ...(host.isOff("kbdinteractiveauthentication") ? {} : { "keyboard-interactive": this.codes() }),
      ...(host.isOff("passwordauthentication") ? {} : { password: this.passwords() }),
    };
  }

  async next(accepted: readonly string[] | null): Promise<AnyAuthMethod | false> {
    // ssh2 keeps the old list when an agent's key succeeds in part. Trying nothing gets the current one.
    if (accepted === null || this.agentSigned) {
      this.agentSigned = false;
      return { type: "none", username: this.host.user };
    }
    const order = this.host.get("preferredauthentications")?.split(",") ?? Object.keys(this.methods);
    for (const method of order.filter((name) => accepted.includes(name))) {
      const attempt = await this.methods[method]?.next();
      if (attempt?.value) return attempt.value;
    }
    return false;
  }

  /** The configured keys come first, since sshd hangs up after six wrong ones. */
  private async *keys(): AsyncGenerator<AnyAuthMethod> {
    const socket = this.host.agentSocket;
    const inAgent = new Set(socket ? await agentKeys(socket) : []);
    const locked: string[] = [];
    for (const file of this.host.identityFiles) {
      const key = unlocked.get(file) ?? readKey(file);
      const publicKey = key ?? readKey(`${file}.pub`);
      const held = [...inAgent].find((other) => publicKey?.getPublicSSH().equals(other.getPublicSSH()));
      if (held) inAgent.delete(held);
      if (key?.isPrivateKey()) yield { type: "publickey", username: this.host.user, key };
      else if (held && socket) yield this.throughAgent(socket, held);
      else if (!key && existsSync(file)) locked.push(file);
    }
    if (socket && !this.host.isOn("identitiesonly")) for (const key of inAgent) yield this.throughAgent(socket, key);
    for (const file of locked) {
      const key = await this.unlock(file);
      if (key) yield { type: "publickey", username: this.host.user, key };
    }
  }

  private throughAgent(socket: string, key: ParsedKey): AnyAuthMethod {
    const agent = new ssh2.OpenSSHAgent(socket);
    const sign = agent.sign.bind(agent);
    agent.getIdentities = (callback) => callback(undefined, [key]);
    agent.sign = ((...request: Parameters<typeof sign>) => {
      this.agentSigned = true;
      sign(...request);
    }) as typeof sign;
    return { type: "agent", username: this.host.user, agent };
  }

  private async unlock(file: string): Promise<ParsedKey | undefined> {
    for (let tries = 0; tries < MAX_PROMPTS; tries++) {
      const passphrase = await this.dialog.ask?.(`Passphrase for ${file}: `, { hidden: true });
      if (!passphrase) break;
      const key = readKey(file, passphrase);
      if (key) return unlocked.set(file, key).get(file);
    }
    this.obstacles.add(`${file} needs its passphrase: use a terminal, or add the key to ssh-agent`);
    return undefined;
  }

  private *codes(): Generator<AnyAuthMethod> {
    const ask = this.terminal("a password or a code");
    for (let tries = 0; ask && tries < MAX_PROMPTS; tries++) {
      yield {
        type: "keyboard-interactive",
        username: this.host.user,
        prompt: async (title, instructions, _language, prompts, finish) => {
          for (const line of [title, instructions]) if (line) this.dialog.notice(line);
          const answers: string[] = [];
          for (const { prompt, echo } of prompts) answers.push(await ask(prompt, !echo));
          finish(answers);
        },
      };
    }
  }

  private async *passwords(): AsyncGenerator<AnyAuthMethod> {
    const ask = this.terminal("a password");
    for (let tries = 0; ask && tries < MAX_PROMPTS; tries++) {
      yield { type: "password", username: this.host.user, password: await ask("Password: ", true) };
    }
  }

  private terminal(wanted: string): ((prompt: string, hidden: boolean) => Promise<string>) | undefined {
    const { ask } = this.dialog;
    if (ask) return (prompt, hidden) => ask(`(${this.host.user}@${this.host.hostname}) ${prompt}`, { hidden });
    this.obstacles.add(`the server asks for ${wanted}, and there is no terminal: run "recipe login" on one first`);
    return undefined;
  }
}

function readKey(file: string, passphrase?: string): ParsedKey | undefined {
  const key = existsSync(file) ? ssh2.utils.parseKey(readFileSync(file), passphrase) : undefined;
  return key instanceof Error ? undefined : key;
}

/** Lists the agent's keys. There are none if the agent is gone, as it often is under an old tmux. */
function agentKeys(socket: string): Promise<ParsedKey[]> {
  return new Promise((resolve) => {
    new ssh2.OpenSSHAgent(socket).getIdentities((_error, keys) => resolve((keys ?? []) as ParsedKey[]));
  });
}
