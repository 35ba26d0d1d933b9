"""`convert`, on the configs of CVNets and of the Horovod trainer."""

import pytest
import yaml
from images import save_folders
from program import refusal, result, run

CVNETS = """
taskname: '+ AFFNet'
common: {run_label: train, log_freq: 500, auto_resume: true, mixed_precision: true, channels_last: true,
  tensorboard_logging: false, save_all_checkpoints: true, grad_clip: 10.0, accum_freq: 2, k_best_checkpoints: 3}
dataset: {name: imagenet, category: classification, root_train: data/train, root_val: data/val, train_batch_size0: 4,
  val_batch_size0: 100, eval_batch_size0: 100, workers: 8, prefetch_factor: 2, persistent_workers: false,
  pin_memory: true}
image_augmentation:
  random_resized_crop: {enable: true, interpolation: bicubic}
  random_horizontal_flip: {enable: true}
  rand_augment: {enable: true}
  auto_augment: {enable: false}
  random_erase: {enable: true, p: 0.25}
  mixup: {enable: true, alpha: 0.2, p: 0.4}
  cutmix: {enable: true, alpha: 1.0, p: 1.0}
  resize: {enable: true, size: 72, interpolation: bicubic}
  center_crop: {enable: true, size: 64}
sampler:
  name: variable_batch_sampler
  bs: {crop_size_width: 256, crop_size_height: 256}
  vbs: {crop_size_width: 64, crop_size_height: 64, max_n_scales: 3, min_crop_size_width: 32, max_crop_size_width: 96,
    min_crop_size_height: 32, max_crop_size_height: 96, check_scale: 32}
loss: {category: classification, classification: {name: cross_entropy, label_smoothing: 0.1}}
optim: {name: adamw, weight_decay: 0.05, no_decay_bn_filter_bias: True, adamw: {beta1: 0.9, beta2: 0.999},
  sgd: {momentum: 0.9, nesterov: true}}
scheduler: {name: cosine, is_iteration_based: false, max_epochs: 300, max_iterations: 9, warmup_iterations: 20,
  warmup_init_lr: 1.e-6, cosine: {max_lr: 0.002, min_lr: 0.0002}, fixed: {lr: 0.1},
  polynomial: {start_lr: 1, end_lr: 0, power: 2}, multi_step: {lr: 1, gamma: 0.1, milestones: [3]}}
model:
  classification: {name: affnet, classifier_dropout: 0.1, activation: {name: swish}, finetune_pretrained_model: false,
    n_pretrained_classes: 1000, gradient_checkpointing: true,
    affnet: {mode: xx_small, attn_norm_layer: layer_norm_2d, ffn_dropout: 0.0}}
  normalization: {name: sync_batch_norm, momentum: 0.2}
  activation: {name: relu, inplace: true, sparsity_threshold: 0.0}
  layer: {global_pool: mean, conv_init: kaiming_normal, conv_init_std_dev: 0.02, linear_init: trunc_normal,
    linear_init_std_dev: 0.03}
ema: {enable: true, momentum: 0.0005}
stats: {train: [loss], val: [loss, top1, top5], checkpoint_metric: top1, checkpoint_metric_max: true}
"""
HOROVOD = """
seed: 42
model: {type: BiT-M-R101x3}
data:
  type: image_folder
  train_dir: data/train
  val_dir: data/val
  backend: native
  workers: 16
  nb_classes: 1000
  image_size: 32
  augmentation: {type: random_resized_crop, rand_augment: {N: 3, M: 7}}
mixed_precision: {enabled: false, backend: native}
optim: {type: SGD_AGC, momentum: 0.9, weight_decay: 0.0001, base_lr: 0.1, base_batch_size: 256,
  train_local_batch_size: 2, val_local_batch_size: 256, gradient_accumulate: 3, epochs: 90, warmup_epochs: 5,
  lr_scheduler: {type: step}}
logging: {save_checkpoint: true, validate: true}
horovod: {fp16_allreduce: true}
"""
XRAY = """
model: {type: BiT-S-R50x1}
data: {type: merge, types: 'chexpert,nih', train_dir: {chexpert: one, mimic: no, nih: two}, val_dir: null, views: [PA],
  mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5], augmentation: {type: chexpert, aug: cohen_chexpert_aug}}
optim: {lr_scheduler: {type: cosine}}
"""


def converted(folder, text, *flags):
    """Every key is known. Returns the new config's path, its values by dotted key, and the notes."""
    (folder / "theirs.yaml").write_text(text)
    notes = result("convert", folder / "theirs.yaml", *flags)["notes"]
    assert [key for key, note in notes.items() if "not a key" in note] == []
    (folder / "ours.yaml").write_text(run("convert", folder / "theirs.yaml", *flags).stdout)
    config = yaml.safe_load((folder / "ours.yaml").read_text())
    flat = {f"{name}.{k}": v for name, part in config.items() if isinstance(part, dict) for k, v in part.items()}
    return folder / "ours.yaml", config | flat, notes


def trains(path, overrides):
    for split in ("train", "val"):
        save_folders(path.parent / "data" / split, 9)
    return result("train", path, overrides, {"train.duration": "3 steps"}, "--out", path.parent / "run")["step"] == 3


def test_cvnets(tmp_path):
    path, config, notes = converted(tmp_path, CVNETS, "--gpus", 2)
    expected = {
        "train.batch_size": 16,
        "train.micro_batch_size": 8,
        "train.sync_norm": True,
        "train.ema_decay": 0.9995,
        "data.crop_fraction": 64 / 72,
        "data.multi_scale": {"range": [32, 96], "width_range": [32, 96], "count": 3, "multiple": 32},
        "model.name": "affnet_et",
        "model.activation": "swish",
        "model.threshold": 0,
        "model.linear_init_std": 0.03,
        "optimizer.decay_norms_and_biases": False,
        "checkpoint": {"every": "1 epoch", "keep_best": 3, "keep": "all"},
        "eval.metric": "accuracy",
    }
    assert {key: config[key] for key in expected} == expected
    assert config["augment"][-2] == {"name": "mixup", "alpha": 0.2, "chance": 0.4}
    assert notes["scheduler.fixed.lr"].startswith("no effect") and "bilinear" in str(notes)
    assert trains(path, {})


def test_horovod(tmp_path):
    path, config, notes = converted(tmp_path, HOROVOD, "--gpus", 4)
    expected = {
        "model.name": "bit_r101x3",
        "train.batch_size": 24,
        "train.micro_batch_size": 2,
        "train.precision": "fp32",
        "train.compression": "fp16",
        "optimizer.adaptive_clip": 0.01,
        "optimizer.nesterov": True,
        "schedule.warmup_from": 0.25,
        "augment": ["random_resized_crop", "flip", {"name": "rand_augment", "operations": 3, "magnitude": 7}],
    }
    assert {key: config[key] for key in expected} == expected
    assert notes["data.nb_classes"].startswith("no effect")
    assert trains(path, {"model": {"name": "resnet10", "width": 2}})


def test_horovods_x_rays(tmp_path):
    _, config, notes = converted(tmp_path, XRAY)
    assert (config["data.path"], config["data.views"]) == (["one", "two"], ["PA"])
    assert config["augment"] == ["flip", "random_affine"] and "train.csv" in notes["data.type"]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (HOROVOD.replace("BiT-M-R101x3", "vit_base"), "model.type: lockstep has no 'vit_base'"),
        (HOROVOD.replace("size: 2,", "size: two,"), "optim.train_local_batch_size: 'two' is not a number"),
        (CVNETS.replace("xx_small", "large"), "affnet.mode: 'large' is not one of"),
    ],
)
def test_what_cannot_be_converted_is_named(tmp_path, text, told):
    (tmp_path / "theirs.yaml").write_text(text)
    assert told in refusal("convert", tmp_path / "theirs.yaml")
