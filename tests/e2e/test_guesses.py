"""Where one reading of the data is plainly meant, lockstep takes it. Where two fit, it stops and gives the key."""

import json

import chemistry
import numpy as np
import pytest
import torch
from boxes import TINY_DETR, coco_of, put, save_coco, scenes, tiny_detr, voc_of
from cells import draw, tiny_hover
from images import save_arrays, save_listed, save_noise, tiny
from program import UNTRAINED, records, refusal, result, run, summary, table, train
from safetensors.torch import load_file, save_file
from synthetic_logs import write_logs

SMILES = [row["smiles"] for row in chemistry.molecules()]


def molecules_with(path, **columns):
    """Each column is a function of the row's number."""
    lines = [",".join([smiles, *(str(of(k)) for of in columns.values())]) for k, smiles in enumerate(SMILES)]
    return chemistry.tiny(put(path, "\n".join([",".join(["smiles", *columns]), *lines]))) | {"data.split": "random"}


@pytest.mark.parametrize(
    ("folders", "classes", "sizes"),
    [
        ([f"{s}_set/{c}" for s in ("training", "test") for c in ("cat", "dog")], ["cat", "dog"], (18, 2, 20)),
        ([f"seg_{s}/seg_{s}/{c}" for s in ("train", "test") for c in ("cat", "dog")], ["cat", "dog"], (18, 2, 20)),
        ([f"{c}/{s}" for s in ("train", "test") for c in ("cat", "dog")], ["cat", "dog"], (18, 2, 20)),
        (["bus", "car", "train"], ["bus", "car", "train"], (27, 3)),
        (["bus/x", "car/y", "train/z"], ["bus", "car", "train"], (27, 3)),
    ],
)
def test_folders_are_splits_or_classes_as_meant(tmp_path, folders, classes, sizes):
    for number, folder in enumerate(folders):
        for k in range(10):
            save_noise(tmp_path / folder / f"{k}.png", [number, k])
    found = result("check", tiny(tmp_path))
    assert (found["classes"], tuple(split["samples"] for split in found["splits"].values())) == (classes, sizes)


def test_ogb_class_numbers_are_classes(tmp_path):
    files = {"num-node-list": "2\n" * 74, "num-edge-list": "1\n" * 74, "edge": "0,1\n" * 74}
    files |= {"edge-feat": "".join(f"{k + 0.5}\n" for k in range(74))}
    for name, text in (files | {"graph-label": "".join(f"{k % 37}\n" for k in range(74))}).items():
        put(tmp_path / f"raw/{name}.csv", text)
    found = result("check", chemistry.tiny(tmp_path))
    assert (found["target_type"], len(found["classes"])) == ("multiclass", 37)


def boxes_read_from(folder, *more):
    out = train(folder.parent / f"{folder.name}-run", tiny_detr(folder), UNTRAINED, *more)
    return [box["bbox"] for box in json.loads((out / "validation/best/truth.json").read_text())["annotations"]]


def one_box_each(folder, write):
    """Two images of 64 x 48 pixels in each split. `write` adds the annotations of a split's."""
    for split in ("train", "val"):
        names = [f"{split}{k}" for k in range(2)]
        for k, name in enumerate(names):
            save_noise(folder / split / f"{name}.png", [len(split), k], (48, 64, 3))
        write(folder / split, names)
    return folder


def coco_with(**box):
    def write(folder, names):
        images = [{"id": k, "file_name": f"{name}.png"} for k, name in enumerate(names)]
        boxes = [{"image_id": k, "category_id": 1} | box for k in range(len(names))]
        put(folder / "boxes.json", json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1}]}))

    return write


def voc_with(xml):
    return lambda folder, names: [put(folder / f"{name}.xml", xml) for name in names]


def test_turned_boxes_are_read_as_their_extent(tmp_path):
    coco = one_box_each(tmp_path / "coco", coco_with(bbox=[12, 21, 40, 6], attributes={"rotation": 90.0}))
    turned = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    voc = one_box_each(tmp_path / "voc", voc_with(voc_of([(0, 12, 21, 40, 6)], turned)))
    assert boxes_read_from(coco) == boxes_read_from(voc) == 2 * [[29, 4, 6, 40]]


def test_voc_boxes_for_another_size_are_refused(tmp_path):
    xml = voc_of([(0, 12, 21, 40, 6)]).replace("<width>0</width>", "<width>128</width><height>96</height>")
    assert "its boxes are for 128 x 96 pixels" in refusal("check", tiny_detr(one_box_each(tmp_path, voc_with(xml))))


def test_coco_boxes_that_look_like_corners_need_the_key(tmp_path):
    folder = one_box_each(tmp_path / "data", coco_with(bbox=[30, 20, 50, 40]))
    assert "data.bbox" in refusal("check", tiny_detr(folder))
    assert boxes_read_from(folder, "data.bbox=corners") == 2 * [[30, 20, 20, 20]]


def test_two_categories_of_one_name_are_refused_if_both_are_in_use(tmp_path):
    some = list(scenes(6))
    config, coco = tiny_detr(save_coco(tmp_path, train=some, val=list(scenes(3, 1)))), coco_of(some)
    coco["categories"].append({"id": 0, "name": "cell"})
    put(tmp_path / "annotations/instances_train2017.json", json.dumps(coco))
    assert result("check", config)["classes"] == ["cell", "dust"]
    coco["annotations"][0]["category_id"] = 0
    put(tmp_path / "annotations/instances_train2017.json", json.dumps(coco))
    assert "are both called 'cell'" in refusal("check", config)


def test_a_box_that_is_listed_twice_counts_once(tmp_path):
    one_box_each(tmp_path, lambda folder, names: [put(folder / f"{n}.txt", 2 * "0 0.5 0.5 0.25 0.25\n") for n in names])
    assert result("check", tiny_detr(tmp_path))["splits"]["train"]["boxes"] == 2


def save_nuclei(folder, instances, classes=None):
    """Returns the config, and the number of nuclei of each class."""
    counts = np.zeros(2, int)
    for seed in range(4):
        image, labels = draw(64, 64, seed)
        put(folder / f"images/{seed}.png", image)
        put(folder / f"instances/{seed}.png", instances(labels[..., 0]))
        if classes:
            put(folder / f"classes/{seed}.png", classes(labels[..., 1]))
        counts += [len(np.unique(labels[labels[..., 1] == k, 0])) for k in (1, 2)]
    return tiny_hover(folder) | {"data.split": "none"}, counts.tolist()


def test_nuclei_of_class_zero_need_the_key(tmp_path):
    config, counts = save_nuclei(tmp_path, np.uint16, lambda classes: np.uint8(np.maximum(classes, 1) - 1))
    assert "data.class_zero=class" in refusal("check", config)
    assert result("check", config, "data.class_zero=class")["splits"]["train"]["class_counts"] == counts


def test_a_binary_mask_of_nuclei_needs_the_key(tmp_path):
    config, counts = save_nuclei(tmp_path, lambda ids: np.uint8(255 * (ids > 0)))
    assert "data.instances=connected" in refusal("check", config)
    assert result("check", config, "data.instances=connected")["splits"]["train"]["instances"] == sum(counts)


def test_a_well_with_no_picks_is_not_taken_to_have_no_planes(tmp_path):
    write_logs(tmp_path, ["train", "train", "val"], metres=3)
    lines = (tmp_path / "picks.csv").read_text().splitlines()
    well = lines[1].split(",")[0]
    put(tmp_path / "picks.csv", "\n".join(line for line in lines if not line.startswith(f"{well},")))
    config = tiny_detr(tmp_path) | {
        "data.logs": {"depth_step": 0.02, "columns": 36, "patch_rows": 40},
        "model.queries": 9,
    }
    assert "data.logs.without_planes" in refusal("check", config)
    assert well in result("check", config, {"data.logs.without_planes": well})["splits"]["train"]["wells"]


@pytest.fixture(scope="module")
def small_resnet(tmp_path_factory):
    """A config, and the bare weights of its ResNet-10."""
    folder = tmp_path_factory.mktemp("small_resnet")
    config = tiny(save_arrays(folder / "data", train=6, val=3))
    return config, load_file(train(folder / "run", config, UNTRAINED) / "best.safetensors")


def test_the_weights_of_a_shallower_or_deeper_network_are_refused(tmp_path, small_resnet):
    config, weights = small_resnet
    save_file(weights, tmp_path / "ten.safetensors")
    deeper = config | {"model.name": "resnet18"}
    assert "nothing in it fits layer1.1." in refusal(
        "check", deeper, {"model.pretrained": tmp_path / "ten.safetensors"}
    )
    partly = {"model.pretrained": tmp_path / "ten.safetensors", "model.partial_weights": True}
    assert len(result("check", deeper, partly)["pretrained"]["reset"]) == 40

    eighteen = train(tmp_path / "run", deeper, UNTRAINED)
    assert "this model has no place for layer1.1." in refusal("check", config, {"model.pretrained": eighteen})


def test_weights_from_tensorflow_are_refused(tmp_path, small_resnet):
    save_file(small_resnet[1], tmp_path / "model.safetensors")
    put(tmp_path / "config.json", '{"architecture": "tf_resnet10"}')
    assert "comes from TensorFlow" in refusal("check", small_resnet[0], {"model.pretrained": tmp_path})


@pytest.mark.parametrize("change", [{"model.heads": 4}, {"model.backbone.dilation": True}])
def test_a_detectors_weights_need_its_heads_and_dilation(tmp_path, change):
    config = tiny_detr(save_coco(tmp_path / "data", train=list(scenes(4)), val=list(scenes(2, 1))))
    config["model.pretrained"] = train(tmp_path / "run", config, UNTRAINED)
    assert TINY_DETR["heads"] != 4 and "would give other outputs" in refusal("check", config, change)


def test_a_cached_hub_model_without_its_config_is_not_given_imagenets_mean(tmp_path, small_resnet, monkeypatch):
    config, folder = small_resnet[0] | {"model.pretrained": "lab/net"}, tmp_path / "hub/models--lab--net"
    put(folder / "refs/main", 40 * "a")
    (folder / "snapshots" / (40 * "a")).mkdir(parents=True)
    save_file(small_resnet[1], folder / "snapshots" / (40 * "a") / "model.safetensors")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "data.mean and data.std" in refusal("check", config)
    run("check", config, "data.mean=0.5", "data.std=0.5")


def score_with(folder, predictions):
    rows = list(enumerate(SMILES[:20]))
    truth = put(folder / "truth.csv", "smiles,active\n" + "".join(f"{s},{k % 2}\n" for k, s in rows))
    guesses = put(folder / "guesses.csv", "smiles,active\n" + "".join(f"{s},{predictions(k)}\n" for k, s in rows))
    return "score", "graph", truth, guesses


def test_blank_predictions_are_not_left_out_of_a_score(tmp_path):
    command = score_with(tmp_path, lambda k: k % 2 if k < 4 else "")
    assert "16 labels have no prediction" in refusal(*command)
    assert result(*command, "eval.partial=true")["samples"] == 4


def test_a_rounding_error_does_not_turn_probabilities_into_logits(tmp_path):
    found = result(*score_with(tmp_path, lambda k: 1.0000001 if k == 1 else 0.1 + 0.8 * (k % 2)))
    assert found["metrics"]["accuracy"] == 1


def test_a_detection_of_another_class_is_no_match_for_having_its_number(tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}
    truth = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [box],
        "categories": [{"id": 1, "name": "cat"}],
    }
    put(tmp_path / "truth.json", json.dumps(truth))
    put(tmp_path / "found.json", json.dumps([box | {"score": 0.9, "category": "dog"}]))
    assert result("score", "detection", tmp_path / "truth.json", tmp_path / "found.json")["metrics"]["box_ap"] == 0


def test_every_fold_averages_the_same_labels(tmp_path):
    rows = [f"{k % 2},{k // 2 % 2},{int(k > 0)}" for k in range(36)]
    config = tiny(save_listed(tmp_path / "labels.csv", "a,b,c", rows)) | {"data.folds": 3} | UNTRAINED
    scores = [records(train(tmp_path / f"run{k}", config, {"data.fold": k}), "val")[0] for k in range(3)]
    assert sum(score["by_label"]["c"]["roc_auc"] is not None for score in scores) == 1
    for score in scores:
        assert score["roc_auc"] == pytest.approx(np.mean([score["by_label"][name]["roc_auc"] for name in "ab"]))


def test_targets_in_different_units_count_alike(tmp_path):
    config = molecules_with(tmp_path / "set.csv", logS=lambda k: -k / 30, percent=lambda k: 37.5 * k % 100)
    told = run("train", config, "data.targets=[logS,percent]", "train.duration=2 epochs", "--out", tmp_path / "run")
    deviations = json.loads((tmp_path / "run/run.json").read_text())["config"]["data"]["target_std"]
    errors = [[own["rmse"] for own in score["by_target"].values()] for score in records(tmp_path / "run", "val")]
    assert summary(tmp_path / "run")["best"]["value"] == pytest.approx(min((np.array(errors) / deviations).mean(1)))
    assert "logS: rmse" in told.stderr and "percent: rmse" in told.stderr


def test_a_molecule_has_one_prediction_however_it_is_written(tmp_path):
    pairs = [("N[C@@H](C)C(=O)O", "C[C@H](N)C(=O)O"), ("C[C@H]1CC[C@@H](O)CC1", "O[C@@H]1CC[C@H](C)CC1")]
    mirrored, novel = "N[C@H](C)C(=O)O", "C[Se]C"
    known = [*SMILES[:20], *(first for first, _ in pairs), mirrored]
    path = put(tmp_path / "set.csv", "smiles,y\n" + "".join(f"{smiles},{k / 3}\n" for k, smiles in enumerate(known)))
    train(tmp_path / "run", chemistry.tiny(path), "data.split=none", "train.duration=4 steps")

    inputs = put(tmp_path / "new.smi", "\n".join([*pairs[0], *pairs[1], mirrored, novel]))
    run("predict", tmp_path / "run", inputs, "--out", tmp_path / "out")
    rows = table(tmp_path / "out/predictions.csv")
    values = torch.tensor([float(row["y"]) for row in rows])
    assert torch.allclose(values[[0, 2]], values[[1, 3]], atol=1e-6) and abs(values[0] - values[4]) > 1e-4
    assert [row["problem"] for row in rows] == 5 * [""] + ["training never saw the element Se"]


def test_numbered_folders_above_the_classes_are_not_taken_for_classes(tmp_path):
    for k in range(12):
        save_noise(tmp_path / f"folds/fold{k % 3}/{'ab'[k % 2]}/{k}.png", k)
        save_noise(tmp_path / f"kinds/{['positive', 'negative'][k % 2]}_test/{k}.png", k)
    assert "the classes may be the outer folders, such as 'fold0'" in refusal("check", tiny(tmp_path / "folds"))
    put(tmp_path / "kinds/positive_test/0.png:Zone.Identifier", "[ZoneTransfer]")
    assert result("check", tiny(tmp_path / "kinds"))["classes"] == ["negative_test", "positive_test"]
