import * as z from "zod";
import { type Dtype, dtypes } from "../../schemas/training.ts";
import { type Callback, defineCallback } from "../recipe/callback.ts";

/** Checks the type that the live model computes in. Where a program does not say, that of its parameters. */
export function precision(dtype: Dtype): Callback {
  return precisionCallback({ dtype });
}

export const precisionCallback = defineCallback("precision", z.strictObject({ dtype: z.enum(dtypes) }), {
  onTrainStart({ event, options: { dtype }, fail }) {
    const found = event.dtypes?.compute ?? event.dtypes?.parameters.join(" and ");
    if (!found) fail("the program did not report its types: pass the model to train_start");
    if (found !== dtype) fail(`the model computes in ${found}, not ${dtype}`);
    return `the model computes in ${dtype}`;
  },
});
