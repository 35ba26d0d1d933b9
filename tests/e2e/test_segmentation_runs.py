"""Segmentation against PyTorch and scikit-learn, and what it makes of large images."""

import json
import shutil

import numpy as np
import pytest
import stream
import tifffile
import timm
import torch
from areas import CLASSES, as_trained_on, save_scenes, scene, tiny_unet
from boxes import put
from PIL import Image
from program import records, refusal, relative_error, result, run, summary, table, train
from safetensors.torch import load_file, save_file
from scipy import ndimage
from sklearn import metrics
from torch import nn

SMALL_REGIONS = {"predict": {"tile_size": 96, "overlap": 16, "region_tiles": 2}}
QUICK = {"train.duration": "120 steps", "train.batch_size": 4, "optimizer.lr": 0.01, "eval.every": "never"}


class UNet(nn.Module):
    """As the manual describes it, under lockstep's names."""

    def __init__(self, classes, width=4):
        super().__init__()
        self.encoder = nn.ModuleDict({"model": timm.create_model("convnextv2_atto", features_only=True)})
        channels = self.encoder.model.feature_info.channels()[::-1]
        inputs = [channels[0] + channels[1], width + channels[2], width + channels[3], width, width]
        blocks = [
            nn.ModuleDict({f"conv{k}": nn.Sequential(nn.Conv2d(n, width, 3, padding=1), nn.ReLU()) for k, n in pair})
            for pair in ([(1, given), (2, width)] for given in inputs)
        ]
        self.decoders = nn.ModuleList([nn.ModuleDict({"blocks": nn.ModuleList(blocks)})])
        self.heads = nn.ModuleList([nn.Sequential(nn.Conv2d(width, classes, 1))])

    def forward(self, images):
        x, *skips = self.encoder.model(images)[::-1]
        for number, block in enumerate(self.decoders[0].blocks):
            doubled = nn.functional.interpolate(x, scale_factor=2)
            x = block.conv2(block.conv1(torch.cat([doubled, *skips[number : number + 1]], 1)))
        return self.heads[0](x)


def dice_loss(logits, masks):
    losses = []
    for probabilities, mask in zip(logits.softmax(1), masks, strict=True):
        known = mask != 255
        for label in mask[known].unique():
            found, truth = probabilities[label][known], mask[known] == label
            losses.append(1 - 2 * found[truth].sum() / (found.sum() + truth.sum()))
    return torch.stack(losses).mean()


def test_the_loss_and_its_gradient_are_pytorchs(tmp_path):
    """In float64, over uneven micro-batches. One tile lacks a class, one is wholly ignored, and all are padded."""
    images, masks = (np.stack(part) for part in zip(*(scene(50, 60, seed) for seed in range(5)), strict=True))
    masks[0][masks[0] == 2], masks[1, 10:30], masks[2] = 0, 255, 255
    np.save(tmp_path / "images.npy", images)
    np.save(tmp_path / "masks.npy", masks)
    torch.manual_seed(0)
    model, weights = UNet(3).double(), [0.5, 2, 1]
    (tmp_path / "start").mkdir()
    save_file(model.state_dict(), tmp_path / "start/model.safetensors")

    network = {"backbone": "convnextv2_atto", "decoder_widths": [4] * 5, "drop_path": 0}
    config = tiny_unet(tmp_path) | {"model": network, "model.pretrained": tmp_path / "start/model.safetensors"}
    config |= {"data": {"split": "none", "mean": 0, "std": 1}, "augment": [], "schedule": "constant"}
    config |= {"train": {"duration": "2 steps", "batch_size": 5, "micro_batch_size": 2, "precision": "fp64"}}
    config |= {"loss": {"dice_weight": 0.7, "class_weights": weights}, "log.every": "1 step"}
    sgd = {"name": "sgd", "lr": 0.1, "momentum": 0, "weight_decay": 0}
    out = train(tmp_path / "run", config, {"optimizer": sgd, "train.clip_norm": 1e9})

    inputs = nn.functional.pad(torch.from_numpy(images).permute(0, 3, 1, 2) / 255, (0, 4, 0, 14)).double()
    targets = nn.functional.pad(torch.from_numpy(masks).long(), (0, 4, 0, 14), value=255)
    start = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for record, batch in zip(records(out), stream.batches(5, 5, 2), strict=True):
        logits = model(inputs[batch])
        entropy = nn.functional.cross_entropy(logits, targets[batch], torch.tensor(weights).double(), ignore_index=255)
        loss = entropy + 0.7 * dice_loss(logits, targets[batch])
        assert (record["loss"], record["loss_cross_entropy"]) == pytest.approx((loss.item(), entropy.item()), rel=1e-9)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    found, wanted = (
        {name: state[name] - start[name] for name in start}
        for state in (load_file(out / "last.safetensors"), model.state_dict())
    )
    assert relative_error(found, wanted) < 1e-8


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("areas")
    config = tiny_unet(save_scenes(folder / "data", train=12, val=4)) | {"data.classes": CLASSES}
    return train(folder / "run", config, QUICK, {"data.microns_per_pixel": 0.5})


def test_it_learns_and_shows_what(tmp_path, trained):
    assert records(trained, "val")[-1]["foreground_dice"] > 0.9
    assert "beside it the predicted one" in (trained / "report.html").read_text()
    run("export", trained, "--out", tmp_path / "unet.pth")
    described = json.loads((tmp_path / "unet.pth.json").read_text())
    assert (described["classes"], described["mask_values"]) == (CLASSES, ["0", "1", "2"])


def test_the_metrics_are_scikit_learns_on_the_pixels_of_whole_images(tmp_path, trained):
    """Tiles overlap, or are padded. The truth is shifted, so that there are mistakes, and some of it is ignored."""
    truths = []
    for number, size in enumerate([(100, 150), (40, 70), (64, 64)]):
        image, mask = scene(*size, seed=777)
        truths.append(np.roll(mask, 3, axis=0))
        truths[-1][:, 20:30] = 255
        put(tmp_path / f"data/images/{number}.png", image)
        put(tmp_path / f"data/masks/{number}.png", truths[-1])
    scored = result("eval", trained, "--data", tmp_path / "data", "--out", tmp_path / "out")["metrics"]

    found = [tifffile.imread(tmp_path / f"out/predicted/{number}.tif") for number in range(3)]
    truth, predicted = (np.concatenate([mask.ravel() for mask in masks]) for masks in (truths, found))
    truth, predicted = truth[truth != 255], predicted[truth != 255]
    oracles = {"iou": metrics.jaccard_score, "dice": metrics.f1_score}
    for name, oracle in (oracles | {"precision": metrics.precision_score, "recall": metrics.recall_score}).items():
        by_class = oracle(truth, predicted, average=None)
        assert [scored["by_class"][label][name] for label in CLASSES] == pytest.approx(by_class, rel=1e-12)
        assert scored[name] == pytest.approx(by_class.mean(), rel=1e-12) and 0.3 < scored[name] < 0.9
        assert scored["baseline"][name] == pytest.approx(oracle(truth, 0 * truth, average="macro", zero_division=0))
    assert scored["foreground_dice"] == pytest.approx(metrics.f1_score(truth, predicted, average=None)[1:].mean())
    assert scored["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))

    known = truths[0] != 255
    first = table(tmp_path / "out/predictions.csv")[0]
    assert float(first["dice_ring"]) == pytest.approx(
        metrics.f1_score(truths[0][known] == 1, found[0][known] == 1), 1e-5
    )
    files = ("score", "segmentation", tmp_path / "data/masks", tmp_path / "out/predicted", {"data.classes": CLASSES})
    assert result(*files)["metrics"] == {name: value for name, value in scored.items() if name != "loss"}
    (tmp_path / "out/predicted/1.tif").unlink()
    assert "has no prediction for 1.png" in refusal(*files)


def test_a_large_image_is_predicted_in_regions_counted_as_one_and_can_be_trained_on(tmp_path, trained):
    pixels, truth = scene(340, 420)
    image = put(tmp_path / "next/field.png", pixels)
    run("predict", trained, image, SMALL_REGIONS, "--out", tmp_path)
    mask = tifffile.imread(tmp_path / "field.segmentation/mask.tif")
    assert mask.dtype == np.uint8 and (mask == truth).mean() > 0.98

    [row] = table(tmp_path / "predictions.csv")
    for label, name in [(1, "ring"), (2, "bar")]:
        assert int(row[f"n_{name}"]) == ndimage.label(mask == label, np.ones((3, 3)))[1]
        assert float(row[f"area_px_{name}"]) == 4 * float(row[f"area_um2_{name}"]) == (mask == label).sum()
    assert float(row["image_area_px"]) == mask.size
    assert Image.open(tmp_path / "field.segmentation/overlay-x160-y0.jpg").size == (160, 160)

    shutil.copy(tmp_path / "field.segmentation/mask.geojson", tmp_path / "next/field.geojson")
    again = as_trained_on(tiny_unet(tmp_path / "next"), classes=CLASSES)["classes"][0]
    assert np.array_equal(again[:340, :420] - 1, mask)


def test_noise_survives_its_outlines_and_its_colours(tmp_path):
    """A network that has not been trained leaves specks, holes, and parts that touch at their corners."""
    colours = np.uint8([(0, 0, 0), (0, 0, 200), (255, 128, 0)])
    put(tmp_path / "data/a.png", scene(64, 64)[0])
    put(tmp_path / "data/a_mask.png", colours[scene(64, 64)[1]])
    config = tiny_unet(tmp_path / "data") | {"data": {"split": "none", "mean": 0.5, "std": 0.1}}
    untrained = train(tmp_path / "run", config, {"train.duration": "0 steps"})
    noise = np.random.default_rng(0).integers(0, 256, (170, 190, 3), np.uint8)
    run("predict", untrained, put(tmp_path / "shapes/b.png", noise), SMALL_REGIONS, "--out", tmp_path)

    with Image.open(tmp_path / "b.segmentation/mask.tif") as file:
        mask = np.asarray(file)
        assert np.array_equal(file.convert("RGB"), colours[mask])
    parts = sum(ndimage.label(mask == label, np.ones((3, 3)))[1] for label in (1, 2))
    assert int(table(tmp_path / "predictions.csv")[0]["parts"]) == parts > 100

    shutil.copy(tmp_path / "b.segmentation/mask.geojson", tmp_path / "shapes/b.geojson")
    shutil.copy(tmp_path / "b.segmentation/mask.tif", put(tmp_path / "pixels/b.png", noise).with_name("b_mask.tif"))
    for folder in ("shapes", "pixels"):
        again = as_trained_on(tiny_unet(tmp_path / folder), values=["#000000", "#0000c8", "#ff8000"])["classes"][0]
        assert np.array_equal(again[:170, :190] - 1, mask)


def test_a_stack_and_a_slide_give_the_masks_of_their_images(tmp_path, trained):
    pixels, truth = scene(200, 260)
    tags = {"resolution": (4e4, 4e4), "resolutionunit": "CENTIMETER"}
    on_glass = np.pad(pixels.repeat(2, 0).repeat(2, 1), ((0, 0), (0, 800), (0, 0)), constant_values=255)
    tifffile.imwrite(tmp_path / "slide.tif", on_glass, tile=(128, 128), **tags)
    np.save(tmp_path / "stack.npy", np.stack([pixels, pixels[::-1]]))
    run("predict", trained, tmp_path / "slide.tif", tmp_path / "stack.npy", SMALL_REGIONS, "--out", tmp_path)

    mask = tifffile.imread(tmp_path / "slide.segmentation/mask.tif")
    assert (mask[:, :260] == truth).mean() > 0.97 and not mask[:, 400:].any()
    assert float(table(tmp_path / "predictions.csv")[0]["area_um2_ring"]) == (mask == 1).sum() / 4
    assert (np.load(tmp_path / "stack.segmentation/mask.npy") == [truth, truth[::-1]]).mean() > 0.97


def test_folds_give_a_mask_for_each_image_and_are_scored_as_an_ensemble(tmp_path):
    config = tiny_unet(save_scenes(tmp_path / "data", size=(64, 100), train=8, test=2)) | {"data.tile_size": 64}
    config |= QUICK | {"train.duration": "20 steps", "loss.dice_weight": 0, "data.val_fraction": 0.25}
    run("crossval", config, "data.folds=2", "--out", tmp_path / "folds")
    out_of_fold = tmp_path / "folds/results/predictions.csv"
    assert len(table(out_of_fold)) == len(list(out_of_fold.parent.glob("predicted/*.tif"))) == 8

    # Cross-entropy is convex in the outputs, so their mean does better than they do on average.
    test = ("--data", tmp_path / "data/test")
    members = [result("eval", fold, *test)["metrics"]["loss"] for fold in (tmp_path / "folds").glob("fold[01]")]
    together = result("eval", tmp_path / "folds", *test)
    assert together["models"] == len(members) == 2 and together["metrics"]["loss"] not in members
    assert together["metrics"]["loss"] < np.mean(members)


@pytest.mark.parametrize(
    "backbone", [{"name": "resnet10", "width": 4, "dilation": [False, True, True]}, "mobilenet_v2"]
)
def test_other_backbones_serve_as_the_encoder(tmp_path, backbone):
    config = tiny_unet(save_scenes(tmp_path / "data", train=2, val=1)) | {"model": {"backbone": backbone}}
    config |= {"model.decoder_widths": [4] * 5, "train.duration": "1 step", "train.batch_size": 2}
    assert summary(train(tmp_path / "run", config))["status"] == "finished"


def test_the_mask_of_a_resampled_image_has_its_size_and_labels_are_not_predicted(tmp_path, trained):
    pixels, truth = (array.repeat(2, 0).repeat(2, 1)[:-1] for array in scene(100, 130))
    put(tmp_path / "pairs/images/a.png", pixels)
    put(tmp_path / "pairs/masks/a.png", truth)
    run("predict", trained, tmp_path / "pairs", "predict.microns_per_pixel=0.25", "--out", tmp_path / "out")

    [row] = table(tmp_path / "out/predictions.csv")
    assert (tifffile.imread(tmp_path / "out" / row["results"] / "mask.tif") == truth).mean() > 0.97
    assert float(row["image_area_px"]) == truth.size
    assert json.loads((trained / "run.json").read_text())["config"]["predict"]["tile_size"] == 512


def test_other_data_must_call_its_classes_what_the_model_does(tmp_path, trained):
    image, mask = scene(64, 64, 777)
    files = {"a.png": image, "a_mask.png": np.uint8([0, 2, 1])[mask], "class_names.txt": "background\nrod\ncircle"}
    for name, contents in files.items():
        put(tmp_path / name, contents)

    arguments = ["eval", trained, "--data", tmp_path]
    assert "names the class 'rod'" in refusal(*arguments)
    arguments.append("data.classes=[background, circle, rod]")
    assert "Set data.values" in refusal(*arguments)
    assert result(*arguments, "data.values=[0, 2, 1]")["metrics"]["foreground_dice"] > 0.9


def test_an_array_of_four_axes_may_be_a_z_stack(tmp_path, trained):
    np.save(tmp_path / "stack.npy", np.stack([scene(64, 64)[0]] * 2))
    arguments = ["predict", trained, tmp_path / "stack.npy", "data.slices=max", "--out", tmp_path]
    assert "data.axes" in refusal(*arguments)
    run(*arguments, "data.axes=ZYXC")
    assert tifffile.imread(tmp_path / "stack.segmentation/mask.tif").shape == (64, 64)
