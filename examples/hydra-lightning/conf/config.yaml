defaults:
  - loader: resumable
  - optimizer: adamw
  - _self_

seed: 0
width: 32
samples: 256
batch_size: 16

trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: 24
  enable_progress_bar: false
  logger: false
  callbacks:
    - _target_: lightning.pytorch.callbacks.ModelCheckpoint
      dirpath: ${hydra:runtime.output_dir}/checkpoints
      monitor: val/loss
      save_last: true

hydra:
  job:
    name: wave
    env_set:
      OMP_NUM_THREADS: "1"
