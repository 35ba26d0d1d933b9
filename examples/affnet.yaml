# AFFNet-ET from scratch with CVNets' recipe, sized for a few hundred photographs on a CPU. For ImageNet, use 256 pixels
# with a range of [160, 320], batches of 1,024, a warm-up of 20,000 steps, an ema_decay of 0.9995 and 300 epochs.
task: classification
data: {path: photos, image_size: 96, multi_scale: {range: [64, 128], count: 3}, mean: 0, std: 1}
model: {name: affnet_et, dropout: 0.1}
augment: [{random_resized_crop: {scale: [0.35, 1]}}, flip, rand_augment, random_erase, mixup, cutmix]
loss: {label_smoothing: 0.1}
optimizer: {name: adamw, lr: 0.002, weight_decay: 0.05, decay_norms_and_biases: false}
schedule: {name: cosine, min_lr: 0.0002, warmup: 1 epoch}
train: {duration: 15 epochs, batch_size: 24, clip_norm: 10, ema_decay: 0.95}
checkpoint: {keep_best: 3}
