import type { NotifiedEvent } from "../../../schemas/audience.ts";

export interface Notification {
  id: string;
  event: NotifiedEvent | "trial";
  recipe: string;
  step: number;
  /** Follows the recipe's name. It holds only our own words and ids. */
  headline: string;
  /** What the run or the user wrote: why it happened, and then the lines that show it. */
  cause?: string;
  lines?: readonly string[];
  /** Our own sentences, the last of which gives the command to type next. */
  advice: readonly string[];
}

/** Together with our own words, these keep within the 2,000 characters of a Discord message. */
const MOST = { name: 80, cause: 500, line: 200, lines: 900 };
const DISCORD_WITHOUT_PREVIEWS = 4;

/** The JSON that a webhook or a command gets. Slack shows `text`, Discord shows `content`, and each ignores the other. */
export function payloadOf(notification: Notification, mask: (text: string) => string): string {
  const { id, event, recipe, step, headline, cause = "", lines = [], advice } = notification;
  const safe = (text: string, most: number): string => shortened(inert(mask(text)), most);
  const shown = lines.map((line) => safe(line, MOST.line));
  while (shown.join("\n").length > MOST.lines) shown.shift();
  const quoted = [safe(cause, MOST.cause), ...shown].filter(Boolean);
  const content = [
    `\`${safe(recipe.replace(/[`\n]/g, "'"), MOST.name)}\` ${headline}`,
    ...(quoted.length > 0 ? ["```", ...quoted, "```"] : []),
    ...advice,
  ].join("\n");
  const text = content.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const quiet = { allowed_mentions: { parse: [] }, flags: DISCORD_WITHOUT_PREVIEWS, unfurl_links: false };
  return JSON.stringify({ id, event, recipe, step, text, content, ...quiet });
}

/** Puts a zero-width space into whatever a chat would read as a mention, or as the end of a code block. */
function inert(text: string): string {
  return text.replace(/@|<(?=[!#])|`(?=`)/g, "$&\u200b");
}

function shortened(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;
}
