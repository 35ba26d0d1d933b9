version: 1
task: classification
seed: 0
data:
  path: ["/mnt/data.zip"]
  val: null
  test: null
  split: given
  val_fraction: 0.1
  test_fraction: 0.0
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
  classes: [a, b]
  multi_label: false
  label_columns: []
  uncertain: mask
  merge: common
  views: [PA, AP]
  image_size: 8
  image_width: null
  crop_fraction: 1.0
  multi_scale: {range: null, width_range: null, count: 5, multiple: 32}
  mean: [0.0]
  std: [0.5019607843137255]
  white_level: 4095
  resident: true
model:
  name: resnet10
  width: 1
  stem: small
  dilation: [false, false, false]
  dropout: 0.0
  frozen_norms: false
  frozen_stages: 0
  frozen_for: "0 steps"
  recompute: false
  conv_init: usual
  linear_init: usual
  conv_init_std: 0.02
  linear_init_std: 0.02
  pretrained: false
augment: [{name: padded_crop, padding: null}]
loss:
  name: cross_entropy
  label_smoothing: 0.0
  balanced: false
  class_weights: []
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
  batch_size: 4
  micro_batch_size: 2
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
