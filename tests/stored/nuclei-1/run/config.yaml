version: 1
task: nuclei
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
  sampling: balanced
  mix: join
  limit: null
  skip_unreadable: false
  workers: null
  classes: [a, b]
  tile_size: 32
  microns_per_pixel: 0.0
  published_fold: null
  mean: [0.0]
  std: [1.0]
model:
  name: hover_next
  backbone: {name: resnet10, width: 1, stem: standard, dilation: [false, false, false]}
  decoder_widths: [1, 1, 1, 2, 2]
  drop_path: 0.25
  frozen_for: "6 steps"
  pretrained: false
augment: [{name: mirror, chance: 0.5, horizontal: 0.5, vertical: 0.5}]
loss:
  name: ema
  gamma: 2.0
  instance_weight: 0.1
  vectors: smooth_l1
  label_smoothing: 0.0
postprocess:
  foreground: auto
  marker: auto
  search: null
  min_area: [10]
  max_area: [20000]
  max_hole: 50
  diagonal: false
  vote: probability
eval:
  f1_radius: 6.0
  f1_crop: null
  views: 0
  every: "2 steps"
  metric: loss
  batch_size: 16
  patience: null
  score_train: false
  test_each_best: false
  save_predictions: none
predict:
  microns_per_pixel: null
  tile_size: 256
  overlap: 8
  batch_size: 8
  region_tiles: 8
  pictures: 4
optimizer:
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
  clip_norm: 2.0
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
