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
