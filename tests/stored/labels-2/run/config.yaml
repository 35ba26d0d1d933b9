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
  format: auto
  classes: [a, b, c]
  multi_label: true
  label_columns: []
  uncertain: mask
  merge: common
  views: [PA, AP]
  image_size: 12
  image_width: 12
  shown_share: 1.0
  crop_fraction: 1.0
  multi_scale: {range: null, width_range: null, count: 5, multiple: 32}
  mean: [0.5093, 0.5091, 0.4874]
  std: [0.2326, 0.2374, 0.2349]
  white_level: auto
  trained_sides: [12.0, 12.0]
  any_size: false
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
  partial_weights: false
augment: [{name: padded_crop, padding: null}, {name: flip, horizontal: 0.5, vertical: 0.0}]
loss:
  name: bce
  label_smoothing: 0.0
  balanced: false
  class_weights: []
optimizer:
  name: sgd
  lr: 0.05
  weight_decay: 0.0005
  lr_batch_size: null
  decay_norms_and_biases: true
  adaptive_clip: null
  groups: []
  momentum: 0.9
  dampening: 0.0
  nesterov: false
  sam: none
  rho: 0.05
schedule:
  name: constant
  duration: auto
  warmup: "0 steps"
  warmup_from: null
  pace: step_start
  stop_below: null
train:
  duration: "4 steps"
  batch_size: 4
  micro_batch_size: 4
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
eval:
  every: "2 steps"
  metric: accuracy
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
  project: null
  entity: null
  name: null
  tags: []
  files: [none]
settled:
  augment: "3097abba"
  data.classes: "0fdc351a"
  data.crop_fraction: "65cd2502"
  data.image_size: "7ecd2e57"
  data.image_width: "7ecd2e57"
  data.mean: da391919
  data.multi_label: "40bbd512"
  data.resident: "40bbd512"
  data.sampling: af9fe1a0
  data.shown_share: "65cd2502"
  data.split: a863f44f
  data.std: "744b58ac"
  data.test_fraction: "1982e3a7"
  data.trained_sides: "6ae04cac"
  data.unscored: "2d068005"
  loss.name: fe087197
  model.stem: "3d9c35a7"
  train.deterministic: "40bbd512"
  train.micro_batch_size: e2891102
