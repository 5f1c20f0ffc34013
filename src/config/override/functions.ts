import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { MAX_POINTS } from "../limits.ts";
import { isInteger, isNumeric, readNumber, type Scalar, toFloat, toInteger } from "../values.ts";
import {
  isSweep,
  type Sweep,
  toWritten,
  type Written,
  type WrittenScalar,
  writtenDict,
  writtenList,
} from "./written.ts";

type Element = Written | Sweep;
export interface Argument {
  keyword: string | undefined;
  value: Element;
}
type Keywords = Partial<Record<string, Element>>;

const FUNCTIONS: Record<string, { keywords: string[]; call(args: Element[], named: Keywords): Element }> = {
  choice: { keywords: [], call: choice },
  range: { keywords: ["start", "stop", "step"], call: range },
  glob: { keywords: ["include", "exclude"], call: glob },
  sort: { keywords: ["sweep", "list", "reverse"], call: sort },
  shuffle: { keywords: ["sweep", "list"], call: shuffle },
  tag: { keywords: ["sweep"], call: tag },
  interval: { keywords: ["start", "end"], call: interval },
  int: cast("int", toInt),
  float: cast("float", ({ value }) => {
    const number = typeof value === "string" ? readNumber(value) : value;
    return number === null || number === undefined ? undefined : toFloat(Number(number));
  }),
  // Hydra prints the parsed float, which turns the version 3.10 into 3.1.
  str: cast("str", ({ value, bare, source }) => {
    if (value === null) return undefined;
    return isNumeric(value) && !isInteger(value) ? (bare ?? source) : String(value);
  }),
  bool: cast("bool", ({ value }) => {
    if (typeof value === "string") return /^(true|false)$/i.test(value) ? value.length === 4 : undefined;
    return value === null ? undefined : Number(value) !== 0;
  }),
};

/** Evaluates one of the grammar's functions. */
export function callFunction(name: string, args: Argument[]): Element {
  const known = Object.hasOwn(FUNCTIONS, name) ? FUNCTIONS[name] : undefined;
  if (!known) {
    const advice = `${offer(name, Object.keys(FUNCTIONS))} If this is text, put it in quotes that the shell keeps.`;
    throw new UsageError(`there is no function ${name}(). ${advice}`);
  }
  const named: Keywords = {};
  const positional: Element[] = [];
  for (const { keyword, value } of args) {
    if (keyword === undefined && Object.keys(named).length > 0) {
      throw new UsageError(`in ${name}(), named arguments must come last`);
    }
    if (keyword === undefined) positional.push(value);
    else if (known.keywords.includes(keyword)) named[keyword] = value;
    else throw new UsageError(`${name}() has no argument ${keyword}. ${offer(keyword, known.keywords)}`);
  }
  if (args.length === 0) throw new UsageError(`${name}() needs an argument`);
  return known.call(positional, named);
}

function choice(args: Element[]): Element {
  if (args.some(isSweep)) throw new UsageError("a sweep cannot be part of another sweep");
  return { kind: "sweep", options: args as Written[] };
}

function range(args: Element[], named: Keywords): Element {
  const [first = named.start, second = named.stop, third = named.step] = args;
  const bounds = [second ? first : toWritten(0), second ?? first, third ?? toWritten(1)].map((bound) => {
    if (
      args.length <= 3 &&
      bound?.kind === "scalar" &&
      isNumeric(bound.value) &&
      Number.isFinite(Number(bound.value))
    ) {
      return bound.value;
    }
    throw new UsageError("range() takes finite numbers: range(stop), range(start,stop) or range(start,stop,step)");
  });
  // Counting in the smallest decimal place that was typed gives 0.3, not 0.30000000000000004.
  const decimals = bounds.map((bound) => {
    const [digits = "", exponent] = (isInteger(bound) ? `${bound}e0` : Number(bound).toExponential()).split("e");
    return { digits: BigInt(digits.replace(".", "")), power: Number(exponent) - (digits.split(".")[1]?.length ?? 0) };
  });
  const unit = Math.min(...decimals.map(({ power }) => power));
  const [start = 0n, stop = 0n, step = 0n] = decimals.map(({ digits, power }) => digits * 10n ** BigInt(power - unit));
  if (step === 0n) throw new UsageError("the step of range() cannot be 0");
  const count = (stop - start + step - (step > 0n ? 1n : -1n)) / step;
  if (count <= 0n) throw new UsageError("this range is empty, so nothing would run. Its stop is not included");
  if (count > MAX_POINTS) throw new UsageError(`this range has ${count} values, over the limit of 100,000 points`);
  const options = Array.from({ length: Number(count) }, (_, index) => {
    const units = start + BigInt(index) * step;
    return toWritten(bounds.every(isInteger) ? toInteger(units) : toFloat(Number(`${units}e${unit}`)));
  });
  const [from, to, by] = bounds.map(Number) as [number, number, number];
  const steps = { start: from, stop: to, step: by, isInteger: bounds.every(isInteger) };
  return { kind: "sweep", options, isRange: true, steps };
}

function interval(args: Element[], named: Keywords): Element {
  const [first = named.start, second = named.end] = args;
  const [low, high] = [first, second].map((bound) =>
    bound?.kind === "scalar" && isNumeric(bound.value) ? Number(bound.value) : Number.NaN,
  ) as [number, number];
  if (args.length > 2 || !Number.isFinite(high - low) || low >= high) {
    throw new UsageError("interval() takes two finite numbers, the lower one first, as in interval(0,0.5)");
  }
  return { kind: "interval", low, high, isInteger: false, isLog: false };
}

function tag(args: Element[], named: Keywords): Element {
  const sweep = sweepOf(named.sweep ?? args.at(-1));
  const isLog = args.some((arg) => arg.kind === "scalar" && arg.value === "log");
  return sweep.kind === "interval" && isLog ? { ...sweep, isLog } : sweep;
}

function glob([first, second]: Element[], { include = first, exclude = second }: Keywords): Element {
  const patterns = (given: Element | undefined): string[] =>
    (given?.kind === "list" ? given.items : given ? [given] : []).map((item) => {
      if (item.kind !== "scalar") throw new UsageError("glob() takes patterns, as in glob(*,exclude=[big*,old])");
      return item.bare ?? String(item.value);
    });
  return { kind: "glob", include: patterns(include), exclude: patterns(exclude) };
}

function sort(args: Element[], named: Keywords): Element {
  const { reverse = toWritten(false) } = named;
  if (reverse.kind !== "scalar" || typeof reverse.value !== "boolean") throw new UsageError("reverse is true or false");
  const sign = reverse.value ? -1 : 1;
  return reorder(subjectOf(args, named), (items) => items.toSorted((a, b) => sign * compare(a, b)));
}

function compare(a: Written, b: Written): number {
  if (a.kind === "list" && b.kind === "list") {
    const orders = a.items.map((item, index) => (b.items[index] ? compare(item, b.items[index]) : 1));
    return orders.find((order) => order !== 0) ?? a.items.length - b.items.length;
  }
  const [left, right] = [a, b].map((item) => (item.kind === "scalar" ? item.value?.valueOf() : undefined));
  if (left === undefined || right === undefined || (typeof left === "string") !== (typeof right === "string")) {
    throw new UsageError(`sort() cannot compare ${a.source} with ${b.source}`);
  }
  return left < right ? -1 : left > right ? 1 : 0;
}

function shuffle(args: Element[], named: Keywords): Element {
  const subject = subjectOf(args, named);
  if (subject.kind === "list") throw new UsageError("shuffling a list would give another plan each time. Write it out");
  const drawn = (items: Written[]) => items.map((item) => ({ item, place: Math.random() }));
  return reorder(subject, (items) =>
    drawn(items)
      .sort((a, b) => a.place - b.place)
      .map(({ item }) => item),
  );
}

function reorder(subject: Element, order: (items: Written[]) => Written[]): Element {
  if (subject.kind === "glob") throw new UsageError("glob() is already sorted, and cannot be reordered");
  if (subject.kind === "interval") throw new UsageError("an interval() has no values to reorder");
  if (subject.kind === "sweep") return { ...subject, options: order(subject.options), steps: undefined };
  return subject.kind === "list" ? writtenList(order(subject.items)) : subject;
}

/** What a function acts on: its one argument, or several as a sweep. */
function subjectOf(args: Element[], named: Keywords): Element {
  const subject = named.sweep ?? named.list ?? named.value ?? (args.length > 1 ? choice(args) : args[0]);
  if (!subject) throw new UsageError("the function has nothing to act on");
  return subject;
}

function sweepOf(element: Element | undefined): Sweep {
  if (isSweep(element)) return element;
  throw new UsageError("the last argument of tag() must be a sweep");
}

function cast(name: string, convert: (scalar: WrittenScalar) => Scalar | undefined): (typeof FUNCTIONS)[string] {
  const each = (item: Written): Written => {
    if (item.kind === "list") return writtenList(item.items.map(each));
    if (item.kind === "dict") return writtenDict(new Map([...item.entries].map(([key, value]) => [key, each(value)])));
    const converted = convert(item);
    if (converted === undefined) throw new UsageError(`${name}() cannot convert ${item.source}`);
    return toWritten(converted);
  };
  return {
    keywords: ["value"],
    call(args, named) {
      const subject = subjectOf(args, named);
      if (!isSweep(subject)) return each(subject);
      if (subject.kind === "interval") {
        if (name !== "int" && name !== "float") throw new UsageError(`${name}() cannot convert an interval`);
        const bound = name === "int" ? Math.trunc : Number;
        return { ...subject, low: bound(subject.low), high: bound(subject.high), isInteger: name === "int" };
      }
      if (subject.kind === "glob" || (subject.isRange && name !== "int" && name !== "float")) {
        throw new UsageError(`${name}() cannot convert a ${subject.kind === "glob" ? "glob" : "range"}`);
      }
      return { ...subject, options: subject.options.map(each), steps: undefined };
    },
  };
}

function toInt({ value }: WrittenScalar): Scalar | undefined {
  if (typeof value === "string") return [readNumber(value)].find(isInteger);
  if (isInteger(value)) return value;
  return value !== null && Number.isFinite(Number(value)) ? toInteger(BigInt(Math.trunc(Number(value)))) : undefined;
}
