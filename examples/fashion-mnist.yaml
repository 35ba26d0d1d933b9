# The demo: a narrow ResNet on Fashion-MNIST, from Debian's package dataset-fashion-mnist.
# Two epochs are too few to overfit, so it uses no augmentation. The rate falls in a straight line after its warm-up.
task: classification
data:
  path: /usr/share/datasets/fashion-mnist
  classes: [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot]
  val_fraction: 0.05
model: {name: resnet10, width: 8}
augment: []
loss: {label_smoothing: 0.05}
optimizer: {name: sgd, lr: 0.2, nesterov: true}
schedule: {name: polynomial, warmup: 0.3 epochs}
train: {duration: 2 epochs, batch_size: 64}
