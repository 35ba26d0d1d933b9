# Nuclei in H&E tiles, with a network small enough for a CPU. The data is CoNSeP (Graham et al., 2019), cut in tiles:
# train/ and val/, each with images/, instances/ and classes/.
task: nuclei
data:
  path: data/consep
  classes: [miscellaneous, inflammatory, epithelial, spindle-shaped]
  microns_per_pixel: 0.25
model: {name: hover_next, backbone: resnet18, pretrained: true, decoder_widths: [96, 64, 32, 24, 16]}
augment:
  - random_crop: {size: 96}
  - mirror: {chance: 1}
  - rotate: {right_angles: true}
  - hed: {chance: 0.5, strength: 0.5}
  - color_jitter: {strength: 0.2}
loss: {instance_weight: 0.5}
optimizer: {lr: 2.0e-3}
schedule: {warmup: 50 steps}
train: {duration: 1500 steps, batch_size: 8}
eval: {every: 250 steps, metric: pq, batch_size: 4}
postprocess: {search: pq, min_area: 30}
