import type { Dialog } from "../../../src/base/dialog.ts";

/** A debugging message may hold newlines. Like all of ssh's log messages, it ends in a carriage return and a newline. */
const MESSAGE = /^(?:debug\d: .*?\r\n|(?!debug\d: )[^\n]*\n)/s;
/** What `-v` adds without marking it as debugging. */
const VERBOSE = /^(OpenSSH_\d|Authenticated (to|using) |Transferred: sent |Bytes per second: |Killed by signal )/;
const LAST_WORDS = /Permission denied \(|^(Connection (closed|reset) by|Received disconnect from|Disconnected from) /;
/** Long enough for an ssh that has failed to exit, so that its reason is given once, as an error. */
const HOLD_MILLISECONDS = 1000;

/** Reads the stderr of `ssh -v` as it logs in, and passes on what a person would have seen without `-v`. */
export class LoginOutput {
  /** Set if ssh, or the ssh that it runs for a jump host, has met a host key other than the one on file. */
  sawChangedKey = false;
  #unread = "";
  #held: string[] = [];
  #lastShown = "";
  #timer: NodeJS.Timeout | undefined;
  #isAuthenticating = false;

  /** With `isQuiet`, only the request to touch a security key is passed on. */
  constructor(
    private readonly dialog: Dialog,
    private readonly isQuiet: boolean,
  ) {}

  add(text: string): void {
    this.#unread += text;
    for (let found = MESSAGE.exec(this.#unread); found; found = MESSAGE.exec(this.#unread)) {
      this.#unread = this.#unread.slice(found[0].length);
      this.#take(found[0].trimEnd());
    }
  }

  /** Passes on what has been held back. */
  show(): void {
    clearTimeout(this.#timer);
    if (this.isQuiet || this.sawChangedKey) return;
    for (const line of this.#held.splice(0)) {
      this.dialog.notice(line);
      this.#lastShown = line;
    }
  }

  /** Why ssh failed, in its own words. */
  reason(): string {
    clearTimeout(this.#timer);
    return [...this.#held, this.#unread].join("\n").trim() || this.#lastShown;
  }

  #take(message: string): void {
    if (message.startsWith("debug1: SSH2_MSG_SERVICE_ACCEPT")) this.#isAuthenticating = true;
    if (message.startsWith("Authenticated to ")) this.#isAuthenticating = false;
    // ssh itself asks for the touch only if its stderr is a terminal.
    if (/^debug1: Server accepts key: .* (ECDSA|ED25519)-SK/.test(message)) {
      this.dialog.notice("Touch your security key to confirm the login.");
    }
    if (/^debug\d: /.test(message) || VERBOSE.test(message)) return;
    if (
      !this.#isAuthenticating &&
      /^@ +WARNING: (REMOTE HOST IDENTIFICATION HAS CHANGED|REVOKED HOST KEY)/.test(message)
    ) {
      this.sawChangedKey = true;
    }
    this.#held.push(message);
    clearTimeout(this.#timer);
    if (this.#isAuthenticating && !LAST_WORDS.test(message)) this.show();
    else this.#timer = setTimeout(() => this.show(), HOLD_MILLISECONDS);
  }
}
