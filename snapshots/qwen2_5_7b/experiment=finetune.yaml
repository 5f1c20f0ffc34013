# A golden plan, written by `recipe snapshot`.
recipe: qwen2_5_7b
option: "experiment=finetune"
config:
  checkpoint:
    async: false
    filename: model
    load_from: models/Qwen2.5-7B
    save_last: true
    save_top_k: 2
    writer_threads: 2
  data:
    _target_: recipe_worker.data.TokenData
    global_batch_size: 32
    index_mapping_dir: null
    json_key: text
    micro_batch_size: 1
    paths: ["${package:dir}/data/sample.txt"]
    seed: 1234
    seq_length: 2048
    split: [95.0, 5.0]
    tokenizer: models/Qwen2.5-7B
  model:
    _target_: recipe_worker.train.Decoder
    ffn_hidden_size: 18944
    hidden_size: 3584
    init_method_std: 0.02
    moe_router_topk: 0
    norm_epsilon: 1.0e-06
    num_attention_heads: 28
    num_experts: 0
    num_layers: 28
    num_query_groups: 4
    qkv_bias: true
    rotary_base: 1000000.0
    seq_length: 2048
    tie_embeddings: false
    vocab_size: 152064
  optim:
    betas: [0.9, 0.95]
    clip_grad: 1.0
    eps: 1.0e-08
    groups: []
    lr: 5.0e-06
    offload: none
    prefetch_layers: 1
    scheduler:
      max_steps: 1000
      min_lr: 5.0e-07
      warmup_steps: 100
    weight_decay: 0.1
  parallel:
    cp: 1
    dp_replicate: 1
    dp_shard: -1
    ep: 1
    etp: null
    loss_parallel: false
    offload_params: false
    order: tp-cp-ep-dp-pp
    pipeline_dtype: null
    pp: 1
    sequence_parallel: false
    tp: 1
    vpp: 1
  trainer:
    compile: false
    device: auto
    limit_val_batches: 2
    max_iter: 1000
    precision: auto
    seed: 1234
    stop_on_step: null
    tensorboard: false
    val_check_interval: 100
launcher:
  gpus_per_node: 8
  max_restarts: 0
  mode: rank
  nodes: 1
  requires:
    files: ["${package:dir}/data/sample.txt", models/Qwen2.5-7B]
    min_gpus: 0
task:
  instantiate: false
  kind: python_function
  target: recipe_worker.train.main
callbacks:
  checkpointLayout: {}
  finiteLoss: {}
  optimizerGroups: {}
  stepCounts: {}
derived:
  dp: 8
  gpus: 8
  grad_accumulation: 4
  mesh:
    names: [pp, dp_replicate, dp_shard, cp, tp]
    shape: [1, 1, 8, 1, 1]
  parameters: 7615616512
  save_schedule:
    every: 100
    last_step: 1000
  tokens_per_step: 65536
  total_tokens: 65536000
  world_size: 8
