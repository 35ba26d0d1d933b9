# Beddings and fractures in synthetic borehole logs, from scratch, with a network small enough for a CPU.
# Make the data with: python examples/synthetic_logs.py examples/data/synthetic-logs
task: detection
data:
  path: data/synthetic-logs
  logs: {depth_step: 0.01, columns: 48, patch_rows: 96}
model:
  name: detr
  backbone: {name: resnet10, width: 16, dilation: true}
  width: 64
  heads: 4
  encoder_layers: 1
  decoder_layers: 2
  ffn_width: 128
  queries: 12
  dropout: 0
loss: {no_object_weight: 0.3, sinusoid: {depth: 2, azimuth: 0.5}}
optimizer: {lr: 1.0e-3}
schedule: {warmup: 1 epoch}
train: {duration: 60 epochs, batch_size: 32, clip_norm: 1}
eval: {every: 5 epochs, batch_size: 64}
