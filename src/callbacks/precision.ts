import * as z from "zod";
import { type Dtype, dtypes } from "../../schemas/training.ts";
import { type Callback, defineCallback } from "../recipe/callback.ts";

/**
 * Checks that the model computes in `dtype`, which is `fp32`, `bf16` or `fp16`. If the program does not report the type
 * that it computes in, the type of the parameters is checked.
 */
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
