version: 1
task: classification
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
  format: auto
  classes: ["0", "1", "2"]
  multi_label: false
  label_columns: []
  uncertain: mask
  merge: common
  views: [PA, AP]
  image_size: 9
  image_width: 9
  shown_share: 1.0
  crop_fraction: 1.0
  multi_scale: {range: null, width_range: null, count: 5, multiple: 32}
  mean: [0.3785, 0.3921, 0.3805]
  std: [0.238, 0.2404, 0.2389]
  white_level: auto
  trained_sides: [9.0, 9.0]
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
  name: cross_entropy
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
  run_ahead: null
eval:
  every: "4 steps"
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
  augment: "3097abba"
  data.classes: "95ffc819"
  data.crop_fraction: "65cd2502"
  data.image_size: "28353a06"
  data.image_width: "28353a06"
  data.mean: a21d29cb
  data.multi_label: "43e71bbe"
  data.resident: "40bbd512"
  data.sampling: af9fe1a0
  data.shown_share: "65cd2502"
  data.split: a863f44f
  data.std: "6d38edc9"
  data.trained_sides: a7b5f469
  data.unscored: "2d068005"
  loss.name: "8f8f7566"
  model.stem: "3d9c35a7"
  train.deterministic: "40bbd512"
