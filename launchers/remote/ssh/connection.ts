import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { SshSettings } from "../../../schemas/cluster.ts";
import type { Dialog } from "../../../src/base/dialog.ts";
import { EnvironmentError } from "../../../src/base/errors.ts";
import { Link } from "./link.ts";
import { runScript, type ScriptOptions, type ScriptResult } from "./script.ts";
import { LinkError, localTransport, type Route, SessionRefused, type Transport } from "./transport.ts";

/** sshd allows ten sessions on a connection, and frees their slots late. */
const MAX_SESSIONS = 4;
const MAX_PAUSE_SECONDS = 10;
/** If a connection lasted this long before it dropped, the time allowed for reconnecting starts again from zero. */
const STEADY_MILLISECONDS = 30_000;

/** Runs scripts on a login node over one link, which is opened on first use and again when it drops. */
export class Connection {
  /** How long to keep trying after a link that worked has dropped. */
  patienceSeconds = 60;
  private readonly link: Link;
  private readonly closing = new AbortController();
  private readonly limit = pLimit(MAX_SESSIONS);

  constructor(
    readonly name: string,
    private readonly route: SshSettings | Route | undefined,
    private readonly dialog: Dialog,
  ) {
    this.link = Link.acquire(JSON.stringify(route ?? null));
  }

  /** The script is run again after a cut, when it may already have run in full: it must be safe to repeat. */
  run(script: string, options: ScriptOptions = {}): Promise<ScriptResult> {
    return this.limit(async () => {
      for (let waited = 0; ; ) {
        // Work left over from an interrupted command must not open a link that nobody would close.
        this.closing.signal.throwIfAborted();
        const transport = this.link.transport(() => this.open());
        let openSince = Number.POSITIVE_INFINITY;
        try {
          const open = await transport;
          openSince = Date.now();
          const result = await this.inSession(() => runScript(open, script, options));
          if (waited > 0) this.dialog.notice(`Connected to ${this.name} again.`);
          return result;
        } catch (error) {
          if (!(error instanceof LinkError) || this.closing.signal.aborted) throw error;
          await this.link.drop(transport);
          if (Date.now() - openSince > STEADY_MILLISECONDS) waited = 0;
          if (!this.link.worked || waited >= this.patienceSeconds) {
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
    if (this.closing.signal.aborted) return;
    this.closing.abort();
    await this.link.release();
  }

  /** Waits for a turn where the server has few sessions to give. Logging in again could cost another one-time code. */
  private async inSession(run: () => Promise<ScriptResult>): Promise<ScriptResult> {
    for (let waited = 0; ; ) {
      try {
        return await run();
      } catch (error) {
        if (!(error instanceof SessionRefused)) throw error;
        this.limit.concurrency = 1;
        if (waited >= this.patienceSeconds) {
          throw new EnvironmentError(
            `${this.name} allows no further session on this login (MaxSessions). Wait for your other commands there to end.`,
          );
        }
        const pause = Math.min(waited || 0.02, 1);
        await sleep(pause * 1000, undefined, { signal: this.closing.signal });
        waited += pause;
      }
    }
  }

  private async open(): Promise<Transport> {
    const { route, dialog } = this;
    if (!route) return localTransport;
    return "open" in route ? route.open() : (await import("./open.ts")).openSsh(route, dialog);
  }
}
