/** Keeps the values that were used last, and lets go of the others. */
export class RecentlyUsed<Value> {
  readonly #values = new Map<string, Value>();

  constructor(
    private readonly most: number,
    private readonly discard?: (value: Value) => void,
  ) {}

  get(key: string, make: () => Value): Value {
    const value = this.#values.get(key) ?? make();
    this.#values.delete(key);
    this.#values.set(key, value);
    for (const [oldest, unused] of this.#values) {
      if (this.#values.size <= this.most) break;
      this.#values.delete(oldest);
      this.discard?.(unused);
    }
    return value;
  }
}
