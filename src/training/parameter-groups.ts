import type { ModelConfig, TrainingConfig } from "../../schemas/training.ts";
import { fnmatchPattern } from "../base/python-glob.ts";

type Group = TrainingConfig["optim"]["groups"][number];

/** The decoder's parameters, by the names that `optim.groups` matches. */
export function parameterNames(model: ModelConfig): string[] {
  const projections = ["gate_proj", "up_proj", "down_proj"];
  const block = [
    "input_layernorm.weight",
    ...["q", "k", "v", "o"].map((part) => `self_attn.${part}_proj.weight`),
    ...(model.qkv_bias ? ["q", "k", "v"].map((part) => `self_attn.${part}_proj.bias`) : []),
    ...(model.qk_norm ? ["q", "k"].map((part) => `self_attn.${part}_norm.weight`) : []),
    "post_attention_layernorm.weight",
    ...(model.num_experts > 0
      ? ["mlp.router.weight", ...projections.map((name) => `mlp.experts.${name}`)]
      : projections.map((name) => `mlp.${name}.weight`)),
  ];
  return [
    "embed_tokens.weight",
    ...Array.from({ length: model.num_layers }, (_, layer) => block.map((name) => `layers.${layer}.${name}`)).flat(),
    "norm.weight",
    ...(model.tie_embeddings ? [] : ["lm_head.weight"]),
  ];
}

/** Norms and biases get no weight decay, whatever their group. */
export function isDecayed(name: string): boolean {
  return !/(norm\.weight|\.bias)$/.test(name);
}

/** Finds the first of these groups whose pattern matches a parameter's name. */
export function groupFinder(groups: readonly Group[]): (name: string) => Group | undefined {
  const matchers = groups.map(({ pattern }) => fnmatchPattern(pattern));
  return (name) => groups[matchers.findIndex((matcher) => matcher.test(name))];
}
