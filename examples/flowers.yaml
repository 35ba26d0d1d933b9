# Fine-tuning on photographs in one folder per class, such as TensorFlow's flower_photos.
task: classification
data: {path: photos, image_size: 160}
model: {name: resnet18, pretrained: timm/resnet18.a1_in1k}
optimizer: {name: adamw, lr: 0.001, weight_decay: 0.05, decay_norms_and_biases: false}
schedule: {warmup: 1 epoch}
train: {duration: 4 epochs, batch_size: 32}
