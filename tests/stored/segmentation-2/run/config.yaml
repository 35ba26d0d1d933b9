version: 1
task: segmentation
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
  test_on_fold: false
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
  classes: [background, "1", "2"]
  tile_size: 32
  microns_per_pixel: 0.0
  trust_tags: true
  channels: []
  slices: null
  frames: null
  axes: null
  scaling: "8-bit"
  percentiles: [0.1, 99.9]
  black_level: auto
  white_level: auto
  dicom_window: null
  channel_names: auto
  trained_spans: auto
  any_brightness: false
  mean: [0.0]
  std: [1.0]
  binary: false
  values: ["0", "1", "2"]
  ignore: ["255"]
  undrawn: background
  images: null
model:
  backbone: {name: resnet10, width: 1, stem: standard, dilation: [false, false, false]}
  decoder_widths: [1, 1, 1, 2, 2]
  drop_path: 0.1
  frozen_for: "0 steps"
  name: unet
  pretrained: false
  partial_weights: false
augment: [{name: mirror, chance: 0.5, horizontal: 0.5, vertical: 0.5}]
loss:
  name: cross_entropy
  dice_weight: 1.0
  class_weights: null
predict:
  microns_per_pixel: null
  tile_size: 512
  overlap: 128
  batch_size: 4
  region_tiles: 6
  pictures: 4
optimizer:
  name: adamw
  lr: 0.02
  weight_decay: 0.0001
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
  cpu_kernels: true
  compression: none
  slice_size: 4194304
  channels_last: true
  clip_norm: 2.0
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
  metric: loss
  batch_size: 8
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
  data.classes: "75feb7d0"
  data.ignore: "2df9b6d7"
  data.mean: "2f9a46e9"
  data.microns_per_pixel: "1982e3a7"
  data.sampling: af9fe1a0
  data.scaling: a702b2f3
  data.split: a863f44f
  data.std: "98b0ec12"
  data.test_fraction: "1982e3a7"
  data.tile_size: d76a3f83
  data.unscored: "2d068005"
  data.values: "95ffc819"
  model.backbone.stem: edc98072
  train.deterministic: "40bbd512"
