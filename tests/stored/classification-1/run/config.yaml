version: 1
task: classification
seed: 0
data:
  path: ["/data/data.npz"]
  val: null
  test: null
  split: given
  val_fraction: 0.25
  test_fraction: 0.125
  split_seed: 0
  folds: null
  fold: 0
  group: null
  limit: null
  skip_unreadable: false
  workers: null
  format: auto
  classes: ["0", "1", "2"]
  image_size: 9
  crop_fraction: 1.0
  mean: [0.0]
  std: [0.5019607843137255]
  resident: true
model:
  name: resnet10
  width: 1
  stem: small
  dropout: 0.0
augment: [{name: padded_crop, padding: null}, {name: flip, horizontal: 0.5, vertical: 0.0}]
loss:
  name: cross_entropy
  label_smoothing: 0.0
optimizer:
  name: adamw
  lr: 0.02
  weight_decay: 0.01
  groups: []
  betas: [0.9, 0.999]
  eps: 1.0e-08
  amsgrad: false
schedule:
  name: cosine
  duration: "8 steps"
  warmup: "0 steps"
  warmup_from: null
  min_lr: 0.0
train:
  duration: "4 steps"
  batch_size: 6
  micro_batch_size: 3
  precision: fp64
  deterministic: true
  threads: 1
  compression: none
  channels_last: true
  clip_norm: null
  ema_decay: 0.5
  loss_scale: 65536.0
  loss_scale_interval: 2000
  max_skipped_steps: 10
  capture: true
  run_ahead: null
eval:
  every: "1 epoch"
  batch_size: 128
  patience: null
  metric: loss
checkpoint:
  every: "10 minutes"
  keep: 1
log:
  every: "3 steps"
