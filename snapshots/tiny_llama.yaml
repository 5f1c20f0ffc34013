# A golden plan, written by `recipe snapshot`.
recipe: tiny_llama
config:
  checkpoint:
    async: false
    filename: model
    load_from: null
    save_last: true
    save_top_k: 2
    writer_threads: 2
  data:
    _target_: recipe_worker.data.TokenData
    global_batch_size: 8
    index_mapping_dir: null
    json_key: text
    micro_batch_size: 2
    paths: ["${package:dir}/data/sample.txt"]
    seed: 1234
    seq_length: 32
    split: [95.0, 5.0]
    tokenizer: bytes
  model:
    _target_: recipe_worker.train.Decoder
    ffn_hidden_size: 192
    hidden_size: 64
    init_method_std: 0.023
    moe_router_topk: 0
    norm_epsilon: 1.0e-05
    num_attention_heads: 8
    num_experts: 0
    num_layers: 4
    num_query_groups: 4
    qkv_bias: false
    rotary_base: 500000.0
    seq_length: 32
    tie_embeddings: false
    vocab_size: 512
  optim:
    betas: [0.9, 0.95]
    clip_grad: 1.0
    eps: 1.0e-08
    groups: []
    lr: 0.003
    offload: none
    prefetch_layers: 1
    scheduler:
      max_steps: 10
      min_lr: 0.0003
      warmup_steps: 1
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
    max_iter: 10
    precision: auto
    seed: 1234
    stop_on_step: null
    tensorboard: false
    val_check_interval: 10
launcher:
  max_restarts: 0
  mode: rank
  nodes: 1
  requires:
    files: ["${package:dir}/data/sample.txt"]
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
  dp: 1
  gpus: 1
  grad_accumulation: 4
  mesh:
    names: [pp, dp_replicate, dp_shard, cp, tp]
    shape: [1, 1, 1, 1, 1]
  parameters: 262720
  save_schedule:
    every: 10
    last_step: 10
  tokens_per_step: 256
  total_tokens: 2560
  world_size: 1
