defaults:
  - optimizer: plain
  - _self_

trainer:
  steps: 20
  num_nodes: 1
goal: 3.0
start: ${halve:${goal}}
user: ${oc.env:USER,nobody}
checkpoint_dir: ${hydra:runtime.output_dir}/checkpoints
ckpt_path: null
