"""Every sample and all that its pixels show reach the model, or the sample is refused."""

import json

import chemistry
import numpy as np
import pytest
import tifffile
import to_onnx
import torch
from boxes import coco_of, put, save_coco, save_voc, save_yolo, scenes, tiny_detr
from cells import draw, tiny_hover
from images import save_folders, save_listed, save_noise, tiny
from PIL import Image
from program import UNTRAINED, first_batches, refusal, result, run, split_sizes, table, train
from safetensors import safe_open
from safetensors.torch import save_file


def save_tiffs(folder, make, **options):
    """`make` gives the array of an image from a generator."""
    for number in range(8):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / "ab"[number % 2] / f"{number}.tif", make(np.random.default_rng(number)), **options)
    return tiny(folder) | {"data.split": "none"}


def noise(*shape):
    return lambda random: random.integers(0, 256, shape, dtype=np.uint8)


def test_an_opaque_alpha_channel_and_a_thumbnail_lose_nothing(tmp_path):
    def opaque(random):
        return np.dstack([noise(12, 12, 3)(random), np.full((12, 12), 255, np.uint8)])

    config = save_tiffs(tmp_path, opaque, photometric="rgb")
    tifffile.imwrite(tmp_path / "a/0.tif", np.zeros((4, 4, 3), np.uint8), append=True, photometric="rgb")
    assert split_sizes(config) == {"train": 8}


def test_a_faint_signal_in_16_bits_is_not_flattened(tmp_path):
    config = save_tiffs(tmp_path, lambda random: np.uint16(4200 + 50 * (random.random((12, 12)) < 0.3)))
    assert first_batches(config | {"augment": []})[0]["images"].std() == pytest.approx(1, abs=0.05)
    assert "differ by at most 50" in refusal("check", config, "data.scaling=8-bit")


def test_12_bit_values_are_noticed_beside_a_hot_pixel(tmp_path):
    def make(random):
        values = random.integers(0, 4096, (12, 12), dtype=np.uint16)
        values[3, 3] = 65535
        return values

    config = save_tiffs(tmp_path, make)
    assert "such as 4095" in refusal("check", config, "data.scaling=8-bit")
    assert result("check", config, "data.white_level=4095")["splits"]["train"]["channel_mean"][0] > 100


def test_the_white_level_holds_for_arrays(tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (8, 12, 12), dtype=np.uint16)
    np.save(tmp_path / "images.npy", values)
    np.save(tmp_path / "labels.npy", np.arange(8) % 2)
    config = tiny(tmp_path) | {"data.split": "none"}
    assert "data.white_level" in refusal("check", config, "data.scaling=8-bit")
    means = result("check", config, "data.white_level=4095")["splits"]["train"]["channel_mean"]
    assert means[0] == pytest.approx(values.mean() * 255 / 4095, abs=0.05)


def test_a_nuclei_model_takes_14_bit_values_with_their_white_level(tmp_path, segmenter):
    image = draw(64, 64, 99)[0]
    put(tmp_path / "eight.png", image)
    tifffile.imwrite(tmp_path / "deep.tif", np.uint16(np.round(image / 255 * 16383)), photometric="rgb")
    assert "such as 16383" in refusal("predict", segmenter, tmp_path / "deep.tif", "--out", tmp_path / "out")
    run(
        "predict",
        segmenter,
        tmp_path / "deep.tif",
        tmp_path / "eight.png",
        "data.white_level=16383",
        "--out",
        tmp_path / "out",
    )
    deep, eight = (table(tmp_path / f"out/{name}.nuclei/nuclei.csv") for name in ("deep", "eight"))
    for row, other in zip(deep, eight, strict=True):
        for name in ("mean_1", "mean_2", "mean_3"):
            assert float(row.pop(name)) == pytest.approx(float(other.pop(name)) * 16383 / 255, abs=0.5)
    assert deep == eight != []


@pytest.mark.parametrize("more", [{}, {"data.image_size": 32}])
def test_the_input_has_the_shape_of_long_images(tmp_path, more):
    for number in range(4):
        pixels = np.full((32, 96), number, np.uint8)
        pixels[12:20, 2:10] = 255
        put(tmp_path / "ab"[number % 2] / f"{number}.png", pixels)
    config = tiny(tmp_path) | {"data": {"split": "none", "mean": 0, "std": 1}, "augment": [], "train.batch_size": 4}
    assert "96 x 32 px" in run("check", config, more).stderr
    images = first_batches(config | more)[0]["images"]
    assert images.shape[2:] == (32, 96) and images[:, :, 12:20, 2:10].min() == pytest.approx(1)


def test_long_images_that_lie_both_ways_are_refused(tmp_path):
    for number in range(8):
        save_noise(tmp_path / "ab"[number % 2] / f"{number}.png", number, (32, 96) if number < 4 else (96, 32))
    assert "data.image_width" in refusal("check", tiny(tmp_path))
    run("check", tiny(tmp_path), "data.image_size=32", "data.image_width=32")


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    return train(
        folder / "run", tiny_detr(save_coco(folder / "data", train=list(scenes(4)), val=list(scenes(2, 1)))), UNTRAINED
    )


def test_a_field_far_larger_than_the_training_images_is_refused(tmp_path, detector, unbroken):
    field = save_noise(tmp_path / "field.png", 0, (360, 480, 3))
    for model, advice in {detector: "data.tiles=true", unbroken: "cut it into tiles"}.items():
        assert advice in refusal("predict", model, field, "--out", tmp_path / "out")
    run("predict", unbroken, field, "data.any_size=true", "--out", tmp_path / "out")


def test_a_detector_that_uses_up_its_queries_says_so(tmp_path, detector):
    with safe_open(detector / "best.safetensors", "pt") as file:
        weights, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    torch.manual_seed(0)
    for name, tensor in weights.items():  # Each query is sure of a small box of its own.
        if name.startswith(("query_embed", "bbox_embed")) or (
            "decoder.layers" in name and name.endswith("in_proj_weight")
        ):
            tensor.normal_(0, 3 if "in_proj" in name or "query" in name else 0.2)
    weights["bbox_embed.layers.2.weight"][2:] = 0
    weights["bbox_embed.layers.2.bias"][2:] = -7
    weights["class_embed.bias"][0] = 50
    del metadata["lockstep.xxh3"]
    save_file(weights, tmp_path / "sure.safetensors", metadata)

    command = ("predict", tmp_path / "sure.safetensors", save_noise(tmp_path / "a.png", 0, (64, 64, 3)))
    assert "can find at most 5" in refusal(*command, "--out", tmp_path / "out")
    run(*command, "data.allow_crowded=true", "--out", tmp_path / "out")


def save_tagged(path, image, microns):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path, image, photometric="rgb", resolution=(1e4 / microns, 1e4 / microns), resolutionunit="centimeter"
    )
    return path


def test_the_resolution_of_training_images_is_read_and_checked(tmp_path):
    for seed in range(3):
        image, labels = draw(64, 64, seed)
        save_tagged(tmp_path / f"images/{seed}.tif", image, 0.5)
        put(tmp_path / f"instances/{seed}.png", labels[..., 0].copy())
    config = tiny_hover(tmp_path) | {"data.split": "none"}
    assert "at 0.5 microns per pixel" in run("check", config).stderr
    assert "is tagged 0.5 microns per pixel, but this key says 0.25" in refusal(
        "check", config, "data.microns_per_pixel=0.25"
    )
    run("check", config, "data.microns_per_pixel=0.25", "data.trust_tags=false")
    save_tagged(tmp_path / "images/2.tif", image, 0.25)
    assert "but most images have 0.5" in refusal("check", config)


def test_predict_says_which_resolution_it_took(tmp_path, segmenter):
    image = draw(64, 64)[0]
    run(
        "predict",
        segmenter,
        save_tagged(tmp_path / "a.tif", image, 0.25),
        put(tmp_path / "b.png", image),
        "--out",
        tmp_path / "out",
    )
    rows = table(tmp_path / "out/predictions.csv")
    assert [(row["microns_per_pixel"], row["microns_from"]) for row in rows] == [
        ("0.25", "the file"),
        ("0.5", "the model"),
    ]


def test_rare_image_formats_are_read_or_refused(tmp_path, detector, segmenter):
    image = draw(64, 64)[0]
    put(tmp_path / "in/a.png", image)
    Image.fromarray(image).save(tmp_path / "in/b.ppm")
    run("predict", segmenter, tmp_path / "in", "--out", tmp_path / "out")
    assert table(tmp_path / "out/a.nuclei/nuclei.csv") == table(tmp_path / "out/b.nuclei/nuclei.csv") != []

    Image.fromarray(image).save(tmp_path / "in/c.avif")
    for model in (detector, segmenter):
        assert "c.avif: not a JPEG" in refusal("predict", model, tmp_path / "in", "--out", tmp_path / "other")


@pytest.mark.parametrize("name", ["1.avif", "scan.xyz"])
def test_a_class_folder_that_cannot_be_read_is_not_left_out(tmp_path, name):
    put(save_folders(tmp_path, 12) / "fox" / name, "not an image that lockstep knows")
    assert f"fox/{name}" in refusal("check", tiny(tmp_path))
    assert result("check", tiny(tmp_path), "data.skip_unreadable=true")["unreadable"] == [str(tmp_path / "fox" / name)]


def test_only_rows_with_another_view_are_left_out(tmp_path):
    rows = [f"{'ab'[k % 2]},{view}" for view in ("PA", "AP Supine", "", "LL") for k in range(2)]
    assert split_sizes(tiny(save_listed(tmp_path / "labels.csv", "label,ViewPosition", rows)), "data.split=none") == {
        "train": 6
    }


def test_a_box_of_no_size_is_refused_or_left_out_alone(tmp_path):
    some = list(scenes(4))
    config, coco = tiny_detr(save_coco(tmp_path, train=some, val=list(scenes(2, 1)))), coco_of(some)
    coco["annotations"][1]["bbox"][2] = 0
    put(tmp_path / "annotations/instances_train2017.json", json.dumps(coco))
    assert "1 box has no area" in refusal("check", config)
    totals = result("check", config, "data.skip_unreadable=true")["splits"]["train"]
    assert (totals["samples"], totals["boxes"]) == (4, len(coco["annotations"]) - 1)


def test_labels_and_images_without_partners_are_refused(tmp_path):
    splits = {"train": list(scenes(4)), "val": list(scenes(2, 1))}
    (save_yolo(tmp_path / "yolo", **splits) / "train/images/s0-01.png").unlink()
    assert "s0-01.txt: it lists objects, but its image is not there" in refusal("check", tiny_detr(tmp_path / "yolo"))

    voc = save_voc(tmp_path / "voc", **splits)
    for file in [*voc.glob("ImageSets/Main/*"), voc / "Annotations/s0-01.xml"]:
        file.unlink()
    assert "s0-01.PNG: it has no XML file" in refusal("check", tiny_detr(voc))

    image, labels = draw(64, 64)
    for name, pixels in {"images/a": image, "instances/a": labels[..., 0], "instances/b": labels[..., 0]}.items():
        put(tmp_path / f"nuclei/{name}.png", pixels.copy())
    assert "instances/b.png: no image" in refusal("check", tiny_hover(tmp_path / "nuclei"), "data.split=none")


def test_a_drawing_in_alpha_alone_is_laid_on_white(tmp_path):
    alphas = np.random.default_rng(0).integers(0, 256, (4, 12, 12, 1), dtype=np.uint8)
    for kind, colours in {
        "ink": np.zeros((12, 12, 3), np.uint8),
        "photo": noise(12, 12, 3)(np.random.default_rng(1)),
    }.items():
        for number, alpha in enumerate(alphas):
            put(tmp_path / kind / "ab"[number % 2] / f"{number}.png", np.dstack([colours, alpha]))
        means = result("check", tiny(tmp_path / kind), "data.split=none")["splits"]["train"]["channel_mean"]
        assert means == pytest.approx(3 * [255 - alphas.mean()] if kind == "ink" else colours.mean((0, 1)).tolist())


def test_predict_keeps_coco_ids_that_are_text(tmp_path, detector):
    ids = ["val_001", "007"]
    images = [
        {"id": name, "file_name": save_noise(tmp_path / f"{name}.png", k, (48, 64, 3)).name}
        for k, name in enumerate(ids)
    ]
    run("predict", detector, put(tmp_path / "val.json", json.dumps({"images": images})), "--out", tmp_path / "out")
    assert {box["image_id"] for box in json.loads((tmp_path / "out/detections.json").read_text())} == set(ids)


def test_the_onnx_example_follows_dilation_and_width(tmp_path):
    paths = [save_noise(tmp_path / "data" / "ab"[k % 2] / f"{k}.png", k, (24, 40, 3)) for k in (0, 2, 1, 3)]
    config = tiny(tmp_path / "data") | {"model": {"name": "resnet18", "width": 64, "dilation": [False, True, True]}}
    data = {"data": {"split": "none", "image_size": 24, "image_width": 36}}
    folder = train(tmp_path / "run", config, data, UNTRAINED)
    run("predict", folder, tmp_path / "data", "--out", tmp_path / "out")
    wanted = np.array([[float(row[f"p_{name}"]) for name in "ab"] for row in table(tmp_path / "out/predictions.csv")])
    facts = to_onnx.to_onnx(folder, tmp_path / "model.onnx")
    found = to_onnx.probabilities(tmp_path / "model.onnx", facts, paths).numpy()
    assert np.log(found) == pytest.approx(np.log(wanted), rel=1e-3, abs=1e-4)


def test_a_bad_cell_costs_only_itself(tmp_path):
    rows = chemistry.molecules()
    rows[3]["amine"] = "maybe"
    config = chemistry.tiny(chemistry.save_table(tmp_path / "set.csv", "amine", "oxy", rows=rows)) | {
        "data.split": "none"
    }
    config |= {"data.targets": ["amine", "oxy"]}
    rows[3]["oxy"] = 1
    chemistry.save_table(tmp_path / "set.csv", "amine", "oxy", rows=rows)
    assert "amine is 'maybe'" in refusal("check", config)
    totals = result("check", config, "data.skip_unreadable=true")["splits"]["train"]
    assert (totals["samples"], totals["labels"]) == (len(rows), len(rows) - 1 + sum(row["oxy"] != "" for row in rows))

    images = tiny(save_listed(tmp_path / "labels.csv", "a,b", ["1,maybe", *(4 * ["1,0", "0,1"])])) | {
        "data.split": "none"
    }
    assert result("check", images, "data.skip_unreadable=true")["splits"]["train"]["class_counts"] == [5, 4]


def test_an_image_of_quite_another_shape_is_not_cropped_in_silence(tmp_path):
    model = train(tmp_path / "run", tiny(save_folders(tmp_path / "data", 12)), UNTRAINED)
    strip = save_noise(tmp_path / "new/strip.png", 0, (12, 48, 3))
    assert "would see only the middle 25%" in refusal("predict", model, strip, "--out", tmp_path / "out")
    assert result("predict", model, strip, "data.any_size=true", "--out", tmp_path / "out")["samples"] == 1
