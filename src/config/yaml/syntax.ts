import type * as Yaml from "yaml";
import { UsageError } from "../../base/errors.ts";
import { TOO_DEEP } from "../limits.ts";

const CAUSES: Partial<Record<string, string>> = {
  TAB_AS_INDENT: "a tab is used to indent. YAML allows only spaces",
  MULTILINE_IMPLICIT_KEY: 'this line is not "key: value". A colon and an ordinary space must follow the key',
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

/** What YAML 1.2 forbids, and PyYAML, which OmegaConf uses, reads. */
const TOLERATED = /^Comments must be separated/;

/** The one document in a text, parsed by PyYAML's rules. `lineOf` gives the line of an offset in it. */
export function parseSyntax(yaml: typeof Yaml, text: string, name: string) {
  const lineCounter = new yaml.LineCounter();
  const lineOf = (offset = 0): number => Math.max(1, lineCounter.linePos(offset).line);
  const parser = Object.assign(new yaml.Parser(lineCounter.addNewLine), { lexer: lenientLexer(yaml) } as object);
  const composer = new yaml.Composer({ schema: "failsafe", uniqueKeys: false, resolveKnownTags: false });
  const [document, second] = composer.compose(parser.parse(text), true, text.length);
  const error = document?.errors.find(({ message }) => !TOLERATED.test(message));
  if (document && error) {
    const [offset] = error.pos;
    const opening = error.code === "RESOURCE_EXHAUSTION" ? undefined : openingBefore(yaml, document, offset, lineOf);
    const hint = opening === undefined ? "" : ` Is the ${text[opening]} on line ${lineOf(opening)} closed?`;
    const message = error.message.replace(" in block collection must be sufficiently indented and", " must");
    throw new UsageError(`${name}:${lineOf(offset)}: ${CAUSES[error.code] ?? message}.${hint}`);
  }
  if (second) {
    const place = `${name}:${lineOf(second.range[0])}`;
    throw new UsageError(`${place}: a second document starts here, and a config file holds only one.`);
  }
  return { contents: document?.contents, lineOf };
}

type Step = (this: LexerInternals, ...args: never[]) => Generator<string, unknown>;

/** The private parts of the library's lexer that we adjust. Its version is pinned, and it is bundled. */
interface LexerInternals {
  indentNext: number;
  buffer: string;
  pos: number;
  parseFlowCollection: Step;
  parseQuotedScalar: Step;
  pushUntil: Step;
  pushToIndex(end: number, allowEmpty: boolean): Generator<string, number>;
}

const ALIAS_AS_KEY = /\*[\w-]+(?=:\s)/y;

/** Within brackets and quotes PyYAML ignores indentation, and it ends an alias at a colon. The library has no option for either. */
export function lenientLexer(yaml: typeof Yaml): Yaml.Lexer {
  const lexer = new yaml.Lexer();
  const internals = lexer as unknown as LexerInternals;
  for (const name of ["parseFlowCollection", "parseQuotedScalar"] as const) {
    const step = internals[name];
    internals[name] = function* () {
      const { indentNext } = this;
      this.indentNext = 0;
      const next = yield* step.call(this);
      this.indentNext = indentNext;
      return next;
    };
  }
  const { pushUntil } = internals;
  internals.pushUntil = function (...args) {
    ALIAS_AS_KEY.lastIndex = this.pos;
    if (!ALIAS_AS_KEY.test(this.buffer)) return pushUntil.apply(this, args);
    return this.pushToIndex(ALIAS_AS_KEY.lastIndex, false);
  };
  return lexer;
}

/** The last bracket or quote that opens above an error's line and reaches it. One left open fails only further down. */
function openingBefore(yaml: typeof Yaml, document: Yaml.Document, offset: number, lineOf: (at: number) => number) {
  let opening: number | undefined;
  yaml.visit(document, {
    Node(_key, node) {
      const isEnclosed = yaml.isScalar(node) ? node.type?.startsWith("QUOTE") : yaml.isCollection(node) && node.flow;
      const [start = 0, end = 0] = node.range ?? [];
      const spansError = lineOf(start) <= lineOf(offset) && lineOf(offset) <= lineOf(end);
      if (isEnclosed && spansError && lineOf(start) < lineOf(end) && (yaml.isScalar(node) || start < offset)) {
        opening = start;
      }
    },
  });
  return opening;
}
