# The search space of the Ray script for borehole logs, at its own size, which needs GPUs.
# Make the data with: python examples/synthetic_logs.py examples/data/synthetic-logs
task: detection
seed: 42
data: {path: data/synthetic-logs}
model: {name: detr, positions: learned}
train: {duration: 100 epochs, batch_size: 256, clip_norm: 0.1}
sweep:
  trials: 64
  pruner: asha
  grace: 20  # DETR starts slowly.
  space:
    optimizer.lr: {loguniform: [1.0e-6, 1.0e-2]}
    optimizer.weight_decay: {loguniform: [1.0e-6, 1.0e-2]}
    model.backbone.name: {choice: [resnet10, resnet14, resnet18]}
    model.backbone.dilation: {choice: [[false, false, false], [false, false, true]]}
    model.encoder_layers: {choice: [2, 3, 4]}
    model.decoder_layers: {choice: [2, 3, 4]}
    model.width: {choice: [128, 256, 512]}
    model.heads: {choice: [2, 4, 8]}
    model.ffn_width: {choice: [256, 512, 1024]}
    model.dropout: {choice: [0.1, 0.3, 0.5]}
    model.queries: {choice: [23, 24, 25]}
    loss.auxiliary: {choice: [false, true]}
    loss.costs.class: {uniform: [1, 5]}
    loss.costs.distance: {uniform: [1, 5]}
    loss.weights.class: {uniform: [1, 5]}
    loss.weights.distance: {uniform: [1, 5]}
    loss.no_object_weight: {uniform: [0.1, 0.5]}
    loss.name: {choice: [focal, cross_entropy]}
    loss.distance: {choice: [l1, l2]}
    schedule.name: {choice: [step, cosine]}  # The script cut the rate every 5 epochs, which leaves none after 20.
    _warm_up: {choice: [false, true]}
    schedule.warmup: {randint: [3, 11], unit: epochs, when: {_warm_up: true}}
