"""`eval` and `predict`."""

import shutil
import tarfile

import numpy as np
import pytest
import torch
import yaml
from images import make_images, save_folders, tiny
from PIL import Image
from program import SHARED, needs_shared, records, refusal, result, summary, table, train
from safetensors.torch import load_file, save_file
from torchvision import models
from torchvision.transforms import v2

ONE_THREAD = "train.threads=1"  # As in training, for the same bits.


@pytest.mark.quick
def test_each_sample_counts_once_on_any_ranks(tmp_path, full, unbroken):
    alone = result("eval", unbroken, ONE_THREAD, "--split", "val", "--out", tmp_path)
    assert result("eval", unbroken, ONE_THREAD, "--split", "val", "--ranks", 4)["metrics"] == alone["metrics"]
    assert result("eval", unbroken, ONE_THREAD, "--split", "test", "--ranks", 4)["metrics"] == summary(unbroken)["test"]
    rows = table(tmp_path / "predictions.csv")
    assert [int(row["label"]) for row in rows] == np.load(full["data.path"] / "val_labels.npy").tolist()
    assert alone["metrics"]["accuracy"] == np.mean([row["label"] == row["prediction"] for row in rows])
    assert alone["metrics"]["loss"] == pytest.approx(-np.log([float(r["p_" + r["label"]]) for r in rows]).mean(), 1e-5)


def test_the_choice_of_weights(unbroken):
    losses = {(record["step"], record["weights"]): record["loss"] for record in records(unbroken, "val")}

    def loss_of(*model):
        return result("eval", *model, ONE_THREAD, "--split", "val")["metrics"]["loss"]

    assert loss_of(unbroken, "--weights", "last") == losses[30, "raw"]
    assert loss_of(unbroken, "--weights", "ema") == losses[30, "ema"]
    assert loss_of(unbroken / "checkpoints/step-10") == losses[10, "raw"]


def test_top5(tmp_path):
    np.save(tmp_path / "images.npy", make_images(40)[0])
    np.save(tmp_path / "labels.npy", np.arange(40) % 10)
    out = train(tmp_path / "run", tiny(tmp_path / "images.npy"), {"train.duration": "1 step"})
    metrics = result("eval", out, "--data", tmp_path / "images.npy", "--out", tmp_path)["metrics"]
    rows = table(tmp_path / "predictions.csv")
    ahead = [sum(float(row[f"p_{k}"]) > float(row["p_" + row["label"]]) for k in range(10)) for row in rows]
    assert metrics["top5_accuracy"] == np.mean(np.array(ahead) < 5)


def test_one_file_is_a_whole_model_and_names_stay_text(tmp_path):
    names = ["=1+1", 'a,"b"', "zäh"]
    data = save_folders(tmp_path / "data", 30, names)
    config = tiny(data) | {"train.duration": "40 steps", "train.batch_size": 16, "train.threads": 1}
    shutil.copy(train(tmp_path / "run", config) / "best.safetensors", tmp_path / "model.safetensors")
    shutil.rmtree(data)
    shutil.rmtree(tmp_path / "run")
    save_folders(tmp_path / "new", 3, ["a", "b", "c"])
    result("predict", "model.safetensors", "new/c/002.png", "new/a", "new/b", "--out", "out", cwd=tmp_path)
    assert [(row["sample"], row["prediction"]) for row in table(tmp_path / "out/predictions.csv")] == [
        ("new/c/002.png", "zäh"),
        ("new/a/000.png", "'=1+1"),
        ("new/b/001.png", 'a,"b"'),
    ]


def test_a_damaged_or_foreign_weights_file_is_refused(tmp_path, unbroken):
    path, data = tmp_path / "model.safetensors", (unbroken / "best.safetensors").read_bytes()
    for content in (data[:-100], data[:-1] + bytes([data[-1] ^ 1])):
        path.write_bytes(content)
        assert str(path) in refusal("eval", path)
    save_file({"x": torch.zeros(1)}, path)
    assert "was not written by lockstep" in refusal("eval", path)


@needs_shared
def test_photos_train_from_three_keys_and_torchvision_agrees(tmp_path):
    photos = SHARED / "data/photos/photos.tar"
    keys = {"task": "classification", "data.path": photos, "model.name": "resnet10"}
    out = train(tmp_path / "run", keys, {"train.duration": "3 steps", "train.batch_size": 16})
    data = yaml.safe_load((out / "config.yaml").read_text())["data"]
    assert data["classes"] == ["daisy", "dandelion", "roses", "sunflowers", "tulips"]
    with tarfile.open(photos) as archive:
        archive.extractall(tmp_path / "new", archive.getmembers()[::100], filter="data")
    result("predict", shutil.copy(out / "best.safetensors", tmp_path), tmp_path / "new", "--out", tmp_path)

    model = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=5).eval()
    model.load_state_dict(load_file(tmp_path / "best.safetensors"))
    view = [v2.Resize(int(data["image_size"] / data["crop_fraction"])), v2.CenterCrop(data["image_size"])]
    prepare = v2.Compose([*view, v2.ToImage(), v2.ToDtype(torch.float, True), v2.Normalize(data["mean"], data["std"])])
    rows = table(tmp_path / "predictions.csv")
    expected = model(torch.stack([prepare(Image.open(row["sample"])) for row in rows])).softmax(1).detach()
    # Pillow rounds to bytes between the two axes of a resize, and we do not.
    assert np.allclose([[float(row[f"p_{name}"]) for name in data["classes"]] for row in rows], expected, atol=2e-3)


def test_an_ensemble_of_classifiers(tmp_path, full, unbroken):
    def predict(*models):
        result("predict", models[0], full["data.path"] / "test_images.npy", "--out", tmp_path, *models[1:])
        return table(tmp_path / "predictions.csv")

    members = [unbroken / "checkpoints/step-10", unbroken / "last.safetensors"]
    each = np.array([[[float(row[f"p_{k}"]) for k in range(3)] for row in predict(member)] for member in members])
    rows = predict(members[0], "--ensemble", members[1])
    assert [int(row["prediction"]) for row in rows] == each.mean(0).argmax(1).tolist()
    assert [float(row["p_1"]) for row in rows] == pytest.approx(each.mean(0)[:, 1], abs=1e-6)
    assert [float(row["p_1_std"]) for row in rows] == pytest.approx(each.std(0)[:, 1], abs=1e-6)
