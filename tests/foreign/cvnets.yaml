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
