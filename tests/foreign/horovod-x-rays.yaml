model: {type: BiT-S-R50x1}
data: {type: merge, types: 'chexpert,nih', train_dir: {chexpert: one, mimic: no, nih: two}, val_dir: null, views: [PA],
  mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5], augmentation: {type: chexpert, aug: cohen_chexpert_aug}}
optim: {lr_scheduler: {type: cosine}}
