/** Where a launcher or a run command reports what it is doing. Only the CLI writes to the terminal. */
export interface Dialog {
  notice(message: string): void;
  /** Replaces the previous progress line; undefined clears it. */
  progress(line: string | undefined): void;
  /** Absent without a terminal. */
  ask?(question: string, options?: { hidden?: boolean }): Promise<string>;
}

export const silentDialog: Dialog = { notice() {}, progress() {} };

/** Shows each notice only once. */
export function withoutRepeats(dialog: Dialog): Dialog {
  const said = new Set<string>();
  return {
    ...dialog,
    notice(message) {
      if (!said.has(message)) dialog.notice(message);
      said.add(message);
    },
  };
}
