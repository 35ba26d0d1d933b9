"""Images of more than 8 bits or with many channels: how they are scaled, and that every part of a run takes them."""

import json

import lockstep
import numpy as np
import pytest
import tifffile
import timm
import torch
import yaml
from boxes import tiny_detr
from images import save_noise, tiny
from microscope import five_channels, given_to_model, save_channels, save_classes
from PIL import Image
from program import UNTRAINED, assert_same_run, first_batches, refusal, result, run, summary, table, train
from safetensors.torch import load_file, save_file
from timm.models import adapt_input_conv
from torch import nn
from torchvision.transforms import v2

LEARN = {"model.width": 8, "train.duration": "8 epochs", "train.batch_size": 16}


def stored_data(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())["data"]


def save_grey(path, image):
    tifffile.imwrite(path, image)


def test_classes_that_differ_only_below_the_top_eight_of_twelve_bits_are_learnt(tmp_path):
    def make(label, seed):
        random = np.random.default_rng(seed)
        stripes = np.indices((12, 12))[label] % 2
        return np.uint16(16 * random.integers(120, 124) + 8 * stripes + random.integers(0, 8, (12, 12)))

    assert len(np.unique(make(0, 0) >> 4)) == len(np.unique(make(1, 0) >> 4)) == 1
    config = tiny(save_classes(tmp_path / "data", make, save_grey, train=128, test=40)) | LEARN
    assert summary(train(tmp_path / "run", config))["test"]["accuracy"] >= 0.95


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    """A set of five channels, and a model of it."""
    folder = tmp_path_factory.mktemp("five")
    save_classes(folder / "data", five_channels, train=128, test=40)
    return folder / "data", train(folder / "run", tiny(folder / "data"), LEARN)


def test_a_signal_in_the_fifth_channel_is_learnt(tmp_path, five):
    data, model = five
    assert summary(model)["test"]["accuracy"] >= 0.95
    without_it = train(tmp_path, tiny(data), LEARN, {"data.channels": [1, 2, 3, 4]})
    assert summary(without_it)["test"]["accuracy"] < 0.75


def test_the_levels_are_the_percentiles_of_the_training_split_and_go_with_the_model(tmp_path, five):
    data, model = five
    trained = [row["sample"] for row in table(model / "splits.csv") if row["split"] == "train"]
    values = np.stack([tifffile.imread(data / name) for name in trained])
    levels = np.percentile(values, [0.1, 99.9], axis=(0, 2, 3))

    described = json.loads(lockstep.export(model, tmp_path / "weights.pth").read_text())["preprocessing"]
    for stored in (stored_data(model), described):
        assert stored["scaling"] == "percentiles"
        assert np.array([stored["black_level"], stored["white_level"]]) == pytest.approx(levels, abs=0.01)


def test_an_image_gets_the_same_prediction_in_any_format_and_company(tmp_path, five):
    image = five_channels(1, 99_999)
    save_channels(tmp_path / "tiffs/a.tif", image)
    save_channels(tmp_path / "tiffs/darker.tif", image // 2)
    (tmp_path / "arrays").mkdir()
    np.save(tmp_path / "arrays/a.npy", image.astype(np.float32))
    np.save(tmp_path / "arrays/b.npy", np.moveaxis(image, 2, 0).astype(np.float32))
    np.save(tmp_path / "set.npy", np.moveaxis(image, 2, 0)[None])

    found = []
    for name in ("tiffs", "arrays", "set.npy"):
        run("predict", five[1], tmp_path / name, "eval.batch_size=1", "--out", tmp_path / f"{name}-out")
        found += [
            row["p_b"] for row in table(tmp_path / f"{name}-out/predictions.csv") if "darker" not in row["sample"]
        ]
    assert len(found) == 4 and len(set(found)) == 1 and float(found[0]) > 0.5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: image[..., :4], "it has 4 channels, where the model takes 5"),
        (lambda image: np.uint8(image >> 4), "it has 8 bits, where the model's levels are for deeper values"),
        (lambda image: image * 16, "If they really are that bright"),
        (lambda image: np.float32(image / 4095), "If they really are that faint"),
    ],
)
def test_images_that_the_model_would_misread_are_refused(tmp_path, five, change, cause):
    path = save_channels(tmp_path / "a.tif", change(five_channels(1, 0)))
    assert cause in refusal("predict", five[1], path, "--out", tmp_path / "out")


def test_other_levels_can_be_given_for_another_bit_depth(tmp_path, five):
    image = five_channels(1, 99_999)
    run("predict", five[1], save_channels(tmp_path / "a.tif", image), "--out", tmp_path / "twelve")

    levels = {
        f"data.{key}": [16 * level for level in stored_data(five[1])[key]] for key in ("black_level", "white_level")
    }
    wider = save_channels(tmp_path / "b.tif", image * 16)
    run("predict", five[1], wider, levels, "data.any_brightness=true", "--out", tmp_path / "sixteen")
    assert table(tmp_path / "twelve/predictions.csv")[0]["p_b"] == table(tmp_path / "sixteen/predictions.csv")[0]["p_b"]


def test_channels_in_another_order_are_refused_unless_they_are_chosen_by_name(tmp_path):
    def save(path, image):
        step = -1 if path.stem == "5" else 1
        save_channels(path, image[..., :2][..., ::step], ["DAPI", "GFP"][::step])

    config = tiny(save_classes(tmp_path / "mixed", five_channels, save, train=8)) | {"data.split": "none"}
    assert "5.tif: its channels are GFP, DAPI, where the model's are DAPI, GFP" in refusal("check", config)

    alike = save_classes(tmp_path / "alike", lambda *given: five_channels(*given)[..., :2], train=8)
    by_name = result("check", config, {"data.channels": ["DAPI", "GFP"]})
    assert by_name["fingerprint"] == result("check", config | {"data.path": alike})["fingerprint"]


@pytest.mark.parametrize("form", ["files", "stacks", "array"])
def test_a_sample_is_the_same_one_whichever_planes_are_chosen(tmp_path, form):
    """So a sweep can rank the choices, and a run that starts from another's weights knows what those have seen."""
    choices = [{}, {"channels": [5]}, {"channels": [2, 1]}]
    if form == "array":
        np.save(tmp_path / "images.npy", [five_channels(k % 2, k) for k in range(20)])
        np.save(tmp_path / "labels.npy", np.arange(20) % 2)
    elif form == "stacks":
        save_classes(tmp_path, lambda *given: five_channels(*given).T, save_grey, train=20)
        choices = [{"slices": way} for way in ("max", "mean", 2)]
    else:
        save_classes(tmp_path, five_channels, train=20)

    found = [result("check", tiny(tmp_path), {"data": choice}) for choice in choices]
    assert len({each["split"]["val_samples"] for each in found}) == 1
    assert len({json.dumps(each["fingerprint"]) for each in found}) == 3


def compressed(places):
    return np.where(
        places > 1, 1 + np.log(np.abs(places) + 1e-300), np.where(places < 0, -np.log1p(np.abs(places)), places)
    )


@pytest.mark.parametrize("scaling", ["percentiles", "per_image"])
def test_values_beyond_the_percentiles_are_compressed_and_not_cut_off(tmp_path, scaling):
    image = np.random.default_rng(0).integers(100, 140, (20, 20, 2), dtype=np.uint16)
    image[3, 3], image[9, 9], image[5, 5] = 65535, 3000, 0
    found = given_to_model(save_channels(tmp_path / "a.tif", image), (20, 20), scaling=scaling, percentiles=[5, 95])

    black, white = np.percentile(image, [5, 95], axis=(0, 1))
    assert np.abs(found - compressed((image - black) / (white - black))).max() < 1e-5
    assert 1 < found[9, 9, 0] < found[3, 3, 0] < 10


def test_a_window_cuts_off_and_keeps_every_level_within(tmp_path):
    image = np.arange(400, dtype=np.uint16).reshape(20, 20) * 13
    save_grey(tmp_path / "a.tif", image)
    found = given_to_model(tmp_path / "a.tif", (20, 20), white_level=4095)
    assert np.abs(found - np.clip(image / 4095, 0, 1)[..., None]).max() < 1e-7


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"black_level": 5000, "white_level": 6000}, "show next to nothing from 5000 to 6000"),
        ({"black_level": 9, "white_level": 9}, "it must be above data.black_level"),
        ({"white_level": [1, 2]}, "one for each of the 5 channels"),
        ({"mean": [0.1, 0.2, 0.3]}, "one for each of the 5 channels"),
        ({"scaling": "8-bit"}, "it has 5 channels, and this model takes grey or RGB"),
        ({"scaling": "per_image", "white_level": 9}, "leave out data.black_level and data.white_level"),
    ],
)
def test_levels_that_cannot_be_meant_are_refused(five, data, cause):
    assert cause in refusal("check", tiny(five[0]), {"data": data})


def test_a_set_that_mixes_8_and_12_bits_needs_its_white_level(tmp_path):
    save_classes(tmp_path, lambda *given: five_channels(*given)[..., 0], save_grey, train=8)
    Image.fromarray(np.full((12, 12), 51, np.uint8)).save(tmp_path / "train/a/eight.png")
    config = tiny(tmp_path) | {"data": {"split": "none", "mean": 0, "std": 1}, "augment": [], "train.batch_size": 9}
    assert "such as 4095" in refusal("check", config)

    images = first_batches(config | {"data.white_level": 4095})[0]["images"]
    assert sum(bool(image.sub(0.2).abs().max() < 1e-6) for image in images) == 1
    assert len(images.unique()) > 256


def test_a_weights_file_of_an_8_bit_model_still_reduces_16_bit_images(tmp_path, unbroken):
    eight = np.asarray(Image.open(save_noise(tmp_path / "in/eight.png", 0)))
    tifffile.imwrite(tmp_path / "in/twelve.tif", np.uint16(np.round(eight / 255 * 4095)), photometric="rgb")
    assert "such as 4095" in refusal("predict", unbroken, tmp_path / "in", "--out", tmp_path / "out")
    run("predict", unbroken, tmp_path / "in", "data.white_level=4095", "eval.batch_size=1", "--out", tmp_path / "out")
    assert len({row["p_0"] for row in table(tmp_path / "out/predictions.csv")}) == 1


def test_resizing_is_torchvisions_on_every_channel(tmp_path):
    image = np.random.default_rng(0).integers(0, 4096, (30, 30, 5), dtype=np.uint16)
    found = given_to_model(save_channels(tmp_path / "a.tif", image), (13, 13), white_level=4095)
    expected = v2.functional.resize(torch.tensor(image / 4095).permute(2, 0, 1), [13, 13], antialias=True)
    assert np.abs(found - expected.permute(1, 2, 0).numpy()).max() < 1e-5


STEPS = ["random_resized_crop", "flip", "random_affine", "color_jitter", "random_erase", "rand_augment"]


@pytest.mark.parametrize("step", STEPS)
def test_a_step_does_to_floats_what_it_does_to_bytes(tmp_path, step):
    """The steps on bytes are compared with torchvision elsewhere. These images are dim, so that nothing is cut off."""
    images = np.random.default_rng(0).integers(60, 110, (32, 12, 12, 3), dtype=np.uint8)
    np.save(tmp_path / "images.npy", images)
    np.save(tmp_path / "labels.npy", np.arange(32) % 2)
    options = {"color_jitter": {"hue": 0.1}, "rand_augment": {"operations": 1}}.get(step, {})
    config = tiny(tmp_path) | {"data": {"split": "none", "mean": 0, "std": 1}, "train.batch_size": 32}
    config |= {"augment": [{"name": step} | options], "train.micro_batch_size": 32}

    as_bytes, as_floats = (first_batches(config | {"data.scaling": way})[0]["images"] for way in ("8-bit", "window"))
    roundings = 6 if step == "color_jitter" else 1.5  # Each of four changes rounds down, and later ones enlarge that.
    assert 255 * (as_floats - as_bytes).abs().max() < roundings
    assert step in ("flip", "random_erase") or not torch.allclose(as_floats, as_bytes)


def test_images_train_alike_whether_they_are_resident_or_not(tmp_path, five):
    config = tiny(five[0]) | {"augment": [*STEPS, "cutmix"], "train.duration": "3 steps", "train.batch_size": 8}
    assert_same_run(*(train(tmp_path / str(held), config, {"data.resident": held}) for held in (True, False)))


@pytest.mark.parametrize(
    ("model", "name", "stem"),
    [
        ({"name": "resnet18"}, "resnet18", "conv1.weight"),
        ({"name": "convnextv2_atto"}, "convnextv2_atto", "stem.0.weight"),
        ({"name": "mobilenet_v2"}, "mobilenetv2_100", "conv_stem.weight"),
        ({"timm": "test_vit"}, "test_vit", "patch_embed.proj.weight"),
    ],
)
def test_a_pretrained_stem_is_adapted_as_in_timm(tmp_path, five, model, name, stem):
    weights = timm.create_model(name).state_dict()
    save_file(weights, tmp_path / "weights.safetensors")
    config = tiny(five[0]) | {"model": model | {"pretrained": str(tmp_path / "weights.safetensors")}}
    folder = train(tmp_path / "run", config, UNTRAINED, {"data.image_size": 32, "data.limit": 8, "data.split": "none"})

    [ours] = [
        tensor
        for tensor in load_file(folder / "last.safetensors").values()
        if tensor.dim() == 4 and tensor.size(1) == 5
    ]
    torch.testing.assert_close(ours, adapt_input_conv(5, weights[stem]))
    assert stored_data(folder)["mean"] == [0.449] * 5


@pytest.mark.parametrize("name", ["affnet_et", "bit_r50x1"])
def test_the_other_families_take_any_channels(tmp_path, five, name):
    config = tiny(five[0]) | {"model": {"name": name}, "data": {"image_size": 64, "limit": 2, "split": "none"}}
    weights = load_file(train(tmp_path, config, UNTRAINED) / "last.safetensors")
    assert sum(tensor.shape[1:2] == (5,) for tensor in weights.values()) == 1


def test_a_users_module_must_have_the_images_channels(tmp_path, five):
    def saved(channels):
        module = nn.Sequential(nn.Conv2d(channels, 2, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        return {"model": lockstep.save_model(module, torch.zeros(2, channels, 12, 12), tmp_path / f"{channels}.pt")}

    assert "save it with an example of [N, 5, H, W]" in refusal("check", tiny(five[0]) | saved(3))
    folder = train(tmp_path / "run", tiny(five[0]) | saved(5), {"train.duration": "10 epochs", "train.batch_size": 16})
    assert summary(folder)["test"]["accuracy"] >= 0.95


def test_a_class_folder_may_hold_an_array_for_each_image(tmp_path):
    def stack(label, seed):
        return np.moveaxis(five_channels(label, seed)[..., 2:], 2, 0)

    model = train(
        tmp_path / "run", tiny(save_classes(tmp_path / "data", stack, np.save, ".npy", train=8, val=2)), UNTRAINED
    )
    run("predict", model, tmp_path / "data/val", "--out", tmp_path / "out")
    assert len(table(tmp_path / "out/predictions.csv")) == 2


def test_arrays_beside_other_images_are_not_samples(tmp_path):
    """Ultralytics leaves such a cache beside each image."""
    for number in range(4):
        save_noise(tmp_path / f"images/train/{number}.png", number, (32, 32, 3))
        np.save(tmp_path / f"images/train/{number}.npy", np.zeros((32, 32, 3), np.uint8))
        (tmp_path / "labels/train").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"labels/train/{number}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    assert result("check", tiny_detr(tmp_path), {"data.split": "none"})["splits"]["train"]["samples"] == 4
