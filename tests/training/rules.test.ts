import { compile } from "recipe-run";
import { expect, test } from "vitest";
import tiny from "../../recipes/tiny_llama.ts";

/** `ranks=N` stands for the launcher's key, and a bare axis for its key in `parallel`. */
function plan(text) {
  const overrides = text
    .split(" ")
    .map((word) => word.replace(/^ranks=/, "launcher.nproc_per_node=").replace(/^\w+=/, "parallel.$&"));
  return compile(tiny, overrides);
}

function refusal(text) {
  try {
    plan(text);
  } catch (error) {
    expect(error.exitCode).toBe(2);
    return error.message;
  }
  return "accepted";
}

const chat = "data.format=chat data.paths=[chats/] data.tokenizer=hf://a/b";
const moe = "model.num_experts=4";

test.each([
  [
    "ranks=4 data.micro_batch_size=5 data.global_batch_size=64",
    "data.global_batch_size",
    "64 is not a multiple of 5 x 4",
    "Use 60 or 80",
  ],
  ["tp=2", "parallel.tp", "world size of 1 is not a multiple of 2", "Use 1, or launch 2 ranks"],
  ["ranks=6 tp=2 cp=2", "parallel.", "world size of 6 is not a multiple of 2 x 2", "4 or 8 ranks"],
  ["ranks=4 dp_shard=2", "parallel.dp_shard", "the world size is 4", "Use 4, or -1"],
  ["ranks=4 dp_replicate=3", "parallel.dp_replicate", "Use 2 or 4"],
  ["dp_shard=0", "parallel.dp_shard", "-1 for the rest"],
  ["tp=0", "parallel.tp"],
  [`${moe} ranks=2 tp=2 ep=2`, "parallel.ep", "world size of 2 is not a multiple of 2 x 2"],
  [`${moe} ranks=4 pp=2 ep=2 order=tp-cp-ep-pp-dp`, "parallel.order", "Use tp-cp-ep-dp-pp"],
  ["model.hidden_size=60", "model.hidden_size", "Use 48 or 64"],
  ["model.hidden_size=72", "model.hidden_size", "head size 9", "Use 64 or 80"],
  ["model.num_query_groups=3", "model.num_query_groups", "3 does not divide 8", "Use 2 or 4"],
  ["model.head_size=7", "model.head_size", "Use 6 or 8"],
  ["model.rope_scaling.factor=8 model.rope_scaling.low_freq_factor=4", "high_freq_factor", "Use more than 4"],
  ["model.seq_length=16", "data.seq_length", "set model.seq_length=32"],
  ["model.vocab_size=200", "model.vocab_size", "Use 256 or more"],
  ["ranks=8 tp=8", "parallel.tp", "8 does not divide 4 (model.num_query_groups). Use 4."],
  ["ranks=4 tp=4 model.ffn_hidden_size=190", "parallel.tp", "190 (model.ffn_hidden_size). Use 2."],
  ["ranks=4 tp=4 sequence_parallel=true data.seq_length=30", "data.seq_length", "Use 28 or 32"],
  ["ranks=8 tp=4 cp=2 sequence_parallel=true data.seq_length=36", "data.seq_length", "Use 32 or 40"],
  ["ranks=2 cp=2 data.seq_length=34", "data.seq_length", "Use 32 or 36"],
  ["ranks=3 pp=3", "parallel.pp", "3 does not divide 4 (model.num_layers). Use 2 or 4."],
  ["ranks=2 pp=2 vpp=3", "parallel.vpp", "Use 2."],
  ["ranks=2 pp=2 vpp=2 data.global_batch_size=6", "data.global_batch_size", "a multiple of 2", "Use 4 or 8"],
  ["ranks=4 pp=4 data.global_batch_size=6", "data.global_batch_size", "at least 4", "Use 8"],
  ["ranks=2 pp=2 model.tie_embeddings=true", "model.tie_embeddings"],
  ["model.num_experts=3 ranks=2 ep=2", "parallel.ep", "2 does not divide 3 (model.num_experts)"],
  [`${moe} ranks=2 dp_replicate=2 ep=2`, "parallel.ep", "dp_shard x cp x tp"],
  [`${moe} ranks=2 etp=2 model.ffn_hidden_size=191`, "parallel.etp", "191"],
  [`${moe} model.moe_router_topk=5`, "model.moe_router_topk", "Use 4"],
  ["optim.scheduler.min_lr=1", "optim.scheduler.min_lr", "Use 0.003 or less"],
  ["optim.scheduler.warmup_steps=10", "optim.scheduler.warmup_steps", "Use 9 or less"],
  ["optim.scheduler.max_steps=5", "optim.scheduler.max_steps", "Use 10"],
  ["trainer.stop_on_step=11", "trainer.stop_on_step", "Use 10 or less"],
  ["trainer.val_check_interval=0", "trainer.val_check_interval"],
  ["trainer.limit_val_batches=0", "checkpoint.save_top_k", "no validation to rank"],
  ["data.split=[1,0]", "data.split", "nothing to validate on"],
  ["data.split='0,1,1'", "data.split", "nothing to train on"],
  ["data.weights=[1,2]", "data.weights", "data.paths has 1 path"],
  ["data.validation_paths=[v.txt] data.split=[9,1]", "data.split", "has no effect"],
  ["data.validation_paths=[v.txt] trainer.limit_val_batches=0", "data.validation_paths", "never validates"],
  ["data.format=chat data.paths=[a.json,b.txt]", "data.paths.1", "cannot hold conversations", "has no chat template"],
  [`${chat} ranks=2 pp=2`, "parallel.pp", "cannot keep packed conversations apart"],
  [`${chat} ranks=2 cp=2`, "parallel.cp", "cannot keep packed conversations apart"],
  ["optim.scheduler.kind=constant optim.scheduler.min_lr=0", "optim.scheduler.min_lr", "has no effect"],
  ["optim.scheduler.kind=wsd optim.scheduler.decay_steps=10", "optim.scheduler.decay_steps", "Use 9 or less"],
  ["trainer.skip_steps=[[5,3],11]", "Use [3,5]", "the run ends before step 11"],
  ["checkpoint.every_n_minutes=5 checkpoint.save_last=false", "checkpoint.every_n_minutes", "has no effect"],
  ["data.paths=[0.3,web,0.7,books]", "data.paths", "blend weights"],
  ["optim.groups=[{pattern:'*norm*',wd_mult:1}]", "optim.groups.0.wd_mult", "*norm* takes only norms and biases"],
  ["model.qkv_bias=true optim.groups=[{pattern:'*.weight'},{pattern:'*attn*',wd_mult:2}]", "optim.groups.1.wd_mult"],
  ["checkpoint.filename=a/b", "checkpoint.filename", "no slash"],
  ["launcher.mode=node", "launcher.mode"],
  ["model._target_=my.Model", "model._target_", "trains only recipe_worker.train.Decoder"],
  ["~model._target_", "model._target_", "smallLlama()"],
  ["~data._target_", "data._target_", "trainData()"],
  ["+model._partial_=true", "model._partial_", "Leave this out"],
  ["+data._args_=[1]", "data._args_", "Leave this out"],
  ["ranks=4 launcher.gpus_per_node=2", "launcher.gpus_per_node", "a node runs 4. Use 4"],
  ["trainer.device=cuda launcher.gpus_per_node=0", "launcher.gpus_per_node", "Use 1"],
  ["ranks=2 pp=2 pipeline_dtype=fp16", "parallel.pipeline_dtype", "set trainer.precision=fp16"],
  ...[
    "parallel.sequence_parallel=true",
    "parallel.loss_parallel=true",
    "parallel.vpp=2",
    "parallel.pipeline_dtype=bf16",
    "parallel.etp=1",
    "parallel.ep=2",
    "model.moe_router_topk=1",
    "optim.prefetch_layers=2",
    "optim.scheduler.decay_steps=2",
    "model.moe_aux_loss_coeff=0.01",
  ].map((override) => [`ranks=2 ${override}`, override.split("=")[0], "has no effect"]),
])("%s is refused, with the key and the way out", (overrides, ...parts) => {
  const message = refusal(overrides);
  expect(message).not.toBe("accepted");
  for (const part of parts) expect(message).toContain(part);
});

test.each([
  "ranks=8 tp=2 pp=2 cp=2 sequence_parallel=true loss_parallel=true",
  "ranks=8 tp=2 pp=2 order=tp-cp-ep-pp-dp",
  "ranks=4 dp_replicate=2 dp_shard=2",
  `${chat} ranks=4 tp=2`,
  "data.format=chat data.paths=[${cluster:data}/a] data.weights=[1] data.tokenizer=${cluster:data}/b",
  "data.paths=[a/,b/*.gz] data.weights=[3,1] data.validation_paths=[v.txt] data.split=[1,0]",
  "optim.scheduler.kind=constant trainer.skip_steps=[2,[4,10]] checkpoint.every_n_steps=3",
  "model.hidden_size=60 model.head_size=16 model.rope_scaling.factor=8",
  "ranks=2 pp=2 data.global_batch_size=6",
  "ranks=2 pp=2 vpp=2 pipeline_dtype=bf16",
  "ranks=2 pp=2 pipeline_dtype=fp16 trainer.precision=fp16",
  "ranks=4 launcher.gpus_per_node=0",
  "ranks=4 launcher.gpus_per_node=2 trainer.device=cpu",
  "ranks=4 cp=4 data.global_batch_size=2",
  `${moe} ranks=4 tp=2 ep=4 etp=1`,
  "trainer.limit_val_batches=0 checkpoint.save_top_k=0 data.split=[1,0]",
  "data.tokenizer=${cluster:data}/sp.model",
  "optim.groups=[{pattern:'norm*',lr_mult:2},{pattern:'*norm*',wd_mult:0},{pattern:'layers.*',wd_mult:2}]",
])("%s is accepted", (overrides) => {
  expect(refusal(overrides)).toBe("accepted");
});

test("every problem is reported at once, a schema's among the rules'", () => {
  const message = refusal("model.num_query_groups=3 data.global_batch_size=7 optim.lr=-1 trainer.stop_on_step=99");
  for (const key of ["model.num_query_groups", "data.global_batch_size", "optim.lr", "trainer.stop_on_step"]) {
    expect(message).toContain(key);
  }
});
