let keepers = 0;
const kept = new Set<() => Promise<void>>();

/** Keeps every login open until `work` ends, so that launchers which follow one another need only one. */
export async function keepingLogins<T>(work: () => Promise<T>): Promise<T> {
  keepers++;
  try {
    return await work();
  } finally {
    if (--keepers === 0) {
      const closers = [...kept];
      kept.clear();
      await Promise.all(closers.map((close) => close()));
    }
  }
}

/** Calls `close` at once, or when the work that keeps logins open has ended. */
export async function closeUnlessKept(close: () => Promise<void>): Promise<void> {
  if (keepers === 0) await close();
  else kept.add(close);
}
