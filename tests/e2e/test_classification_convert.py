"""`convert`, on the configs of CVNets and of the Horovod trainer."""

import math

import pytest
import yaml
from foreign_configs import CVNETS, HOROVOD, XRAY
from images import save_folders
from program import records, refusal, result, run, train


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


def rates_of(folder, theirs, steps_per_epoch, *flags):
    """The rate of each step, when the converted config trains a tiny model."""
    path, config, _ = converted(folder, yaml.safe_dump(theirs), *flags)
    save_folders(folder / "data/train", steps_per_epoch * config["train.batch_size"])
    small = {"model": {"name": "resnet10", "width": 2}, "data": {"path": "data/train", "split": "none"}, "augment": []}
    kept = {name: config[name] for name in ("task", "optimizer", "schedule")}
    steps = {key: config[key] for key in ("train.batch_size", "train.duration")} | {"log.every": "1 step"}
    path.write_text(yaml.safe_dump(kept | small))
    return [record["lr"] for record in records(train(folder / "run", path, steps), "train")]


def cosine(peak, floor, progress):
    return floor + (peak - floor) * (1 + math.cos(math.pi * progress)) / 2


# CVNets' settings, and its rate at a step. A run has 6 epochs of 3 steps, of which the first 4 warm up.
CVNETS_CURVES = {
    "cosine by epoch": ({"name": "cosine"}, lambda step: cosine(0.1, 0.01, step // 3 / 6)),
    "cosine by step": ({"name": "cosine", "is_iteration_based": True}, lambda step: cosine(0.1, 0.01, (step - 4) / 15)),
    "cosine after the warm-up's epochs": (
        {"name": "cosine", "adjust_period_for_epochs": True},
        lambda step: cosine(0.1, 0.01, (step // 3 - 2) / 5),
    ),
    "polynomial": ({"name": "polynomial"}, lambda step: 0.01 + 0.09 * (1 - step // 3 / 6) ** 2),
    "multi_step": ({"name": "multi_step"}, lambda step: 0.1 * 0.5 ** ((step >= 6) + (step >= 12))),
    "fixed": ({"name": "fixed"}, lambda step: 0.1),
}


@pytest.mark.parametrize("curve", CVNETS_CURVES)
def test_a_converted_schedule_of_cvnets_follows_its_formula(tmp_path, curve):
    chosen, rate_at = CVNETS_CURVES[curve]
    scheduler = {"max_epochs": 6, "max_iterations": 18, "warmup_iterations": 4, "warmup_init_lr": 0.02}
    scheduler |= {
        "cosine": {"max_lr": 0.1, "min_lr": 0.01},
        "polynomial": {"start_lr": 0.1, "end_lr": 0.01, "power": 2},
    }
    scheduler |= {"multi_step": {"lr": 0.1, "gamma": 0.5, "milestones": [2, 4]}, "fixed": {"lr": 0.1}}
    found = rates_of(tmp_path, yaml.safe_load(CVNETS) | {"scheduler": scheduler | chosen}, 3)
    assert found == pytest.approx([0.02, 0.04, 0.06, 0.08, *map(rate_at, range(4, 18))], rel=1e-12)


@pytest.mark.parametrize(("curve", "epochs"), [("step", 82), ("cosine", 9)])
def test_a_converted_schedule_of_the_horovod_trainer_follows_its_formula(tmp_path, curve, epochs):
    theirs = yaml.safe_load(HOROVOD)
    theirs["optim"] |= {"epochs": epochs, "gradient_accumulate": 1, "lr_scheduler": {"type": curve}}
    peak = 0.1 * 2 * 4 / 256  # The base rate, scaled to 2 images on each of 4 GPUs.

    def rate_at(step):
        epoch, progress = step // 2, (step + 1) / 2
        if epoch < 5:
            return peak / 4 * (1 + 3 * progress / 5)
        if curve == "cosine":
            return cosine(peak, 0, (progress - 5) / (epochs - 5))
        return peak * 0.1 ** sum(epoch >= milestone for milestone in (30, 60, 80))

    found = rates_of(tmp_path, theirs, 2, "--gpus", 4)
    assert found == pytest.approx([rate_at(step) for step in range(2 * epochs)], rel=1e-12)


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
