import { eventSchema, type RunEvent } from "../../../schemas/events.ts";
import { readRange } from "../../base/local-host.ts";
import { parseJson } from "../../config/json.ts";
import { describeFault } from "../store/records.ts";

const CHUNK_BYTES = 1 << 18;
/** No event is this long. Such a line is damage, and is not kept in memory. */
const MOST_LINE_BYTES = 64 << 20;
/** How long zeros in a growing file are taken for a part that NFS has yet to show. */
const ZEROS_PATIENCE_MILLISECONDS = 30_000;
const NEWLINE = 0x0a;
const knownTypes = new Set<unknown>(eventSchema.options.map((option) => option.shape.type.value));

/** Reads an event file as it grows, in bounded memory. */
export class EventReader {
  /** Bytes read so far. */
  offset = 0;
  /** The number of the line last read. */
  line = 0;
  /** The first whole line that was no event, with its place. */
  damage: string | undefined;
  #unterminated: Buffer[] = [];
  #unterminatedBytes = 0;
  #zeros: { offset: number; seenAt: number } | undefined;

  /** The first `skippedLines` are counted and not parsed. */
  constructor(
    readonly file: string,
    private readonly skippedLines = 0,
  ) {}

  /** Whether the file ends in the middle of a line. */
  get torn(): boolean {
    return this.#unterminatedBytes > 0;
  }

  /**
   * The events written since the last call. A reader that is left before their end cannot be used again.
   * While the file `isGrowing`, reading stops at a zero byte and tries that place again the next time.
   */
  *read({ isGrowing = false } = {}): Generator<RunEvent> {
    for (;;) {
      let chunk = readRange({ path: this.file, offset: this.offset, length: CHUNK_BYTES });
      if (chunk && isGrowing) chunk = this.#beforeZeros(chunk);
      if (!chunk?.length) return;
      this.offset += chunk.length;
      const end = chunk.lastIndexOf(NEWLINE);
      const whole = end < 0 ? undefined : Buffer.concat([...this.#unterminated, chunk.subarray(0, end)]);
      if (whole) [this.#unterminated, this.#unterminatedBytes] = [[], 0];
      this.#unterminatedBytes += chunk.length - end - 1;
      if (this.#unterminatedBytes > MOST_LINE_BYTES) this.#unterminated = [Buffer.from("(too long)")];
      else this.#unterminated.push(chunk.subarray(end + 1));
      for (const line of whole?.toString().split("\n") ?? []) {
        this.line++;
        const event = this.line <= this.skippedLines || line.trim() === "" ? undefined : this.#parse(line);
        if (event) yield event;
      }
    }
  }

  #beforeZeros(chunk: Buffer): Buffer {
    const zero = chunk.indexOf(0);
    if (zero < 0) return chunk;
    const offset = this.offset + zero;
    if (this.#zeros?.offset !== offset) this.#zeros = { offset, seenAt: performance.now() };
    return performance.now() - this.#zeros.seenAt < ZEROS_PATIENCE_MILLISECONDS ? chunk.subarray(0, zero) : chunk;
  }

  #parse(line: string): RunEvent | undefined {
    try {
      const data = parseJson(line);
      const type = (data as { type?: unknown } | null)?.type;
      // A later worker may write kinds of event that this version has no use for.
      return typeof type === "string" && !knownTypes.has(type) ? undefined : eventSchema.parse(data);
    } catch (error) {
      this.damage ??= `${this.file}:${this.line} is not an event (${describeFault(error)})`;
      return undefined;
    }
  }
}
