# Nuclei against their background, as semantic segmentation, with a network small enough for a CPU. The data is that of
# consep.yaml: CoNSeP (Graham et al., 2019), in train/ and val/, each with images/ and maps of the nuclei.
task: segmentation
data: {path: data/consep, binary: true, classes: [background, nucleus], microns_per_pixel: 0.25}
model: {backbone: resnet18, pretrained: true, decoder_widths: [96, 64, 32, 24, 16]}
augment:
  - random_crop: {size: 128}
  - mirror: {chance: 1}
  - rotate: {right_angles: true}
  - color_jitter: {strength: 0.2}
train: {duration: 300 steps}
eval: {every: 100 steps, metric: foreground_dice}
