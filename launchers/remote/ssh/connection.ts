import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Cluster } from "../../../schemas/cluster.ts";
import type { Dialog } from "../../../src/base/dialog.ts";
import { EnvironmentError } from "../../../src/base/errors.ts";
import { runScript, type ScriptOptions, type ScriptResult } from "./script.ts";
import { LinkError, localTransport, type Transport } from "./transport.ts";

/** sshd allows ten sessions on a connection, and frees their slots late. */
const MAX_SESSIONS = 4;
const MAX_PAUSE_SECONDS = 10;

/** Runs scripts on a login node over one link, which is opened on first use and again when it drops. */
export class Connection {
  /** How long to keep trying after a link that worked has dropped. */
  patienceSeconds = 60;
  private transport: Promise<Transport> | undefined;
  private worked = false;
  private readonly closing = new AbortController();
  private readonly limit = pLimit(MAX_SESSIONS);

  constructor(
    readonly name: string,
    private readonly ssh: Cluster["ssh"],
    private readonly dialog: Dialog,
  ) {}

  /** The script is run again after a cut, when it may already have run in full: it must be safe to repeat. */
  run(script: string, options: ScriptOptions = {}): Promise<ScriptResult> {
    return this.limit(async () => {
      for (let waited = 0; ; ) {
        // Work left over from an interrupted command must not open a link that nobody would close.
        this.closing.signal.throwIfAborted();
        this.transport ??= this.open();
        const transport = this.transport;
        try {
          const result = await runScript(await transport, script, options);
          if (waited > 0) this.dialog.notice(`Connected to ${this.name} again.`);
          return result;
        } catch (error) {
          if (!(error instanceof LinkError) || this.closing.signal.aborted) throw error;
          if (this.transport === transport) await this.drop();
          if (!this.worked || waited >= this.patienceSeconds) {
            throw new LinkError(`cannot reach ${this.name}: ${error.message}`);
          }
          if (waited === 0) this.dialog.notice(`Lost the link to ${this.name}. Reconnecting.`);
          const pause = Math.min(waited || 0.25, MAX_PAUSE_SECONDS);
          await sleep(pause * 1000, undefined, { signal: this.closing.signal });
          waited += pause;
        }
      }
    });
  }

  /** Like `run`, for a script that is not expected to fail. `task` completes "could not ...". */
  async output(task: string, script: string, options?: ScriptOptions): Promise<Buffer> {
    const { code, stdout, stderr } = await this.run(script, options);
    if (code !== 0) throw new EnvironmentError(`could not ${task} on ${this.name}: ${stderr || `exit ${code}`}`);
    return stdout;
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.drop();
  }

  private async drop(): Promise<void> {
    const transport = this.transport;
    this.transport = undefined;
    await (await transport?.catch(() => undefined))?.close();
  }

  private async open(): Promise<Transport> {
    const transport = this.ssh ? await (await import("./open.ts")).openSsh(this.ssh, this.dialog) : localTransport;
    this.worked = true;
    return transport;
  }
}
