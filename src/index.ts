export * as z from "zod";
export * from "./callbacks/public.ts";
export * from "./diff/public.ts";
export * from "./plan/public.ts";
export * from "./training/public.ts";
export * from "./training-recipe.ts";
