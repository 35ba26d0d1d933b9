"""A converter accounts for every key of a script, and for the defaults in which the script differs from lockstep."""

import copy
import json
import subprocess
import tomllib

import pytest
import yaml
from boxes import put, save_coco, scenes, tiny_detr
from foreign_configs import CVNETS, HOROVOD, HOVER_NEXT, RAY_DETR, XRAY
from images import save_folders, tiny
from program import command, records, result, train

SCRIPTS = {
    "cvnets": yaml.safe_load(CVNETS),
    "horovod": yaml.safe_load(HOROVOD),
    "horovod-x-rays": yaml.safe_load(XRAY),
    "hover-next": tomllib.loads(HOVER_NEXT),
    "ray-detr": json.loads(RAY_DETR),
}


def convert(folder, config):
    """None if it is refused."""
    done = subprocess.run(
        command("convert", put(folder / "theirs.yaml", yaml.safe_dump(config)), "--json"), capture_output=True
    )
    assert done.returncode in (0, 2), done.stderr
    return json.loads(done.stdout) if done.returncode == 0 else None


def leaves(section, above=()):
    for name, value in section.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, name))
        elif value is not None:
            yield (*above, name), value


def with_value(config, path, value):
    changed = section = copy.deepcopy(config)
    for name in path[:-1]:
        section = section[name]
    section[path[-1]] = value
    return changed


def another(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return [another(item) for item in value]
    return value + "s" if isinstance(value, str) else value * 2 + 1


@pytest.mark.parametrize("script", SCRIPTS)
def test_every_key_changes_the_result_or_has_a_note(tmp_path, script):
    theirs = SCRIPTS[script]
    ours = convert(tmp_path, theirs)

    def matters(path, value):
        others = (convert(tmp_path, with_value(theirs, path, other)) for other in (another(value), None))
        return any(other is None or other["config"] != ours["config"] for other in others)

    unnoted = {path: value for path, value in leaves(theirs) if ".".join(path) not in ours["notes"]}
    assert unnoted
    assert [path for path, value in unnoted.items() if not matters(path, value)] == []


def test_the_detr_scripts_batch_precision_and_choice_are_kept(tmp_path):
    config = convert(tmp_path, SCRIPTS["ray-detr"])["config"]
    assert (config["train"]["batch_size"], config["train"]["precision"]) == (256, "fp32")
    assert config["eval"]["metric"] == "class_error"


def test_the_horovod_trainers_floor_models_and_checkpoints_are_kept(tmp_path):
    theirs = with_value(SCRIPTS["horovod-x-rays"], ("optim", "min_lr"), 0.002)
    config = convert(tmp_path, theirs)["config"]
    assert (config["schedule"]["min_lr"], config["checkpoint"]["keep"]) == (0.002, "all")
    config = convert(tmp_path, with_value(theirs, ("model", "type"), "regnetx_002"))["config"]
    assert config["model"]["timm"] == "regnetx_002"


def test_hover_nexts_intervals_and_checkpoints_are_kept(tmp_path):
    theirs = SCRIPTS["hover-next"] | {"checkpoint_step": None, "validation_step": None}
    config = convert(tmp_path, theirs)["config"]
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
    save_coco(tmp_path / "data", train=scenes(6, size=(48, 48)))
    config = tiny_detr(tmp_path / "data") | STILL | {"data.split": "none", "model.frozen_norms": True}
    steps = {"train": {"duration": "1 step", "batch_size": 6, "micro_batch_size": 4}, "model.dropout": 0}
    run = train(tmp_path / "run", config, steps)
    scored = result("eval", run, "--split", "train")["metrics"]["class_error"]
    assert 0 < scored < 100
    assert records(run, "train")[0]["class_error"] == pytest.approx(scored)
