# A golden plan, written by `recipe snapshot`.
recipe: llama3_8b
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
    global_batch_size: 512
    index_mapping_dir: null
    json_key: text
    micro_batch_size: 1
    paths: ["${package:dir}/data/sample.txt"]
    seed: 1234
    seq_length: 8192
    split: [95.0, 5.0]
    tokenizer: bytes
  model:
    _target_: recipe_worker.train.Decoder
    ffn_hidden_size: 14336
    hidden_size: 4096
    init_method_std: 0.01
    moe_router_topk: 0
    norm_epsilon: 1.0e-05
    num_attention_heads: 32
    num_experts: 0
    num_layers: 32
    num_query_groups: 8
    qkv_bias: false
    rotary_base: 500000.0
    seq_length: 8192
    tie_embeddings: false
    vocab_size: 128256
  optim:
    betas: [0.9, 0.95]
    clip_grad: 1.0
    eps: 1.0e-08
    groups: []
    lr: 0.0003
    offload: none
    prefetch_layers: 1
    scheduler:
      max_steps: 100000
      min_lr: 3.0e-05
      warmup_steps: 2000
    weight_decay: 0.1
  parallel:
    cp: 2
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
    max_iter: 100000
    precision: auto
    seed: 1234
    stop_on_step: null
    tensorboard: false
    val_check_interval: 2000
launcher:
  gpus_per_node: 8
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
  dp: 4
  gpus: 8
  grad_accumulation: 128
  mesh:
    names: [pp, dp_replicate, dp_shard, cp, tp]
    shape: [1, 1, 4, 2, 1]
  parameters: 8030261248
  save_schedule:
    every: 2000
    last_step: 100000
  tokens_per_step: 4194304
  total_tokens: 419430400000
  world_size: 8
