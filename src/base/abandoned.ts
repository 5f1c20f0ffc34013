const waiting = new Set<() => void>();

/** Rejects with `reason` once nothing is left that could settle users' promise. Node would otherwise exit with 0. */
export function unlessAbandoned<T>(promise: Promise<T>, reason: () => unknown): Promise<T> {
  return new Promise((resolve, reject) => {
    const abandon = (): void => reject(reason());
    // One listener for all, since Node warns of more than ten.
    if (waiting.size === 0) process.on("beforeExit", abandonAll);
    waiting.add(abandon);
    promise.then(resolve, reject).finally(() => {
      if (waiting.delete(abandon) && waiting.size === 0) process.off("beforeExit", abandonAll);
    });
  });
}

function abandonAll(): void {
  process.off("beforeExit", abandonAll);
  // The immediate revives the event loop, so that the next such promise is caught too.
  for (const abandon of waiting) setImmediate(abandon);
  waiting.clear();
}
