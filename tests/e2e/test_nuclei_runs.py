"""Segmenters under kills and ranks, and what they make of tiles, large images and slides."""

import json
import os
import signal

import numpy as np
import pytest
import tifffile
from boxes import put
from cells import draw, save_tiles, tiles, tiny_hover
from PIL import Image
from program import assert_same_run, refusal, result, run, start, summary, table, train, wait_for_checkpoint
from scipy.spatial import cKDTree

SMALL_REGIONS = {"predict": {"tile_size": 96, "overlap": 16, "region_tiles": 2}}


def test_kills_on_each_side_of_the_thaw_and_other_ranks_leave_the_same_bits(tmp_path):
    sets = [save_tiles(tmp_path / "a", train=5, val=3, test=2), save_tiles(tmp_path / "b", train=2)]
    config = tiny_hover([str(folder) for folder in sets]) | {
        "data.mix": "alternate",
        "loss": "ema",
        "model.frozen_for": "5 steps",
    }
    config |= {"train": {"duration": "12 steps", "batch_size": 6, "micro_batch_size": 2, "ema_decay": 0.5}}
    config |= {
        "eval": {"every": "4 steps", "batch_size": 2, "metric": "loss", "views": 2},
        "checkpoint.every": "1 step",
    }
    for step, ranks in [(1, 2), (6, 3)]:
        job = start("train", config, "--out", tmp_path / "broken", "--ranks", ranks, start_new_session=True)
        wait_for_checkpoint(job, tmp_path / "broken", step)
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
    unbroken = train(tmp_path / "unbroken", config)
    assert_same_run(train(tmp_path / "broken", config, "--ranks", 4), unbroken)
    assert summary(tmp_path / "broken")["tuned"] == summary(unbroken)["tuned"]


def test_it_learns_and_the_best_weights_carry_their_thresholds(tmp_path, segmenter):
    told = summary(segmenter)
    assert told["test"]["mpq_plus"] > 0.9
    assert [len(values) for values in told["tuned"]["config"]["postprocess"].values()] == [2, 2]
    assert told["tuned"]["val"]["mpq_plus"] >= told["best"]["value"]
    scored = result("eval", segmenter, "train.threads=1", "--split", "test", "--out", tmp_path)["metrics"]
    assert scored == told["test"]
    data = segmenter.parent / "data"
    from_files = result(
        "score", "nuclei", data / "test_lab.npy", tmp_path / "predictions.npy", "data.classes=[blue, =brown]"
    )
    assert from_files["metrics"] == {name: value for name, value in scored.items() if name != "loss"}
    run("predict", segmenter, data / "test_img.npy", "train.threads=1", "--out", tmp_path / "new")
    assert np.array_equal(
        np.load(tmp_path / "new/test_img.nuclei/instances.npy"), np.load(tmp_path / "predictions.npy")
    )


def test_views_and_ensembles_keep_nuclei_in_their_place(tmp_path, segmenter):
    assert result("eval", segmenter, "eval.views=8", "--split", "test")["metrics"]["pq"] > 0.7
    image = put(tmp_path / "tile.png", tiles(1, 9)[0][0])
    alone = nuclei_in(segmenter, image, out=tmp_path / "alone")
    assert nuclei_in(segmenter, image, "--ensemble", segmenter, out=tmp_path / "twice") == alone


def nuclei_in(model, image, *more, out):
    run("predict", model, image, *more, "--out", out)
    return table(out / f"{image.stem}.nuclei/nuclei.csv")


def centres(rows):
    return np.array([[float(row["x"]), float(row["y"])] for row in rows])


def assert_same_nuclei(found, wanted, within):
    distances, nearest = cKDTree(wanted).query(found)
    assert len(found) == len(set(nearest)) == len(wanted)
    assert distances.max() < within


def true_centres(labels):
    return np.array([np.argwhere(labels[..., 0] == k).mean(0)[::-1] + 0.5 for k in np.unique(labels[..., 0])[1:]])


def test_tiles_and_regions_give_the_nuclei_of_one_piece(tmp_path, segmenter):
    pixels, labels = draw(340, 420)
    image = put(tmp_path / "mosaic.png", pixels)
    whole = nuclei_in(segmenter, image, {"predict.tile_size": 448}, out=tmp_path / "whole")
    tiled = nuclei_in(segmenter, image, SMALL_REGIONS, out=tmp_path)
    assert_same_nuclei(centres(whole), true_centres(labels), 2)
    assert_same_nuclei(centres(tiled), centres(whole), 1)

    ids = tifffile.imread(tmp_path / "mosaic.nuclei/instances.tif")
    assert ids.shape == (340, 420)
    assert np.bincount(ids.ravel())[1:].tolist() == [float(row["area"]) for row in tiled]
    features = json.loads((tmp_path / "mosaic.nuclei/nuclei.geojson").read_text())["features"]
    for feature, row in zip(features, tiled, strict=True):
        (ring,) = np.array(feature["geometry"]["coordinates"])
        assert np.array_equal(ring[0], ring[-1])
        assert len(np.unique(ring, axis=0)) == len(ring) - 1
        assert (ring[:-1, 0] @ ring[1:, 1] - ring[1:, 0] @ ring[:-1, 1]) / 2 == pytest.approx(float(row["area"]) - 0.5)
        assert feature["properties"]["classification"]["name"] == row["class"].lstrip("'")
    assert {row["class"] for row in tiled} == {"blue", "'=brown"}
    assert table(tmp_path / "predictions.csv")[0]["nuclei"] == str(len(tiled))
    assert Image.open(tmp_path / "mosaic.nuclei/overlay-x160-y0.jpg").size == (160, 160)


def save_slide(path, pixels, **options):
    with tifffile.TiffWriter(path) as file:
        for level in range(3):
            file.write(pixels[:: 2**level, :: 2**level], tile=(128, 128), subfiletype=min(level, 1), **options)
    return path


def test_a_slide_is_read_at_the_models_resolution_and_reported_in_its_own(tmp_path, segmenter):
    pixels, labels = draw(210, 260)
    large = np.asarray(Image.fromarray(pixels).resize((780, 630), Image.Resampling.BICUBIC))
    slide = save_slide(tmp_path / "slide.tif", large, resolution=(6e4, 6e4), resolutionunit="CENTIMETER")
    found = nuclei_in(segmenter, slide, SMALL_REGIONS, out=tmp_path)
    assert_same_nuclei(centres(found), 3 * true_centres(labels), 6)
    strips = tmp_path / "strips.tif"
    tifffile.imwrite(strips, large, imagej=True, resolution=(6, 6), metadata={"unit": "um"})
    assert_same_nuclei(centres(nuclei_in(segmenter, strips, out=tmp_path)), centres(found), 2)
    silent = save_slide(tmp_path / "silent.tif", large)
    assert "set predict.microns_per_pixel" in refusal("predict", segmenter, silent, "--out", tmp_path)
    run(
        "predict",
        segmenter,
        silent,
        slide,
        SMALL_REGIONS,
        {"predict.microns_per_pixel": 1 / 6},
        "--ranks",
        2,
        "--out",
        tmp_path,
    )
    assert_same_nuclei(centres(table(tmp_path / "silent.nuclei/nuclei.csv")), centres(found), 0.5)
    assert [row["nuclei"] for row in table(tmp_path / "predictions.csv")] == [str(len(found))] * 3


def test_no_slide_of_a_folder_is_passed_over_and_no_result_is_taken_for_one(tmp_path, segmenter):
    put(tmp_path / "tile.png", tiles(1)[0][0])
    for _ in range(2):
        assert result("predict", segmenter, tmp_path, "--out", tmp_path / "out")["samples"] == 1
    put(tmp_path / "cut.svs", "II*")
    assert "cut.svs: OpenSlide cannot open it" in refusal("predict", segmenter, tmp_path, "--out", tmp_path / "out")


def test_a_list_names_the_inputs_however_it_was_saved(tmp_path, segmenter):
    names = ["patient 1/tile.png", "patient 2/tile.png"]
    images = [put(tmp_path / name, pixels) for name, pixels in zip(names, tiles(2)[0], strict=True)]
    listing = tmp_path / "INPUTS.TXT"
    listing.write_text(f'{names[0]} \n\n"{images[1]}"\n', encoding="utf-8-sig", newline="\r\n")
    run("predict", segmenter, listing, "--out", tmp_path / "listed")
    found = [table(tmp_path / f"listed/{name}.nuclei/nuclei.csv") for name in ("tile", "tile-2")]
    assert [row["sample"] for row in table(tmp_path / "listed/predictions.csv")] == list(map(str, images))
    assert found[0] != found[1]
    assert found == [nuclei_in(segmenter, image, out=tmp_path / "alone" / image.parent.name) for image in images]
    put(images[0], "damaged")
    assert str(images[0]) in refusal("predict", segmenter, listing, "--out", tmp_path / "out")
    listing.write_text(f"{names[0]}\nlost.png\n")
    assert "lists 'lost.png', which is not a file" in refusal("predict", segmenter, listing, "--out", tmp_path / "out")
