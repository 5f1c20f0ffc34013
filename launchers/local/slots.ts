export interface Slot {
  gpus: string[];
  release(): void;
}

/** Lets runs start in the order in which they ask, a few at a time, each on GPUs of its own. */
export class Slots {
  readonly #waiting: { count: number; grant(slot: Slot): void }[] = [];

  constructor(
    private free: number,
    private readonly gpus: string[],
  ) {}

  take(gpuCount: number): Promise<Slot> {
    return new Promise((grant) => {
      this.#waiting.push({ count: gpuCount, grant });
      this.#admit();
    });
  }

  #admit(): void {
    for (
      let next = this.#waiting[0];
      next && this.free > 0 && next.count <= this.gpus.length;
      next = this.#waiting[0]
    ) {
      this.#waiting.shift();
      this.free--;
      const gpus = this.gpus.splice(0, next.count);
      const release = (): void => {
        this.free++;
        this.gpus.push(...gpus);
        this.#admit();
      };
      next.grant({ gpus, release });
    }
  }
}
