"""Boxes and borehole logs as people store them."""

import json
import shutil

import numpy as np
import pytest
from boxes import CLASSES, coco_of, put, save_coco, save_voc, save_yolo, scenes, tiny_detr, voc_of, yolo_of
from program import SHARED, needs_shared, refusal, result, run, table, train
from synthetic_logs import write_logs

SPLITS = {"train": list(scenes(6)), "val": list(scenes(3, 1))}
WRAP = {"train.duration": "0 steps"}


def truth_read_from(tmp_path, config):
    """The validation boxes, by the stem of their image."""
    whole = json.loads(
        (train(tmp_path / "run", config, WRAP, "--overwrite") / "validation/best/truth.json").read_text()
    )
    classes = {entry["id"]: CLASSES.index(entry["name"]) for entry in whole["categories"]}
    return {
        image["file_name"].split("/")[-1][:-4]: [
            (classes[entry["category_id"]], *(round(value, 6) for value in entry["bbox"]))
            for entry in whole["annotations"]
            if entry["image_id"] == image["id"]
        ]
        for image in whole["images"]
    }


def save_voc_beside(folder, **splits):
    for split, some in splits.items():
        for name, pixels, objects in some:
            put(folder / f"{split}/{name}.xml", voc_of(objects))
            put(folder / f"{split}/{name}.png", np.dstack([pixels, pixels[..., 0]]))
    return folder


def save_yolo_polygons_in_lists(folder, **splits):
    for split, some in splits.items():
        put(folder / f"{split}.txt", "".join(f"C:\\sets\\mine\\images\\{name}.png\r\n" for name, *_ in some))
        for name, pixels, objects in some:
            sides = np.array(pixels.shape[1::-1] * 3)
            lines = [[k, *np.array([x, y + h, x + w, y + 1, x + 1, y]) / sides] for k, x, y, w, h in objects]
            put(
                folder / f"labels/{name}.txt",
                "\ufeff" + "".join("\t".join(map(str, line)) + "\r\n\r\n" for line in lines),
            )
            put(folder / f"images/{name}.png", pixels[..., 0])
    return put(
        folder / "set.yml",
        "path: ../datasets/mine\ntrain: [train.txt]\nval: val.txt\ntest:\nnames:\n  0: cell\n  1: dust\n",
    )


def save_darknet(folder, **splits):
    put(folder / "obj.names", "\n".join(CLASSES))
    for split, some in splits.items():
        put(folder / f"{split}.txt", "".join(f"data/obj/{name}.png\n" for name, *_ in some))
        for name, pixels, objects in some:
            put(folder / f"obj/{name}.txt", yolo_of(pixels, objects))
            put(folder / f"obj/{name}.png", pixels)
    return folder


def save_yolo_poses(folder, **splits):
    for labels in save_yolo(folder, **splits).glob("*/labels/*"):
        put(labels, labels.read_text().replace("\n", " 0.1 0.1 2 0.9 0.9 2\n"))
    return put(folder / "data.yaml", (folder / "data.yaml").read_text() + "kpt_shape: [2, 3]\n")


def save_voc_in_subfolders(folder, **splits):
    return save_voc(
        folder, **{split: [(f"cam/{name}", *rest) for name, *rest in some] for split, some in splits.items()}
    )


def save_zipped_coco(folder, **splits):
    return shutil.make_archive(folder, "zip", save_coco(folder / "inner", **splits).parent)


@pytest.mark.quick
@pytest.mark.parametrize(
    "save",
    [
        save_coco,
        save_zipped_coco,
        save_voc,
        save_voc_beside,
        save_voc_in_subfolders,
        save_yolo,
        save_yolo_polygons_in_lists,
        save_darknet,
        save_yolo_poses,
    ],
)
def test_every_layout_gives_the_same_boxes(tmp_path, save):
    config = tiny_detr(save(tmp_path / "data", **SPLITS))
    assert truth_read_from(tmp_path, config) == {name: objects for name, _, objects in SPLITS["val"]}
    told = result("check", config)
    assert (told["classes"], told["splits"]["train"]["samples"], told["splits"]["train"]["boxes"]) == (CLASSES, 6, 9)


def test_boxes_are_clipped_or_dropped_and_crowds_are_not_trained_on(tmp_path):
    data, whole = save_coco(tmp_path / "data", **SPLITS), coco_of(SPLITS["val"][:1])
    entry = whole["annotations"].pop()
    whole["annotations"] = [entry | {"bbox": box} for box in ([-5, "2", 15, 8], [9, 9, 0, 0], [500, 0, 9, 9])]
    whole["annotations"].append(entry | {"bbox": [1, 1, 30, 30], "iscrowd": 1})
    put(data / "annotations/instances_val2017.json", json.dumps(whole))
    assert "s1-00.png: 2 boxes have no area" in refusal("check", tiny_detr(data))
    config = tiny_detr(data) | {"data.skip_unreadable": True}
    told = result("check", config)
    assert told["splits"]["val"]["boxes"] == 1
    assert told["warnings"][0].startswith("clipping 1 box to the image")
    assert truth_read_from(tmp_path, config) == {"s1-00": [(0, 0, 2, 10, 8), (0, 1, 1, 30, 30)]}


def test_voc_may_count_from_1_and_its_difficult_boxes_are_not_scored(tmp_path):
    data = save_voc(tmp_path / "data", **SPLITS)
    for name, *_ in SPLITS["val"]:
        put(
            data / f"Annotations/{name}.xml",
            voc_of([(0, 1, 1, 9, 9)]) if name == "s1-00" else voc_of([(1, 3, 3, 9, 9)], "<difficult>1</difficult>"),
        )
    assert truth_read_from(tmp_path, tiny_detr(data) | {"data.voc_origin": 1})["s1-00"] == [(0, 0, 0, 10, 10)]
    assert list(result("eval", tmp_path / "run")["metrics"]["by_class"]) == ["cell"]


def test_results_within_a_set_are_not_read_as_labels_and_lost_labels_are_named(tmp_path):
    config = tiny_detr(save_yolo(tmp_path, **SPLITS))
    train(tmp_path / "run", config, WRAP)
    (tmp_path / "train/images/s0-00.png").unlink()
    assert "train/labels/s0-00.txt: it lists objects, but its image is not there" in refusal("check", config)
    assert result("check", config, "data.skip_unreadable=true")["splits"]["train"]["samples"] == 5


def changed_coco(key, index, **changes):
    whole = coco_of(SPLITS["train"])
    whole[key][index] |= changes
    return json.dumps(whole)


COCO_FILE, FIRST = "annotations/instances_train2017.json", SPLITS["train"][0]


@pytest.mark.parametrize(
    ("save", "file", "contents", "words"),
    [
        (save_coco, COCO_FILE, '{"images": [', "instances_train2017.json is not valid JSON"),
        (save_coco, COCO_FILE, changed_coco("annotations", 1, bbox=[1, 2, 3]), "annotations[1] needs four numbers"),
        (
            save_coco,
            COCO_FILE,
            changed_coco("annotations", 0, category_id=4),
            "category 4, which 'categories' does not",
        ),
        (save_coco, COCO_FILE, changed_coco("annotations", 0, image_id=1), "image 1, which 'images' does not list"),
        (save_coco, COCO_FILE, changed_coco("images", 1, id=0), "images[1] has the id of an earlier image"),
        (save_coco, COCO_FILE, changed_coco("images", 0, width=500), "its boxes are for 500 x"),
        (save_coco, COCO_FILE, changed_coco("images", 0, file_name="gone.png"), "gone.png: annotations/"),
        (save_voc, "Annotations/s0-00.xml", "<annotation><object>", "s0-00.xml: it is not valid XML"),
        (save_voc, "Annotations/s0-00.xml", voc_of(FIRST[2]).replace(".0<", ",5<"), "needs a number as bndbox/xmin"),
        (save_voc, "Annotations/s1-00.xml", voc_of(FIRST[2]).replace("cell", "cel"), "did you mean 'cell'?"),
        (save_voc, "ImageSets/Main/val.txt", "s0-00\n", "in the train split too"),
        (save_voc_beside, "val/s0-00.xml", voc_of(FIRST[2]), "it is annotated twice"),
        (save_voc, "train.json", json.dumps(coco_of(SPLITS["train"])), "has both coco and voc annotations"),
        (save_darknet, "obj/classes.txt", "dust\ncell\n", "another list calls it"),
        (save_yolo, "data.yaml", "train: train\nval: ../gone/train\nnc: 2\n", "no images at '../gone/train'"),
        (save_yolo, "train/labels/s0-00.txt", "0 20 20 5 5\n", "not pixels"),
        (save_yolo, "train/labels/s0-00.txt", "2 .5 .5 .1 .1\n", "2 is not one of the classes"),
        (save_yolo, "train/labels/s0-00.txt", "0 .5 .5 .1\n", "object 1: it has 4 numbers"),
        (
            save_yolo,
            "data.yaml",
            "train: elsewhere\nnames: [a, b]\n",
            "data.yaml:1: there are no images at 'elsewhere'",
        ),
        (
            save_yolo,
            "train/labels/s0-00.txt",
            "".join(f"0 .5 .5 .1 .{n + 1}\n" for n in range(6)),
            "s0-00.png (6); set it to 6 or more",
        ),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else value.__name__,
)
def test_a_bad_annotation_is_named(tmp_path, save, file, contents, words):
    put(save(tmp_path, **SPLITS) / file, contents)
    assert words in refusal("check", tiny_detr(tmp_path))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model.heads": 3}, "a width of 16 does not split into 3 heads; try 2"),
        ({"model.width": 18}, "sine positions need a multiple of 4"),
        ({"model.positions": "learned", "model.position_cells": 1}, "cells per side"),
        ({"model.backbone.dilation": [True, False]}, "give three flags"),
        ({"augment": ["roll"]}, "this step is for borehole logs"),
    ],
)
def test_a_model_that_cannot_work_is_refused(tmp_path, change, words):
    assert words in refusal("check", tiny_detr(save_coco(tmp_path, **SPLITS)), change)


def test_a_schedule_that_dies_early_is_warned_of(tmp_path):
    schedule = {"schedule": {"name": "step", "every": "5 epochs"}, "train.duration": "100 epochs"}
    assert (
        "half-way through the schedule only 1e-09 of the rate is left"
        in run("check", tiny_detr(save_coco(tmp_path, **SPLITS)), schedule).stderr
    )


@needs_shared
def test_bccd_reads_alike_as_voc_and_as_coco():
    folder = SHARED / "data/bccd"
    voc = result("check", tiny_detr(folder / "bccd.tar"), {"model.queries": 30})
    # Two boxes have equal edges. In VOC that is one pixel, and in COCO none.
    more = {"model.queries": 30, "data.images": folder / "bccd.tar", "data.skip_unreadable": True}
    coco = result("check", tiny_detr(folder), more)
    assert [split["boxes"] for split in voc["splits"].values()] == [2805, 1138, 416]
    assert [split["boxes"] for split in coco["splits"].values()] == [2805 - 1, 1138 - 1, 416]
    assert coco["splits"]["test"] == voc["splits"]["test"]
    assert "more objects than the model's 25 queries" in refusal(
        "check", tiny_detr(folder / "bccd.tar"), {"model.queries": 25}
    )


GRID = {"data.logs": {"depth_step": 0.02, "columns": 36, "patch_rows": 40}, "model.queries": 9}


@pytest.fixture(scope="module")
def wells(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wells")
    write_logs(folder, ["train", "val"], metres=6)
    return folder


def picks_read_from(tmp_path, folder, *more):
    rows = table(
        train(tmp_path / "run", tiny_detr(folder), GRID, WRAP, *more, "--overwrite") / "validation/best/truth.csv"
    )
    return [
        (row["well"], *(round(float(row[key]), 4) for key in ("depth", "dip", "azimuth")), row["class"]) for row in rows
    ]


def test_picks_as_a_spreadsheet_saves_them(tmp_path, wells):
    clean = picks_read_from(tmp_path, wells)
    assert len(clean) == sum(row["well"] == "synthetic-2" for row in table(wells / "picks.csv")) > 5
    folder = shutil.copytree(wells, tmp_path / "data")
    lines = [
        f"{r['class']};{r['well'].upper()};{float(r['depth']) / 0.3048};{-float(r['dip'])};{float(r['azimuth']) - 180}"
        for r in table(wells / "picks.csv")[::-1]
    ]
    text = "\ufeffPicks of May\r\n\r\nType;WELL;Depth (ft);Dip [deg];Dip_Azimuth\r\n" + "\r\n;;\r\n".join(lines)
    put(folder / "picks.csv", text.replace(".", ","))
    assert picks_read_from(tmp_path, folder) == clean


def test_one_well_is_split_by_depth_before_it_is_cut(tmp_path):
    write_logs(tmp_path / "data", ["train"], metres=20)
    rows = table(
        train(tmp_path / "run", tiny_detr(tmp_path / "data"), GRID, WRAP, {"data.val_fraction": 0.3}) / "splits.csv"
    )
    spans = {
        split: [[float(end) for end in row["sample"].split()[1].split("-")] for row in rows if row["split"] == split]
        for split in ("train", "val")
    }
    assert 0.2 < len(spans["val"]) / len(rows) < 0.4
    assert not [(a, b) for a in spans["train"] for b in spans["val"] if max(a[0], b[0]) < min(a[1], b[1])]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("wells.csv", "0.216", "8.5", "wells.csv:2: a hole is not 8.5 m wide"),
        ("wells.csv", "synthetic-2", "other", "no other.npy or image"),
        ("wells.csv", "top", "top (ft)", "no pick lies within synthetic-1"),
        ("picks.csv", "azimuth", "strike", "needs a column 'azimuth'"),
        ("picks.csv", "class\n", "class\nsynthetic-1,5,120,3,bedding\n", "picks.csv:2: a dip of 120"),
        ("picks.csv", "class\n", "class\nsynthetic-1,5,,3,bedding\n", "picks.csv:2: '' under dip is not a number"),
        ("picks.csv", "class\n", "class\nthird,5,1,3,bedding\n", "picks of 'third', which wells.csv does not list"),
    ],
)
def test_a_bad_table_is_named(tmp_path, wells, file, old, new, words):
    put(shutil.copytree(wells, tmp_path / "data") / file, (wells / file).read_text().replace(old, new))
    assert words in refusal("check", tiny_detr(tmp_path / "data"), GRID)


def test_a_log_without_its_row_says_what_to_write(tmp_path, wells):
    assert "well,top,step,diameter" in refusal("check", tiny_detr(shutil.copy(wells / "synthetic-1.npy", tmp_path)))
