"""Config files, overrides and the option reference."""

import pytest
import yaml
from images import save_arrays, tiny
from program import REPOSITORY, refusal, result, run, train
from schema import schema_errors, validator

YAML = """\
task: classification
data:
  path: data
  classes: [yes, no, 1e3]
model: {name: resnet10, width: 2}
augment: [flip, {padded_crop: {padding: 1}}]
optimizer: {name: adamw, lr: 1e-4}
train: {duration: 0 steps}
"""

TOML = """\
task = "classification"
augment = ["flip", {name = "padded_crop", padding = 1}]
optimizer = {name = "adamw", lr = 1e-4}
train.duration = "0 steps"

[data]
path = "data"
classes = ["yes", "no", "1e3"]

[model]
name = "resnet10"
width = 2
"""


@pytest.fixture
def folder(tmp_path):
    save_arrays(tmp_path / "data", train=9, val=3)
    return tmp_path


def resolved(out):
    return yaml.safe_load((out / "config.yaml").read_text())


def test_yaml_and_toml_resolve_alike_however_they_are_saved(folder):
    files = {"a.yaml": YAML.encode(), "b.toml": TOML.encode(), "c.YML": YAML.replace("\n", "\r\n").encode("utf-8-sig")}
    configs = []
    for name, content in files.items():
        (folder / name).write_bytes(content)
        configs.append(resolved(train(folder / name[0], folder / name)))
    assert configs[0] == configs[1] == configs[2]
    assert configs[0]["data"]["classes"] == ["yes", "no", "1e3"]
    assert configs[0]["data"]["path"] == [str(folder / "data")]
    assert configs[0]["optimizer"]["lr"] == 1e-4


def test_an_override_wins_and_its_path_is_relative_to_the_working_folder(folder):
    (folder / "configs").mkdir()
    (folder / "configs/cats.yaml").write_text(YAML)
    run("train", "configs/cats.yaml", "data.path=data", "optimizer.lr=0.5", "data.folds=3", "data.fold=1", cwd=folder)
    optimizer = resolved(folder / "runs/cats-fold1")["optimizer"]
    assert (optimizer["name"], optimizer["lr"]) == ("adamw", 0.5)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("c.yaml", "lr:", "lr_:", ["c.yaml:7: unknown key 'optimizer.lr_'", "did you mean 'optimizer.lr'?"]),
        ("c.yaml", "duration: 0 steps", "epochs: 3", ["c.yaml:8", "did you mean 'train.duration'?"]),
        ("c.yaml", "  path: data", "  path: data\n  path: more", ["c.yaml:4: 'path' is given twice", "c.yaml:3"]),
        ("c.yaml", "train:", "model:", ["c.yaml:8: 'model' is given twice, first at c.yaml:5"]),
        ("c.yaml", "resnet10", "resnet_18", ["c.yaml:5: model.name", "did you mean 'resnet18'?"]),
        ("c.yaml", "1e-4", "-1, eps: tiny", ["c.yaml:7: optimizer.lr", "at least 0", "but found 'tiny'"]),
        ("c.yaml", "0 steps", "5", ["c.yaml:8: train.duration", "epochs"]),
        ("c.yaml", "[flip,", "[flop,", ["c.yaml:6: augment[0].name", "did you mean 'flip'?"]),
        ("c.yaml", "  path", "\tpath", ["c.yaml:3", "indent with spaces"]),
        ("c.yaml", "path: data", "path: nowhere", ["c.yaml:3: data.path", "nowhere does not exist"]),
        ("c.yaml", "task: classification\n", "", ["task: this key is required"]),
        ("c.toml", "width = 2", "widht = 2", ["c.toml:12: unknown key 'model.widht'", "'model.width'?"]),
        ("c.toml", "width = 2", "width = 2\nwidth = 3", ["c.toml:13", "width"]),
    ],
)
def test_a_mistake_is_named_with_its_line_and_nothing_is_written(folder, name, old, new, expected):
    (folder / name).write_text((TOML if name.endswith("toml") else YAML).replace(old, new))
    message = refusal("train", name, cwd=folder)
    assert [part for part in expected if part not in message] == [], message
    assert not (folder / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["optimizer.groups=[{match: fc.wieght}]"], "did you mean 'fc.weight'?"),
        (["data.folds=3", "data.fold=3"], "from 0 to 2"),
        (["train.compression=bf16"], "never compressed"),
        (["data.split=none", "eval.patience=1"], "needs a validation split"),
        (["model.stem=standard", "train.batch_size=3", "--ranks", "2"], "batch norm cannot train"),
        (["train.duration=5", "epochs"], "needs quotes"),
        (["--device", "cuda"], "0 GPUs are visible"),
    ],
)
def test_settings_that_cannot_work_are_refused_once(folder, arguments, expected):
    assert refusal("train", tiny("data"), *arguments, cwd=folder).count(expected) == 1
    assert not (folder / "runs").exists()


def test_a_config_that_explodes_is_refused(tmp_path):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 12)]
    (tmp_path / "c.yaml").write_text("\n".join(["l0: &l0 x", *levels]))
    assert "a config may hold" in refusal("check", tmp_path / "c.yaml")


def test_an_error_is_one_json_object_too():
    told = result("check", "task=classify", status=2)
    assert told["exit_code"] == 2
    assert "task" in told["error"]


def test_options_lists_each_key_with_its_default():
    text = run("options", "optimizer").stdout
    assert all(part in text for part in ("optimizer.momentum", "0.9", "Share of the velocity"))
    assert "train.batch_size =" not in text
    assert "did you mean 'optimizer'?" in refusal("options", "optimiser")


def test_options_and_their_page_show_each_tasks_own_keys():
    nuclei, detection = (run("options", task).stdout for task in ("nuclei", "detection"))
    assert "elastic" in nuclei and "postprocess.min_area" in nuclei and "rand_augment" not in nuclei
    assert "coco, voc, yolo" in detection and "model.queries" in detection and "train.batch_size" not in detection
    assert (
        "model.backbone.width = 64  [task detection, nuclei, segmentation]  [resnet10,"
        in run("options", "model.backbone").stdout
    )

    page = run("options", "--markdown").stdout
    graph = page.partition("## The task graph")[2].partition("## The task")[0]
    assert "one of auto, table, ogb, tu" in graph and "augment" not in graph


def test_every_example_and_stored_config_obeys_the_schema(unbroken):
    validator().check_schema(validator().schema)
    examples = list(REPOSITORY.glob("examples/*.yaml"))
    stored = list(REPOSITORY.glob("tests/stored/*/run/config.yaml"))
    assert len(examples) > 10 and len(stored) > 4
    for path in [unbroken / "config.yaml", *examples, *stored]:
        assert schema_errors(path) == [], path


@pytest.mark.parametrize(
    ("task", "right", "wrong"),
    [
        ("classification", {"optimizer": {"lr": 1}}, {"optimizer": {"lr_": 1}}),
        ("classification", {"train": {"batch_size": 1}}, {"train": {"batch_size": 0}}),
        ("classification", {"model": {"name": "resnet10"}}, {"model": {"name": "resnet9"}}),
        ("classification", {"model": "resnet10"}, {"model": "gine"}),
        ("classification", {"optimizer": {"name": "adam", "eps": 0.1}}, {"optimizer": {"name": "sgd", "eps": 0.1}}),
        ("classification", {"augment": ["flip"]}, {"augment": ["elastic"]}),
        ("nuclei", {"augment": ["elastic"]}, {"augment": ["rand_augment"]}),
        ("nuclei", {"augment": [{"blur": {"sigma": [1, 2]}}]}, {"augment": [{"blur": {"sigma": 2}}]}),
        ("nuclei", {"augment": [{"name": "elastic", "sigma": 2}]}, {"augment": [{"name": "blur", "sigma": 2}]}),
        ("nuclei", {"postprocess": {"min_area": [3, 4]}}, {"postprocess": {"min_area": [3, -4]}}),
        ("detection", {"data": {"format": "coco"}}, {"data": {"format": "cifar"}}),
        ("graph", {"data": {"targets": "y"}}, {"data": {"image_size": 32}}),
    ],
)
def test_the_schema_knows_each_tasks_and_each_kinds_own_keys(task, right, wrong):
    assert schema_errors({"task": task} | right) == []
    assert schema_errors({"task": task} | wrong) != []
