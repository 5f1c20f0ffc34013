import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { offer } from "../base/suggest.ts";
import { counted, some } from "../base/wording.ts";
import { showValue } from "../config/values.ts";
import { defineCallback } from "../recipe/callback.ts";

const attributes = z
  .record(z.string(), z.unknown())
  .refine((given) => Object.keys(given).length > 0, { error: "name at least one attribute" });

/**
 * Checks the model that the program built against the given values, such as `{ num_layers: 12 }`. Each value must match
 * in every module whose config has that key, and at least one module must have the key.
 */
export const modelAttributes = defineCallback("modelAttributes", attributes, {
  onTrainStart({ event, options, fail }) {
    const modules = Object.entries(event.modules ?? {});
    if (modules.length === 0) fail("the program reported no module that has a config");
    const problems = Object.entries(options).flatMap(([key, wanted]) => {
      const holders = modules.filter(([, config]) => Object.hasOwn(config, key));
      if (holders.length === 0) {
        const known = new Set(modules.flatMap(([, config]) => Object.keys(config)));
        return `no module has ${key}. ${offer(key, [...known])}`;
      }
      const wrong = holders.filter(([, config]) => !isDeepStrictEqual(config[key], wanted));
      const found = wrong.map(([name, config]) => `${showValue(config[key])} in ${name || "the model"}`);
      return wrong.length > 0 ? `${key} should be ${showValue(wanted)}, and is ${some(found)}` : [];
    });
    if (problems.length > 0) fail(problems.join("; "));
    return `checked ${some(Object.keys(options))} in ${counted(modules.length, "module")}`;
  },
});
