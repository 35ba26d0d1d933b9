"""Labelled nuclei as people store them, and HoVer-NeXt's own configs and checkpoints."""

import json

import numpy as np
import pytest
import stream
import tifffile
import torch
import yaml
from boxes import put
from cells import draw, save_tiles, tiles, tiny_hover
from foreign_configs import HOVER_NEXT
from images import tiny
from nuclei import Segmenter, batch_of
from PIL import Image
from program import REPOSITORY, SHARED, needs_shared, records, refusal, relative_error, result, run, table, train
from safetensors.torch import load_file

IMAGES, LABELS = tiles(3)
WRAP = {"train.duration": "0 steps", "data.split": "none"}


def save_maps(folder, ending, write):
    for kind, arrays in {"Images": IMAGES, "instances": LABELS[..., 0], "classes": LABELS[..., 1]}.items():
        (folder / kind).mkdir(parents=True)
        for number, array in enumerate(arrays):
            write(folder / kind / f"test image {number}{ending}", array)


def write_png(path, array):
    """Classes get a palette, and ids 16 bits."""
    image = Image.fromarray(array.astype(np.uint8) if "classes" in path.parts else array)
    if "classes" in path.parts:
        image.putpalette([9, 9, 9, 255, 0, 0, 0, 0, 255])
    image.save(path)


def save_pannuke(folder, fold=1):
    masks = np.zeros((*LABELS.shape[:3], 6))
    for k in range(2):
        masks[..., k] = LABELS[..., 0] * (LABELS[..., 1] == k + 1)
    for name, array in {
        "images/{}/images": np.roll(IMAGES, fold - 1, axis=3) * 1.0,
        "images/{}/types": ["Lung"] * 3,
        "masks/{}/masks": masks,
    }.items():
        path = folder / f"{name.format(f'fold{fold}')}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)


@pytest.mark.parametrize(
    "save",
    [
        lambda folder: save_maps(folder, ".png", write_png),
        lambda folder: save_maps(
            folder, ".TIF", lambda path, a: tifffile.imwrite(path, a if a.ndim == 3 else a.astype(np.int32))
        ),
        lambda folder: save_maps(folder, ".npy", np.save),
        lambda folder: [
            folder.mkdir(),
            np.save(folder / "images.npy", IMAGES.astype(">f4")),
            np.save(folder / "labels.npy", LABELS.astype(int)),
        ],
    ],
    ids=["png", "tiff", "npy maps", "other types"],
)
def test_every_layout_gives_the_same_tiles(tmp_path, save):
    save(tmp_path / "data")
    runs = [
        train(tmp_path / f"run{k}", tiny_hover(data), WRAP)
        for k, data in enumerate([tmp_path / "data", save_tiles(tmp_path / "plain", train=3)])
    ]
    found, wanted = (json.loads((folder / "run.json").read_text())["data"] for folder in runs)
    assert found == wanted


def test_pannuke_has_its_folds_and_keeps_touching_nuclei_apart(tmp_path):
    for fold in (1, 2, 3):
        save_pannuke(tmp_path, fold)
    masks = np.zeros((3, 64, 64, 6))
    masks[0, :9, :9, 0], masks[0, :9, 9:20, 0], masks[0, 9:20, :9, 4] = 1, 2, 1
    np.save(tmp_path / "masks/fold2/masks.npy", masks)
    told = result("check", tiny_hover(tmp_path), {"data.published_fold": 3})
    assert (told["classes"][4], told["splits"]["val"]["class_counts"]) == ("epithelial", [2, 0, 0, 0, 1])
    assert result("check", tiny_hover(tmp_path), {"data.published_fold": 2})["splits"]["train"]["instances"] == 3


def test_a_large_image_is_cut_in_tiles_that_stay_in_one_split(tmp_path):
    for number in range(4):
        image, labels = draw(100, 150, number)
        put(tmp_path / f"data/images/{number}.png", image)
        put(tmp_path / f"data/masks/{number}.png", labels[..., 0])
    config = tiny_hover(tmp_path / "data") | {"data.tile_size": 64, "train.duration": "0 steps"}
    rows = table(train(tmp_path / "run", config) / "splits.csv")
    assert len(rows) == 4 * 2 * 3
    assert len({(row["sample"].split()[0], row["split"]) for row in rows}) == 4
    assert result("check", config)["classes"] == ["nucleus"]


@pytest.mark.parametrize(
    ("name", "array", "words"),
    [
        ("train_lab", LABELS[:2], "should be [3, 64, 64, 2]"),
        ("train_lab", LABELS - 0.5, "train_img.npy[2]: its ids must be whole numbers"),
        ("train_img", IMAGES - 300.5, "should run from 0 to 255"),
        ("train_img", np.asfortranarray(IMAGES), "Fortran order"),
        ("val_lab", LABELS * 2, "has the class 4, but the model has only 1 to 2"),
        ("val_lab", LABELS * 0, "the val split has no nuclei"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_array_is_named(tmp_path, name, array, words):
    np.save(save_tiles(tmp_path, train=3, val=3) / f"{name}.npy", array)
    assert words in refusal("check", tiny_hover(tmp_path))


def test_missing_and_misfitting_maps_are_all_listed(tmp_path):
    save_maps(tmp_path, ".png", write_png)
    (tmp_path / "classes/test image 0.png").unlink()
    assert "test image 0.png has no map of the same name in classes/" in refusal("check", tiny_hover(tmp_path))
    (tmp_path / "instances/test image 2.png").unlink()
    write_png(tmp_path / "instances/test image 1.png", LABELS[1, :32, :, 0])
    message = refusal("check", tiny_hover(tmp_path))
    assert "test image 2.png: it has no map of the same name in instances/" in message
    assert "test image 1.png: it has 64 x 64 pixels, but its map has 64 x 32" in message


def test_maps_that_may_not_be_of_instances_are_questioned(tmp_path):
    for number in range(3):
        put(tmp_path / f"images/{number}.png", IMAGES[number])
        put(tmp_path / f"masks/{number}.png", LABELS[number, ..., 1])
    assert "look like binary masks or classes" in refusal("check", tiny_hover(tmp_path), WRAP)
    put(tmp_path / "instances/0.png", LABELS[0, ..., 0])
    assert "has two maps" in refusal("check", tiny_hover(tmp_path))


@needs_shared
def test_the_consep_example_counts_its_nuclei():
    told = result(
        "check", REPOSITORY / "examples/consep.yaml", {"data.path": SHARED / "data/nuclei", "model.pretrained": False}
    )
    assert told["splits"]["train"] == {"samples": 324, "instances": 13_651, "class_counts": [375, 3306, 5283, 4687]}


def test_a_checkpoint_of_hover_next_trains_on_as_in_pytorch(tmp_path):
    """In float64, over micro-batches and through the thaw."""
    torch.manual_seed(0)
    model = Segmenter("convnextv2_atto", 2, (4, 4, 4, 4, 4)).double().eval()
    state = {
        f"module.{name}": tensor.normal_(0, 0.1) if "grn" in name else tensor
        for name, tensor in model.net.state_dict().items()
    }
    torch.save({"step": 9, "model_state_dict": state, "best_loss": np.float64(0.3)}, tmp_path / "best_model")
    network = {"backbone": "convnextv2_atto", "decoder_widths": [4] * 5, "drop_path": 0, "frozen_for": "2 steps"}
    config = tiny_hover(save_tiles(tmp_path / "data", train=3)) | {"model": network | {"name": "hover_next"}}
    config |= {
        "model.pretrained": tmp_path / "best_model",
        "data.split": "none",
        "data.sampling": "shuffle",
        "augment": [],
    }
    config |= {
        "train": {"duration": "4 steps", "batch_size": 3, "micro_batch_size": 2, "precision": "fp64"},
        "log.every": "1 step",
    }
    train(
        tmp_path / "run", config, {"schedule": "constant", "optimizer": {"lr": 1e-3, "eps": 1e-4, "weight_decay": 0.1}}
    )

    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-3, eps=1e-4, weight_decay=0.1), []
    for step, batch in enumerate(stream.batches(3, 3, 4)):
        model.net.encoder.requires_grad_(step >= 2)
        optimizer.zero_grad()
        losses.append(model(*batch_of(IMAGES[batch], LABELS[batch])))
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2)
        optimizer.step()
    assert [r["loss"] for r in records(tmp_path / "run")] == pytest.approx([loss.item() for loss in losses], rel=1e-6)
    assert relative_error(load_file(tmp_path / "run/last.safetensors"), model.net.state_dict()) < 1e-6


def test_convert_maps_each_key_or_says_why_not(tmp_path):
    for name, files in {
        "liz": ["fold_0/train", "fold_1/train", "fold_1/valid"],
        "mit": ["train_full", "valid_full", "test_ds/test"],
    }.items():
        for count, file in enumerate(files, 1):
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            for kind, array in zip(("img", "lab"), tiles(count, 100 * count + sum(map(ord, name))), strict=True):
                np.save(tmp_path / name / f"{file}_{kind}.npy", array)
    toml = put(tmp_path / "params.toml", HOVER_NEXT)
    notes = result("convert", toml)["notes"]
    assert {key for key, note in notes.items() if note.startswith("no effect")} == {
        *(
            "test_as_val",
            "inst_channels",
            "eval_criteria",
            "n_rounds",
            "save",
            "experiment",
            "checkpoint_path",
            "mystery",
        )
    }
    converted = put(tmp_path / "converted.yaml", run("convert", toml).stdout)
    config = yaml.safe_load(converted.read_text())
    assert config["model"] == {
        "name": "hover_next",
        "backbone": "convnextv2_atto",
        "pretrained": "timm/convnextv2_atto.fcmae_ft_in1k",
        "frozen_for": "10 steps",
    }
    assert config["augment"][:2] == [
        {"name": "mirror", "chance": 0.5, "horizontal": 0.5, "vertical": 0.4},
        {"name": "zoom", "chance": 0.2, "range": [0.5, 1.5]},
    ]
    assert (config["loss"]["vectors"], config["loss"]["instance_weight"], config["data"]["mix"]) == (
        "l2",
        0.02,
        "alternate",
    )
    told = result("check", converted, {"model.pretrained": False})
    assert [split["samples"] for split in told["splits"].values()] == [2 + 1, 3 + 2, 3]
    assert "has the folds 0, 1" in refusal("check", converted, {"model.pretrained": False, "data.published_fold": 2})
    assert "is not a config of HoVer-NeXt" in refusal("convert", converted)


def test_balanced_sampling_is_for_every_task(tmp_path):
    """A network that can only learn how common the classes are: all images are black, and one in ten is a dog."""
    np.save(tmp_path / "images.npy", np.zeros((20, 8, 8), np.uint8))
    np.save(tmp_path / "labels.npy", ["dog"] * 2 + ["cat"] * 18)
    config = tiny(tmp_path) | {"data.split": "none", "train.duration": "60 steps", "train.threads": 1, "augment": []}
    for sampling, share in {"shuffle": 0.1, "balanced": 0.5}.items():
        folder = train(tmp_path / sampling, config, {"data.sampling": sampling})
        entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
        assert records(folder, "train")[-1]["loss"] == pytest.approx(entropy, abs=0.03)
