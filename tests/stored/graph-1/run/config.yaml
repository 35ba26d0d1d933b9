version: 1
task: graph
seed: 0
data:
  path: ["/mnt/data.csv"]
  val: null
  test: null
  split: random
  val_fraction: 0.1
  test_fraction: 0.1
  split_seed: 0
  folds: null
  fold: 0
  group: null
  sampling: shuffle
  mix: join
  limit: null
  skip_unreadable: false
  workers: null
  format: auto
  smiles_column: null
  split_column: null
  targets: [weight]
  target_type: regression
  classes: []
  target_mean: [1091.4583]
  target_std: [28.182041]
  nodes: {sizes: [119, 5, 12, 12, 10, 6, 6, 2, 2], lowest: [0, 0, 0, 0, 0, 0, 0, 0, 0], attributes: 0, degrees: false}
  edges: {sizes: [5, 6, 2], lowest: [0, 0, 0], attributes: 0, degrees: false}
  rdkit: "2022.09.3"
model:
  name: gine
  width: 2
  layers: 2
  dropout: 0.5
  pooling: mean
  virtual_node: false
  residual: false
  pretrained: false
loss:
  name: mse
optimizer:
  name: adam
  lr: 0.001
  weight_decay: 0.0
  lr_batch_size: null
  decay_norms_and_biases: true
  adaptive_clip: null
  groups: []
  betas: [0.9, 0.999]
  eps: 1.0e-08
  amsgrad: false
  sam: none
  rho: 0.05
schedule:
  name: cosine
  duration: "8 steps"
  warmup: "0 steps"
  warmup_from: null
  pace: step_start
  stop_below: null
  min_lr: 0.0
train:
  duration: "4 steps"
  batch_size: 4
  micro_batch_size: 4
  sync_norm: false
  precision: fp64
  deterministic: true
  threads: 1
  compression: none
  slice_size: 4194304
  channels_last: true
  clip_norm: null
  ema_decay: null
  loss_scale: 65536.0
  loss_scale_interval: 2000
  max_skipped_steps: 10
  time_limit: never
  capture: true
  run_ahead: null
eval:
  every: "2 steps"
  metric: loss
  batch_size: 128
  patience: null
  score_train: false
  test_each_best: false
  save_predictions: none
checkpoint:
  every: "10 minutes"
  keep: 1
  keep_best: 0
log:
  every: "2 steps"
track:
  mlflow: null
  wandb: false
  project: lockstep
  entity: null
  name: null
  tags: []
  files: none
