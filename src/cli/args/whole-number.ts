import { InvalidArgumentError } from "commander";

/** A parser for a flag that takes a whole number. */
export function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Write a whole number, ${least} or more.`);
  };
}
