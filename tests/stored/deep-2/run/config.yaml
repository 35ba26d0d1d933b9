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
  format: auto
  classes: [a, b]
  multi_label: false
  npy_is_one_image: auto
  label_columns: []
  uncertain: mask
  merge: common
  views: [PA, AP]
  image_size: 8
  image_width: 8
  shown_share: 1.0
  crop_fraction: 1.0
  multi_scale: {range: null, width_range: null, count: 5, multiple: 32}
  mean: [0.0]
  std: [0.5]
  channels: []
  slices: max
  frames: null
  axes: null
  scaling: percentiles
  percentiles: [0.1, 99.9]
  black_level: [104.07, 92.02]
  white_level: [3893.38, 3893.4]
  dicom_window: null
  channel_names: ["1", "2"]
  trained_spans: [2353.0, 2861.0]
  any_brightness: false
  trained_sides: [8.0, 8.0]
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
eval:
  accuracy_average: auto
  positive_class: null
  auc_classes: 100
  every: "2 steps"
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
  data.black_level: bbb3f053
  data.channel_names: "26bf5887"
  data.classes: a3af9924
  data.crop_fraction: "65cd2502"
  data.image_size: "664f427c"
  data.image_width: "664f427c"
  data.multi_label: "43e71bbe"
  data.resident: "40bbd512"
  data.sampling: af9fe1a0
  data.scaling: bc03dfab
  data.shown_share: "65cd2502"
  data.split: a863f44f
  data.test_fraction: "1982e3a7"
  data.trained_sides: ec41691f
  data.trained_spans: b3e02dc7
  data.unscored: "2d068005"
  data.white_level: "3f29df8e"
  loss.name: "8f8f7566"
  model.stem: "3d9c35a7"
  train.deterministic: "40bbd512"
