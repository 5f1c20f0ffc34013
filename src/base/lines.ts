const NEWLINE = Buffer.from("\n");
/** A longer line is broken, so that a program that never prints a newline cannot fill our memory. */
export const LONGEST_LINE_BYTES = 1 << 20;

/** Turns a stream's chunks into whole lines, in bounded memory and linear time. */
export class LineBuffer {
  #held: Buffer[] = [];
  #heldBytes = 0;

  /** The lines that this chunk completes, each with its newline. */
  push(chunk: Buffer): Buffer {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) return this.#release([chunk.subarray(0, end)], chunk.subarray(end));
    if (this.#heldBytes + chunk.length > LONGEST_LINE_BYTES) {
      // A byte of the form 10xxxxxx continues a UTF-8 character, which must not be cut in two.
      const cut = chunk.findIndex((byte) => byte >> 6 !== 0b10);
      const canCut = cut >= 0 || this.#heldBytes > LONGEST_LINE_BYTES + 3;
      if (canCut)
        return this.#release([chunk.subarray(0, Math.max(cut, 0)), NEWLINE], chunk.subarray(Math.max(cut, 0)));
    }
    this.#hold(chunk);
    return Buffer.alloc(0);
  }

  /** The last line, with a newline added, if the stream ended without one. */
  end(): Buffer {
    return this.#release(this.#heldBytes > 0 ? [NEWLINE] : [], Buffer.alloc(0));
  }

  #release(ending: Buffer[], rest: Buffer): Buffer {
    const lines = Buffer.concat([...this.#held, ...ending]);
    [this.#held, this.#heldBytes] = [[], 0];
    this.#hold(rest);
    return lines;
  }

  #hold(bytes: Buffer): void {
    // A copy, since a slice would keep the whole of a larger buffer alive.
    if (bytes.length > 0) this.#held.push(Buffer.from(bytes));
    this.#heldBytes += bytes.length;
  }
}

/** Puts a prefix before each of these whole lines. Their bytes stay as they are, valid UTF-8 or not. */
export function prefixLines(prefix: string, lines: Buffer): Buffer {
  if (lines.length === 0) return lines;
  const start = Buffer.from(prefix).toString("latin1");
  const texts = lines.toString("latin1", 0, lines.length - 1).split("\n");
  return Buffer.from(`${start}${texts.join(`\n${start}`)}\n`, "latin1");
}
