import type { Dialog } from "../base/dialog.ts";

const NOTICE_MILLISECONDS = 10_000;

/** Shows an installer's output: its latest line on a terminal, and in a log a line now and then, also while it is silent. */
export class SetUpProgress {
  readonly #began = Date.now();
  readonly #timer: NodeJS.Timeout;
  #latest = "";

  constructor(private readonly dialog: Dialog) {
    this.#timer = setInterval(() => this.#report(), dialog.ask ? 1000 : NOTICE_MILLISECONDS);
  }

  show(line: string): void {
    if (!line.trim()) return;
    const isFirst = this.#latest === "";
    this.#latest = line.trim().slice(0, 200);
    if (isFirst || this.dialog.ask) this.#report();
  }

  end(): void {
    clearInterval(this.#timer);
    this.dialog.progress(undefined);
  }

  #report(): void {
    const line = `[${Math.round((Date.now() - this.#began) / 1000)} s] ${this.#latest || "Starting"}`;
    if (this.dialog.ask) this.dialog.progress(line);
    else this.dialog.notice(line);
  }
}
