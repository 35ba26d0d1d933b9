# Blood cells: DETR, pretrained on COCO, fine-tuned at a size that a CPU can manage.
# The data is BCCD (github.com/Shenggan/BCCD_Dataset), in Pascal VOC's layout.
task: detection
data: {path: data/BCCD, image_size: 192}
model: {name: detr, pretrained: true, dropout: 0, frozen_stages: 2}
augment: [{flip: {vertical: 0.5}}]
schedule: {warmup: 1 epoch}
train: {duration: 12 epochs, batch_size: 4}
eval: {every: 2 epochs, metric: box_ap50}
