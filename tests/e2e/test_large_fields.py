"""A detector on fields larger than those that it was trained on, and its table of counts and areas.

tests/detection/field_tiles_test.cpp shows that each object is found once.
"""

import json

import numpy as np
import pytest
import tifffile
from boxes import CLASSES, coco_of, put, save_coco, scenes, tiny_detr
from hollow import needs_hollow_gpu, on_gpu
from program import UNTRAINED, records, refusal, result, run, summary, table, train

HEIGHT, WIDTH = 40, 48
FIELD = np.random.default_rng(0).integers(0, 256, (2 * HEIGHT, 3 * WIDTH, 3), np.uint8)
ALL = {"eval.min_score": 0, "data.allow_crowded": True}


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """It enlarges its images, and their pixels are half a micron wide."""
    size = (HEIGHT, WIDTH)
    data = save_coco(tmp_path_factory.mktemp("data"), train=list(scenes(6, size=size)), val=list(scenes(2, 1, size)))
    changes = {"data.image_size": 60, "data.microns_per_pixel": 0.5}
    return train(tmp_path_factory.mktemp("run"), tiny_detr(data), UNTRAINED, changes)


def detections(detector, images, out, *arguments):
    run("predict", detector, images, ALL, *arguments, "--out", out)
    return json.loads((out / "detections.json").read_text())


def save_calibrated(path, pixels, microns):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1 / microns, 1 / microns), metadata={"unit": "um"})
    return path


def test_a_fields_objects_are_those_of_its_tiles_in_its_own_pixels(tmp_path, detector):
    for top in range(0, HEIGHT + 1, HEIGHT // 2):
        for left in range(0, 2 * WIDTH + 1, WIDTH // 2):
            put(tmp_path / f"tiles/{left} {top} .png", FIELD[top : top + HEIGHT, left : left + WIDTH])
    by_hand = detections(detector, tmp_path / "tiles", tmp_path / "by-hand")
    boxes = np.array([[*found["bbox"], found["score"]] for found in by_hand])
    boxes[:, :2] += [[int(word) for word in found["file_name"].split()[:2]] for found in by_hand]

    tiled = detections(detector, put(tmp_path / "field.png", FIELD), tmp_path / "tiled", "data.tiles=true")
    assert len(tiled) > 3 * 5  # The model has five queries.
    for found in tiled:
        assert np.abs(boxes - [*found["bbox"], found["score"]]).max(1).min() < 1e-3


def test_a_large_image_of_unknown_scale_is_not_guessed_at(tmp_path, detector):
    for name, pixels in {"field": FIELD, "strip": FIELD[:HEIGHT].repeat(2, 1)}.items():
        told = refusal("predict", detector, put(tmp_path / f"{name}.png", pixels), "--out", tmp_path / "out")
        assert f"{name}.png" in told and "data.tiles=true" in told and "data.any_size=true" in told
    assert len(detections(detector, tmp_path / "field.png", tmp_path / "out", "data.any_size=true")) == 5


def test_the_size_of_a_pixel_tells_a_larger_field_from_a_finer_image(tmp_path, detector):
    asked = detections(detector, put(tmp_path / "field.png", FIELD), tmp_path / "asked", "data.tiles=true")
    larger = detections(detector, save_calibrated(tmp_path / "larger.tif", FIELD, 0.5), tmp_path / "larger")
    assert [found["bbox"] for found in larger] == [found["bbox"] for found in asked]

    fine = FIELD.repeat(2, 0).repeat(2, 1)
    both = detections(detector, save_calibrated(tmp_path / "both.tif", fine, 0.25), tmp_path / "both")
    sides = [np.median([found["bbox"][2] for found in some]) for some in (both, asked)]
    assert sides[0] == pytest.approx(2 * sides[1], rel=0.05)
    assert len(detections(detector, save_calibrated(tmp_path / "finer.tif", fine, 0.1), tmp_path / "finer")) == 5


def test_each_image_has_its_counts_and_areas(tmp_path, detector):
    save_calibrated(tmp_path / "new/known.tif", FIELD[:HEIGHT, :WIDTH], 0.4)
    put(tmp_path / "new/unknown.png", FIELD[HEIGHT:, :WIDTH])
    found = detections(detector, tmp_path / "new", tmp_path / "all")
    threshold = float(np.median([one["score"] for one in found]))
    run("predict", detector, tmp_path / "new", ALL | {"eval.min_score": threshold}, "--out", tmp_path / "some")

    known, unknown = rows = table(tmp_path / "some/counts.csv")
    assert sum(int(row["boxes"]) for row in rows) == 5
    for row in rows:
        for name in CLASSES:
            own = [one for one in found if (one["file_name"], one["category"]) == (row["sample"], name)]
            boxes = np.array([one["bbox"] for one in own if one["score"] >= threshold]).reshape(-1, 4)
            sides = np.minimum(boxes[:, :2] + boxes[:, 2:], [WIDTH, HEIGHT]) - np.maximum(boxes[:, :2], 0)
            assert int(row[f"n_{name}"]) == len(boxes)
            assert float(row[f"area_px_{name}"]) == pytest.approx(sides.prod(1).sum(), rel=1e-5)
    assert float(known["image_area_um2"]) == pytest.approx(0.16 * HEIGHT * WIDTH) and unknown["image_area_um2"] == ""

    run("predict", detector, tmp_path / "new", "eval.min_score=1", "data.tiles=true", "--out", tmp_path / "none")
    assert [row["boxes"] for row in table(tmp_path / "none/counts.csv")] == ["0", "0"]


def test_tiles_work_on_ranks_in_an_ensemble_and_in_eval(tmp_path, detector):
    fields = [(f"field{k}", np.roll(FIELD, k, 0)[: 60 + 20 * k], [(0, 10, 10, 20, 20)]) for k in range(2)]
    for name, pixels, _ in fields:
        put(tmp_path / f"new/{name}.png", pixels)
    tiled = {"data.tiles": True, "eval.batch_size": 1}
    alone = detections(detector, tmp_path / "new", tmp_path / "alone", tiled)
    assert detections(detector, tmp_path / "new", tmp_path / "ranks", tiled, "--ranks", 2) == alone
    assert len(detections(detector, tmp_path / "new", tmp_path / "twice", tiled, "--ensemble", detector)) == len(alone)

    put(tmp_path / "new/truth.json", json.dumps(coco_of(fields)))
    metrics = result("eval", detector, "--data", tmp_path / "new", tiled)["metrics"]
    assert "box_ap" in metrics and "loss" not in metrics


def test_every_detection_of_a_field_counts_in_its_score(tmp_path, detector):
    field = put(tmp_path / "new/field.png", np.tile(FIELD, (3, 2, 1)))
    found = detections(detector, field, tmp_path / "out", "data.tiles=true")
    assert len(found) > 200  # COCO's rule would stop at 100 of each of the two classes.

    put(
        tmp_path / "new/truth.json",
        json.dumps(json.loads((tmp_path / "out/predictions.json").read_text()) | {"info": {}}),
    )
    metrics = result("eval", detector, "--data", tmp_path / "new", ALL, "data.tiles=true")["metrics"]
    assert metrics["box_recall"] > 0.95


def test_a_run_can_train_on_small_fields_and_validate_on_large_ones(tmp_path):
    data = save_coco(tmp_path / "data", train=list(scenes(6, size=(HEIGHT, WIDTH))), val=list(scenes(2, 1, (90, 130))))
    assert "data.tiles=true" in result("check", tiny_detr(data), "--quick")["warnings"][0]
    out = train(tmp_path / "run", tiny_detr(data), {"train.duration": "2 steps", "data.tiles": True})
    assert "box_ap" in records(out, "val")[0] and summary(out)["warnings"] == []


@needs_hollow_gpu
def test_tiles_on_a_gpu(tmp_path, detector):
    on_gpu("predict", detector, put(tmp_path / "field.png", FIELD), ALL, "data.tiles=true", "--out", tmp_path / "out")
    assert int(table(tmp_path / "out/counts.csv")[0]["boxes"]) > 3 * 5
