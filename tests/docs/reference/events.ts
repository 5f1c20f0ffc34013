import { eventSchema } from "../../../schemas/events.ts";
import { code, fence, page, table } from "./markdown.ts";
import { jsonSchemaOf, keysIn, keyTable } from "./schema-table.ts";

export const EXAMPLE = '{"type": "step", "time": 1767225600.5, "step": 3, "loss": 2.31, "lr": 0.0003, "metrics": {}}';

export function eventsPage() {
  const events = jsonSchemaOf(eventSchema).oneOf.map(({ properties: { type, time, ...properties }, ...event }) => ({
    ...event,
    name: type.const,
    properties,
  }));
  return page("Events", "schemas/events.ts", [
    "A worker reports what it does by appending events to `attempts/N/events/rank-R.jsonl` in the run folder. Callbacks, " +
      "`recipe status`, reports and trackers all read these files. In your own program, [`Reporter`](library.md#reporter) writes them for you.",
    "Each line is one JSON object. It has a `type`, a `time` in seconds since 1970, and the fields of its type:",
    fence("json", EXAMPLE),
    table(
      ["Type", "When it is written"],
      events.map(({ name, description }) => [`[${code(name)}](#${name})`, description]),
    ),
    "## How events are written and read",
    [
      "- Rank 0 writes the events. The other ranks write only their errors and failed checks. Each rank has its own file, which is safe on a shared file system.",
      "- If a later attempt repeats a step, its events replace the earlier ones for that step.",
      '- NaN and the infinities are written as `{"$float": "nan"}`, `{"$float": "inf"}` and `{"$float": "-inf"}`.',
      "- Secrets are masked in every field, except in the paths of checkpoints, which a resume needs.",
      "- An event may have further fields, and an event of an unknown type is ignored.",
      "- A last line that was cut short is left out with a warning. [supervision.md](../guides/supervision.md#when-a-record-is-damaged) says what happens if any other line is not an event.",
      "- Events have [a JSON Schema](../schemas/event.json).",
    ].join("\n"),
    ...events.flatMap((event) => [
      `## ${event.name}`,
      event.description,
      keyTable(keysIn(event), { heading: "Field" }),
    ]),
  ]);
}
