"""A converter keeps the defaults in which a script differs from lockstep. convert_test.cpp tries every key."""

import json
import tomllib

import pytest
import yaml
from boxes import put, save_coco, scenes, tiny_detr
from foreign_configs import HOVER_NEXT, RAY_DETR, XRAY
from images import save_folders, tiny
from program import records, result, train


def convert(folder, config):
    return result("convert", put(folder / "theirs.yaml", yaml.safe_dump(config)))["config"]


def test_the_detr_scripts_batch_precision_and_choice_are_kept(tmp_path):
    config = convert(tmp_path, json.loads(RAY_DETR))
    assert (config["train"]["batch_size"], config["train"]["precision"]) == (256, "fp32")
    assert config["eval"]["metric"] == "class_error"


def test_the_horovod_trainers_floor_models_and_checkpoints_are_kept(tmp_path):
    theirs = yaml.safe_load(XRAY)
    theirs["optim"]["min_lr"] = 0.002
    config = convert(tmp_path, theirs)
    assert (config["schedule"]["min_lr"], config["checkpoint"]["keep"]) == (0.002, "all")
    config = convert(tmp_path, theirs | {"model": {"type": "regnetx_002"}})
    assert config["model"]["timm"] == "regnetx_002"


def test_hover_nexts_intervals_and_checkpoints_are_kept(tmp_path):
    theirs = tomllib.loads(HOVER_NEXT) | {"checkpoint_step": None, "validation_step": None}
    config = convert(tmp_path, theirs)
    assert config["checkpoint"] == {"every": "10000 steps", "keep": "all"}
    assert config["eval"]["every"] == "1000 steps"


# With one batch of all the samples, no augmentation and a rate of 0, a step sees what an evaluation does.
STILL = {"augment": [], "optimizer.lr": 1e-30, "log.every": "1 step", "eval.score_train": True}


def test_the_accuracy_on_the_training_batches_is_logged(tmp_path):
    config = tiny(save_folders(tmp_path / "data", 12)) | STILL | {"data.split": "none", "model.frozen_norms": True}
    steps = {"train": {"duration": "1 step", "batch_size": 12, "micro_batch_size": 5}}
    run = train(tmp_path / "run", config, steps)
    scored = result("eval", run, "--split", "train")["metrics"]["accuracy"]
    assert 0 < scored < 1
    assert records(run, "train")[0]["accuracy"] == pytest.approx(scored)


def test_the_class_error_on_the_training_batches_is_logged(tmp_path):
    save_coco(tmp_path / "data", train=list(scenes(6, size=(48, 48))))
    config = tiny_detr(tmp_path / "data") | STILL | {"data.split": "none", "model.frozen_norms": True}
    steps = {"train": {"duration": "1 step", "batch_size": 6, "micro_batch_size": 4}, "model.dropout": 0}
    run = train(tmp_path / "run", config, steps)
    scored = result("eval", run, "--split", "train")["metrics"]["class_error"]
    assert 0 < scored < 100
    assert records(run, "train")[0]["class_error"] == pytest.approx(scored)
