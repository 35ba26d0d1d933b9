version: 1
task: detection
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
  objects: boxes
  classes: [cell, dust]
  category_ids: [3, 8]
  images: null
  voc_origin: 0
  image_size: 34
  max_size: 56
  logs: {depth_step: auto, columns: auto, diameter: auto, patch_rows: 685, patch_stride: auto, sections: auto, max_dip: 90.0, gap_values: [-9999.0, -999.25]}
  mean: [0.2002, 0.1808, 0.1221]
  std: [0.2599, 0.229, 0.0644]
  white_level: 65535
  resident: true
model:
  name: detr
  backbone: {name: resnet10, width: 1, stem: standard, dilation: [false, false, false]}
  frozen_norms: true
  frozen_stages: 0
  width: 4
  heads: 2
  encoder_layers: 1
  decoder_layers: 1
  ffn_width: 4
  queries: 5
  dropout: 0.1
  pre_norm: false
  positions: sine
  position_cells: 50
  pretrained: false
augment: [{name: flip, horizontal: 0.5, vertical: 0.0}, {name: random_crop, chance: 0.5, sides: [0.64, 1.5]}, {name: random_resize, scale: [0.6, 1.0]}]
loss:
  name: cross_entropy
  gamma: 2.0
  no_object_weight: 0.1
  distance: l1
  auxiliary: true
  weights: {class: 1.0, distance: 5.0, giou: 2.0}
  costs: {class: 1.0, distance: 5.0, giou: 2.0}
  sinusoid: {depth: 1.0, dip: 1.0, azimuth: 1.0, periodic: true}
optimizer:
  backbone_lr_factor: 1.0
  name: adamw
  lr: 0.0001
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
eval:
  min_score: 0.5
  pictures: 100
  every: "2 steps"
  metric: loss
  batch_size: 8
  patience: null
  score_train: false
  test_each_best: false
  save_predictions: best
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
  clip_norm: 0.1
  ema_decay: null
  loss_scale: 65536.0
  loss_scale_interval: 2000
  max_skipped_steps: 10
  time_limit: never
  capture: true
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
  project: lockstep
  entity: null
  name: null
  tags: []
  files: none
