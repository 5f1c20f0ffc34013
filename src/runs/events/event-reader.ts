import { eventSchema, type RunEvent } from "../../../schemas/events.ts";
import { readRange } from "../../base/local-host.ts";
import { parseJson } from "../../config/json.ts";
import { describeFault } from "../store/records.ts";

const CHUNK_BYTES = 1 << 18;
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
  #unterminated: Buffer = Buffer.alloc(0);

  constructor(readonly file: string) {}

  /** Whether the file ends in the middle of a line. */
  get torn(): boolean {
    return this.#unterminated.length > 0;
  }

  /** The events written since the last call. A reader that is left before their end cannot be used again. */
  *read(): Generator<RunEvent> {
    for (;;) {
      const chunk = readRange({ path: this.file, offset: this.offset, length: CHUNK_BYTES });
      if (!chunk?.length) return;
      this.offset += chunk.length;
      const bytes = Buffer.concat([this.#unterminated, chunk]);
      const end = bytes.lastIndexOf(NEWLINE);
      this.#unterminated = bytes.subarray(end + 1);
      for (const line of end < 0 ? [] : bytes.toString("utf8", 0, end).split("\n")) {
        this.line++;
        const event = line.trim() === "" ? undefined : this.#parse(line);
        if (event) yield event;
      }
    }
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
