"""Configs of the trainers that `convert` reads."""

CVNETS = """
taskname: '+ AFFNet'
common: {run_label: train, log_freq: 500, auto_resume: true, mixed_precision: true, channels_last: true,
  tensorboard_logging: false, save_all_checkpoints: true, grad_clip: 10.0, accum_freq: 2, k_best_checkpoints: 3}
dataset: {name: imagenet, category: classification, root_train: data/train, root_val: data/val, train_batch_size0: 4,
  val_batch_size0: 100, eval_batch_size0: 100, workers: 8, prefetch_factor: 2, persistent_workers: false,
  pin_memory: true}
image_augmentation:
  random_resized_crop: {enable: true, interpolation: bicubic}
  random_horizontal_flip: {enable: true}
  rand_augment: {enable: true}
  auto_augment: {enable: false}
  random_erase: {enable: true, p: 0.25}
  mixup: {enable: true, alpha: 0.2, p: 0.4}
  cutmix: {enable: true, alpha: 1.0, p: 1.0}
  resize: {enable: true, size: 72, interpolation: bicubic}
  center_crop: {enable: true, size: 64}
sampler:
  name: variable_batch_sampler
  bs: {crop_size_width: 256, crop_size_height: 256}
  vbs: {crop_size_width: 64, crop_size_height: 64, max_n_scales: 3, min_crop_size_width: 32, max_crop_size_width: 96,
    min_crop_size_height: 32, max_crop_size_height: 96, check_scale: 32}
loss: {category: classification, classification: {name: cross_entropy, label_smoothing: 0.1}}
optim: {name: adamw, weight_decay: 0.05, no_decay_bn_filter_bias: True, adamw: {beta1: 0.9, beta2: 0.999},
  sgd: {momentum: 0.9, nesterov: true}}
scheduler: {name: cosine, is_iteration_based: false, max_epochs: 300, max_iterations: 9, warmup_iterations: 20,
  warmup_init_lr: 1.e-6, cosine: {max_lr: 0.002, min_lr: 0.0002}, fixed: {lr: 0.1},
  polynomial: {start_lr: 1, end_lr: 0, power: 2}, multi_step: {lr: 1, gamma: 0.1, milestones: [3]}}
model:
  classification: {name: affnet, classifier_dropout: 0.1, activation: {name: swish}, finetune_pretrained_model: false,
    n_pretrained_classes: 1000, gradient_checkpointing: true,
    affnet: {mode: xx_small, attn_norm_layer: layer_norm_2d, ffn_dropout: 0.0}}
  normalization: {name: sync_batch_norm, momentum: 0.2}
  activation: {name: relu, inplace: true, sparsity_threshold: 0.0}
  layer: {global_pool: mean, conv_init: kaiming_normal, conv_init_std_dev: 0.02, linear_init: trunc_normal,
    linear_init_std_dev: 0.03}
ema: {enable: true, momentum: 0.0005}
stats: {train: [loss], val: [loss, top1, top5], checkpoint_metric: top1, checkpoint_metric_max: true}
"""
HOROVOD = """
seed: 42
model: {type: BiT-M-R101x3}
data:
  type: image_folder
  train_dir: data/train
  val_dir: data/val
  backend: native
  workers: 16
  nb_classes: 1000
  image_size: 32
  augmentation: {type: random_resized_crop, rand_augment: {N: 3, M: 7}}
mixed_precision: {enabled: false, backend: native}
optim: {type: SGD_AGC, momentum: 0.9, weight_decay: 0.0001, base_lr: 0.1, base_batch_size: 256,
  train_local_batch_size: 2, val_local_batch_size: 256, gradient_accumulate: 3, epochs: 90, warmup_epochs: 5,
  lr_scheduler: {type: step}}
logging: {save_checkpoint: true, validate: true}
horovod: {fp16_allreduce: true}
"""
XRAY = """
model: {type: BiT-S-R50x1}
data: {type: merge, types: 'chexpert,nih', train_dir: {chexpert: one, mimic: no, nih: two}, val_dir: null, views: [PA],
  mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5], augmentation: {type: chexpert, aug: cohen_chexpert_aug}}
optim: {lr_scheduler: {type: cosine}}
"""
HOVER_NEXT = """
dataset = "lizard"
data_path_liz = "liz"
data_path_mit = "mit"
fold = 1
test_as_val = true
encoder = "convnextv2_atto.fcmae_ft_in1k"
pretrained = true
out_channels_cls = 8
inst_channels = 5
batch_size = 24
validation_batch_size = 64
learning_rate = 0.0001
min_learning_rate = 1e-8
weight_decay = 0.0001
training_steps = 200000
validation_step = 1000
checkpoint_step = 10000
warmup_steps = 10
loss_lambda = 0.02
fl_gamma = 2
use_ema_loss = false
label_smoothing = 0
use_weighted_sampling = true
color_scale = 0.3
optim_metric = "lizard"
eval_criteria = "lizard|f1"
eval_optim_metric = "f1"
tta = 16
n_rounds = 5
save = false
f1_metric_ccrop = 248
match_euc_dist = 6
max_hole_size = 50
experiment = "mine"
checkpoint_path = ""
seed = 42
num_workers = 4
use_amp = true
mystery = 1
[aug_params_fast]
mirror = {prob_x = 0.5, prob_y = 0.4, prob = 0.5}
zoom = {min = 0.5, max = 1.5, prob = 0.2}
rotate = {rot90 = true, prob = 0.75}
elastic = {alpha = [120, 120], sigma = 8, prob = 0.5}
"""
RAY_DETR = """{
"lr": 1e-4, "weight_decay": 1e-3, "backbone": "resnet14", "dilation": [false, false, true], "enc_layers": 2,
"dec_layers": 3, "hidden_dim": 128, "nheads": 4, "dim_feedforward": 256, "dropout": 0.3, "num_queries": 23,
"aux_loss": false, "lr_warmup": true, "set_cost_class": 2, "set_cost_bbox": 3, "ce_loss_coef": 4,
"bbox_loss_coef": 1.5, "eos_coef": 0.2, "loss_ce_type": "focal", "loss_bbox_type": "l2", "seed": 42,
"lr_scheduler_type": "step", "lr_warmup_epoch": 4, "epochs": 100, "lr_drop": 5, "num_classes": 2,
"clip_max_norm": 0.1, "position_embedding": "learned", "pre_norm": false, "eval": false, "root": "wells",
"frozen_weights": null, "log_wandb": true, "output_dir": "out"}"""
