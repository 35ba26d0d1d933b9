"""`convert`, on the configs of CVNets and of the Horovod trainer."""

import pytest
import yaml
from foreign_configs import CVNETS, HOROVOD, XRAY
from images import save_folders
from program import refusal, result, run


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
    for seed, split in enumerate(("train", "val")):
        save_folders(path.parent / "data" / split, 9, seed=seed)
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
        (HOROVOD.replace("BiT-M-R101x3", "BiT-M-R7x1"), "model.type: lockstep has no 'BiT-M-R7x1'"),
        (HOROVOD.replace("size: 2,", "size: two,"), "optim.train_local_batch_size: 'two' is not a number"),
        (CVNETS.replace("xx_small", "large"), "affnet.mode: 'large' is not one of"),
    ],
)
def test_what_cannot_be_converted_is_named(tmp_path, text, told):
    (tmp_path / "theirs.yaml").write_text(text)
    assert told in refusal("convert", tmp_path / "theirs.yaml")
