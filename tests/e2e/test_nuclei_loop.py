"""Nuclei from the microscope to the table: plain pairs, many channels, measurements, and corrections in QuPath."""

import json
import shutil

import numpy as np
import pytest
import tifffile
from areas import as_trained_on, box, feature, save_geojson, tiny_unet
from boxes import put
from cells import CHANNELS, draw, fluorescent, save_fluorescent, save_tiles, tiny_hover
from microscope import save_channels, save_dicom
from program import records, refusal, result, run, table, train
from safetensors.torch import load_file
from skimage.measure import regionprops

SMALL_REGIONS = {"predict": {"tile_size": 96, "overlap": 16, "region_tiles": 2}}
UNSPLIT = {"data.split": "none"}


def assert_same_objects(found, wanted):
    """The two maps differ only in how they are numbered."""
    pairs = np.unique([found.ravel(), wanted.ravel()], axis=1)
    assert pairs.shape[1] == len(np.unique(found)) == len(np.unique(wanted)) and np.array_equal(found > 0, wanted > 0)


@pytest.mark.parametrize(
    ("image", "labels", "others"),
    [
        ("a.tif", "a_masks.tif", ["a_flows.tif", "a_seg.npy"]),
        ("images/a_img.tif", "images/a_masks.tif", ["images/a_img_flows.tif"]),
        ("images/a.tif", "masks/a.tif", []),
        ("images/img_1.tif", "masks/mask_1.tif", ["out/a.nuclei/instances.tif"]),
    ],
    ids=["cellpose", "cellpose with a filter", "stardist", "other names"],
)
def test_plain_pairs_of_any_size_are_found(tmp_path, image, labels, others):
    pixels, ids = fluorescent(45, 70, 0)
    for name, array in {image: pixels[..., 4], labels: ids, **dict.fromkeys(others, ids)}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(tmp_path / name, array)
    assert result("check", tiny_hover(tmp_path), UNSPLIT)["splits"]["train"]["samples"] == 1
    assert_same_objects(as_trained_on(tiny_hover(tmp_path))["ids"][0, :45, :70], ids)

    tifffile.imwrite((tmp_path / image).with_name("b.tif"), pixels[..., 0])
    assert "b.tif: it has no map" in refusal("check", tiny_hover(tmp_path))


def test_a_word_in_an_images_name_does_not_make_it_a_label(tmp_path, segmenter):
    for number, name in enumerate(["WT", "WT_CP", "thymus_DP"]):
        image, labels = draw(64, 64, number)
        put(tmp_path / f"data/{name}.png", image)
        tifffile.imwrite(tmp_path / f"data/{name}_masks.tif", labels[..., 0])
    assert result("check", tiny_hover(tmp_path / "data"), UNSPLIT)["splits"]["train"]["samples"] == 3

    put(tmp_path / "data/WT_cp_outlines.png", image)
    run("predict", segmenter, tmp_path / "data", "--out", tmp_path / "out")
    results = sorted(row["results"] for row in table(tmp_path / "out/predictions.csv"))
    assert results == ["WT.nuclei", "WT_CP.nuclei", "thymus_DP.nuclei"]


@pytest.fixture(scope="module")
def five_channels(tmp_path_factory):
    return save_fluorescent(tmp_path_factory.mktemp("five"), train=12, val=3, test=2)


QUICK = {"train.duration": "200 steps", "train.batch_size": 4, "optimizer.lr": 0.01, "eval.every": "never"}
QUICK |= {"augment": ["mirror", "color_jitter"], "data.mean": 0.5, "data.std": 0.3}


@pytest.fixture(scope="module")
def of_five_channels(tmp_path_factory, five_channels):
    config = tiny_hover(five_channels) | {"postprocess": {"foreground": 0.5, "marker": 0.5}}
    return train(tmp_path_factory.mktemp("run"), config, QUICK)


def test_nuclei_are_learnt_from_the_fifth_channel(of_five_channels):
    assert records(of_five_channels, "val")[-1]["pq"] > 0.7


def test_nothing_is_given_in_microns_if_the_size_of_a_pixel_is_not_known(tmp_path, five_channels, of_five_channels):
    run("predict", of_five_channels, five_channels / "test/0.ome.tif", "--out", tmp_path)
    assert {row["area_um2"] + row["perimeter_um"] for row in table(tmp_path / "0.ome.nuclei/nuclei.csv")} == {""}
    assert table(tmp_path / "predictions.csv")[0]["area_um2_nucleus"] == ""


def test_areas_are_learnt_from_the_fifth_channel(tmp_path, five_channels):
    config = tiny_unet(five_channels) | QUICK | {"data.binary": True, "train.duration": "80 steps"}
    assert records(train(tmp_path / "all", config), "val")[-1]["foreground_dice"] > 0.9

    # The other channels leave only the rough grid that the nuclei lie on.
    without = train(tmp_path / "four", config, {"data.channels": [1, 2, 3, 4]})
    assert records(without, "val")[-1]["foreground_dice"] < 0.7
    assert "trained on" in refusal(
        "eval",
        without,
        "--data",
        five_channels / "train",
        "data.channels=[2, 1, 3, 4]",
        "data.channel_names=[B, A, C, D]",
    )

    # Members whose levels differ each get the image as they know it, so their order does not matter.
    other = train(tmp_path / "other", config, {"data.percentiles": [20, 80], "seed": 1})
    image, masks = five_channels / "test/0.ome.tif", []
    for number, (first, second) in enumerate([(tmp_path / "all", other), (other, tmp_path / "all")]):
        run("predict", first, image, "--ensemble", second, "--out", tmp_path / str(number))
        masks.append(tifffile.imread(tmp_path / f"{number}/0.ome.segmentation/mask.tif"))
    assert masks[0].any() and np.array_equal(*masks)
    assert "must read images alike" in refusal("predict", other, image, "--ensemble", without, "--out", tmp_path / "no")


def assert_measured_as_by_scikit_image(folder, image, names, microns):
    ids, rows = tifffile.imread(folder / "instances.tif"), table(folder / "nuclei.csv")
    in_pixels, in_microns = regionprops(ids, image), regionprops(ids, spacing=microns)
    for row, nucleus, scaled in zip(rows, in_pixels, in_microns, strict=True):
        wanted = {name: nucleus[name] for name in ("area", "perimeter", "eccentricity", "solidity")}
        wanted |= {"id": nucleus.label, "area_um2": scaled.area, "perimeter_um": scaled.perimeter}
        wanted |= {f"mean_{name}": mean for name, mean in zip(names, nucleus.intensity_mean, strict=True)}
        assert {name: float(row[name]) for name in wanted} == pytest.approx(wanted, rel=1e-6, abs=1e-7)

    on_seams = [n for n in in_pixels if any(n.bbox[k] // 160 != (n.bbox[k + 2] - 1) // 160 for k in (0, 1))]
    assert len(on_seams) > 5
    return in_pixels


def test_each_nucleus_is_measured_in_every_channel_and_in_microns(tmp_path, of_five_channels):
    image, ids = fluorescent(340, 420, 99)
    metadata = {"axes": "CYX", "Channel": {"Name": CHANNELS}, "PhysicalSizeX": 0.65, "PhysicalSizeY": 0.65}
    tifffile.imwrite(tmp_path / "field.tif", np.moveaxis(image, 2, 0), ome=True, tile=(64, 64), metadata=metadata)
    nearly_the_same = {"data.microns_per_pixel": 0.648}
    run("predict", of_five_channels, tmp_path / "field.tif", SMALL_REGIONS, nearly_the_same, "--out", tmp_path)
    nuclei = assert_measured_as_by_scikit_image(tmp_path / "field.nuclei", image, CHANNELS, 0.65)

    # A bright border would be taken for nuclei.
    [row] = table(tmp_path / "predictions.csv")
    assert int(row["nuclei"]) == len(nuclei) == pytest.approx(len(np.unique(ids)) - 1, abs=2)
    assert float(row["area_um2_nucleus"]) == pytest.approx(sum(nucleus.area for nucleus in nuclei) * 0.65**2)


def test_ragged_nuclei_are_measured_and_outlined_exactly(tmp_path, five_channels):
    """A network that has not been trained finds shapes with holes, spurs and single pixels. It sees one channel."""
    recipe = {"foreground": 0.67, "marker": 0.34, "min_area": 0, "max_hole": 0, "diagonal": True}
    config = tiny_hover(five_channels) | {"postprocess": recipe, "train.duration": "0 steps"}
    config |= {"data": {"channels": "DAPI", "mean": 0.2, "std": 0.3, "any_brightness": True}}
    image = fluorescent(180, 180, 5)[0]
    field = save_channels(tmp_path / "next/field.tif", image, CHANNELS)
    run(
        "predict",
        train(tmp_path / "run", config),
        field,
        SMALL_REGIONS,
        "predict.microns_per_pixel=2",
        "--out",
        tmp_path,
    )
    nuclei = assert_measured_as_by_scikit_image(tmp_path / "field.nuclei", image, CHANNELS, 2)
    assert min(n.euler_number for n in nuclei) < 1 and min(n.area for n in nuclei) == 1

    shutil.copy(tmp_path / "field.nuclei/nuclei.geojson", tmp_path / "next/field.geojson")
    again = as_trained_on(tiny_hover(tmp_path / "next"), tile_size=192)["ids"][0, :180, :180]
    assert_same_objects(again, tifffile.imread(tmp_path / "field.nuclei/instances.tif"))


def test_what_predict_wrote_is_corrected_and_trained_on(tmp_path, segmenter):
    image = put(tmp_path / "next/field.png", draw(200, 230)[0])
    run("predict", segmenter, image, SMALL_REGIONS, "--out", tmp_path)
    ids, rows = tifffile.imread(tmp_path / "field.nuclei/instances.tif"), table(tmp_path / "field.nuclei/nuclei.csv")
    features = json.loads((tmp_path / "field.nuclei/nuclei.geojson").read_text())["features"]

    # One is deleted, and another is drawn.
    save_geojson(tmp_path / "next/field.geojson", [*features[1:], feature([box(215, 190, 225, 198)], "blue")])
    classes = np.array([0, 0, *(1 if row["class"] == "blue" else 2 for row in rows[1:])])[ids]
    ids[ids == 1] = 0
    ids[190:198, 215:225], classes[190:198, 215:225] = 9999, 1

    config = tiny_hover(tmp_path / "next")
    again = as_trained_on(config, classes=["blue", "=brown"])
    assert_same_objects(again["ids"][0, :200, :230], ids)
    assert np.array_equal(again["classes"][0, :200, :230], classes)
    assert result("check", config, UNSPLIT)["classes"] == ["=brown", "blue"]
    assert "has the class '=brown', which is not in data.classes" in refusal("check", config, "data.classes=[blue]")


def test_each_class_starts_from_the_weights_of_its_name(tmp_path, segmenter):
    config = tiny_hover(save_tiles(tmp_path / "data", train=2)) | UNSPLIT | {"train.duration": "0 steps"}
    config["model"]["decoder_widths"] = json.loads((segmenter / "run.json").read_text())["config"]["model"][
        "decoder_widths"
    ]
    turned = train(tmp_path / "run", config, {"data.classes": ["=brown", "blue"], "model.pretrained": segmenter})
    before, after = (load_file(folder / "best.safetensors") for folder in (segmenter, turned))
    for name in ("heads.1.0.weight", "heads.1.0.bias"):
        assert after[name].equal(before[name][[0, 2, 1]])


def test_shapes_of_unnamed_classes_join_the_maps_that_number_them(tmp_path):
    save_tiles(tmp_path / "maps", train=2)
    put(tmp_path / "shapes/a.png", draw(64, 64, 7)[0])
    save_geojson(tmp_path / "shapes/a.geojson", [feature([box(5, 5, 15, 15)], "2")])
    told = [
        result("check", tiny_hover([str(tmp_path / name) for name in names]), UNSPLIT)
        for names in (["maps"], ["maps", "shapes"])
    ]
    counts = [np.array(each["splits"]["train"]["class_counts"]) for each in told]
    assert told[1]["classes"] == ["1", "2"] and list(counts[1] - counts[0]) == [0, 1]


def test_channels_with_other_names_are_not_taken_by_their_places(tmp_path, of_five_channels):
    image, ids = fluorescent(64, 64, 7)
    turned = save_channels(tmp_path / "turned/a.tif", image[..., ::-1], [name.lower() for name in CHANNELS[::-1]])
    tifffile.imwrite(tmp_path / "turned/a_masks.tif", ids)
    assert "list them by name" in refusal("predict", of_five_channels, turned, "--out", tmp_path)
    fine_tuning = tiny_hover(turned.parent) | UNSPLIT | {"model.pretrained": of_five_channels}
    assert "where those of model.pretrained are A, B" in refusal("check", fine_tuning)
    run("check", fine_tuning, {"data.channels": CHANNELS})

    other = save_channels(tmp_path / "other.tif", image, [*CHANNELS[:4], "Hoechst"])
    assert "those that stand for them" in refusal("predict", of_five_channels, other, "--out", tmp_path)
    run("predict", of_five_channels, other, "data.channels=[1, 2, 3, 4, 5]", "--out", tmp_path)


def test_a_scan_is_measured_without_its_window_and_by_the_area_of_its_pixels(tmp_path):
    image, ids = fluorescent(64, 64, 7)
    tags = {"Modality": "MR", "WindowCenter": 3060, "WindowWidth": 200, "PixelSpacing": [0.5, 0.6]}
    save_dicom(tmp_path / "data/a.dcm", image[..., 4].copy(), **tags)
    tifffile.imwrite(tmp_path / "data/a_masks.tif", ids)
    config = tiny_hover(tmp_path / "data") | UNSPLIT | QUICK | {"postprocess": {"foreground": 0.5, "marker": 0.5}}
    run(
        "predict",
        train(tmp_path / "run", config | {"train.batch_size": 2}),
        tmp_path / "data",
        "--out",
        tmp_path,
    )

    found = regionprops(tifffile.imread(tmp_path / "a.nuclei/instances.tif"), image[..., 4], spacing=(500, 600))
    measured = [(float(row["mean_1"]), float(row["area_um2"])) for row in table(tmp_path / "a.nuclei/nuclei.csv")]
    assert found and np.allclose(measured, [(each.intensity_mean, each.area) for each in found], rtol=1e-6)


def test_eval_gives_the_area_of_an_image_and_not_of_its_padded_tile(tmp_path, of_five_channels):
    image, ids = fluorescent(45, 50, 7)
    save_channels(tmp_path / "data/a.tif", image, CHANNELS)
    tifffile.imwrite(tmp_path / "data/a_masks.tif", ids)
    run("eval", of_five_channels, "--data", tmp_path / "data", "--out", tmp_path / "out")
    assert float(table(tmp_path / "out/predictions.csv")[0]["image_area_px"]) == 45 * 50


def test_cells_give_their_nuclei_and_their_parent_is_the_labelled_region(tmp_path):
    put(tmp_path / "a.png", np.full((90, 120, 3), 255, np.uint8))
    cells = [
        feature([box(x, 30, x + 12, 42)], kind="cell", nucleusGeometry=feature([box(x + 3, 33, x + 9, 39)])["geometry"])
        for x in (24, 44)
    ]
    save_geojson(tmp_path / "a.geojson", [feature([[[20, 20], [84, 20], [20, 84]]], "Tumor"), *cells])
    batch = as_trained_on(tiny_hover(tmp_path))

    wanted = np.zeros((64, 64), int)
    wanted[13:19, 7:13], wanted[13:19, 27:33] = 1, 2
    assert_same_objects(batch["ids"][0], wanted)
    assert (batch["images"][0, 0, 10, 10], batch["images"][0, 0, 50, 50]) == (1, 0)


def test_precision_and_recall_count_the_nuclei_that_are_paired(tmp_path):
    """Of four true nuclei three are found, one in the wrong class; and two more are made up."""
    truth, found = np.zeros((2, 1, 64, 64, 2), np.int32)
    for number, (true, predicted) in enumerate([(1, 1), (1, 1), (2, 1), (2, 0), (0, 1), (0, 2)], 1):
        place = np.s_[0, 10 * number - 8 : 10 * number - 2, 8 * number : 8 * number + 6]
        truth[place], found[place] = (number * bool(true), true), (number * bool(predicted), predicted)
    np.save(tmp_path / "truth.npy", truth)
    np.save(tmp_path / "found.npy", found)

    scored = result("score", "nuclei", tmp_path / "truth.npy", tmp_path / "found.npy")["metrics"]
    assert (scored["binary_precision"], scored["binary_recall"]) == (3 / 5, 3 / 4)
    by_class = [(own["precision"], own["recall"], own["nuclei"]) for own in scored["by_class"].values()]
    assert by_class == [(2 / 4, 1, 2), (0, 0, 2)] and (scored["precision"], scored["recall"]) == (0.25, 0.5)
