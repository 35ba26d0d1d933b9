# Chest radiographs with several labels each, many of them blank: a folder with train.csv and valid.csv, as in CheXpert.
task: classification
data: {path: xray, image_size: 128}
model: {name: resnet18, pretrained: true}
augment: [flip, {random_affine: {degrees: 15, shift: 0.1}}]
optimizer: {name: adamw, lr: 0.0005}
schedule: {warmup: 1 epoch}
train: {duration: 10 epochs, batch_size: 16}
eval: {score_train: true}
