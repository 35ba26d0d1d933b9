version: 1
task: custom
seed: 0
data:
  path: ["/mnt/data.npz"]
  val: null
  test: null
  split: given
  val_fraction: 0.25
  test_fraction: 0.125
  split_seed: 0
  folds: null
  fold: 0
  split_column: null
  group: null
  shared_groups: refuse
  allow_leaks: false
  unscored: []
  sampling: shuffle
  mix: join
  limit: null
  skip_unreadable: false
  workers: null
model:
  name: "/mnt/lockstep-inputs/run-3a484e447379ccd6.pt"
  fingerprint: "3a484e447379ccd6"
  tied: []
  pretrained: false
  partial_weights: false
eval:
  maximize: []
  minimize: []
  every: "1 epoch"
  metric: loss
  batch_size: 128
  patience: null
  score_train: false
  test_each_best: false
  save_predictions: none
optimizer:
  name: adamw
  lr: 0.02
  weight_decay: 0.01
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
  batch_size: 6
  micro_batch_size: 3
  sync_norm: false
  precision: fp64
  deterministic: true
  threads: 1
  cpu_kernels: true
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
  skip_kernels: []
  run_ahead: null
checkpoint:
  every: "10 minutes"
  keep: 1
  keep_best: 0
log:
  every: "3 steps"
track:
  mlflow: null
  wandb: false
  project: null
  entity: null
  name: null
  tags: []
  files: [none]
settled:
  data.sampling: af9fe1a0
  data.split: a863f44f
  data.unscored: "2d068005"
  eval.metric: "51262943"
  model.fingerprint: "3c99a3ce"
  model.tied: "2d068005"
  train.deterministic: "40bbd512"
