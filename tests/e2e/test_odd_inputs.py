"""Ordinary files are read. Any other gets a message that names the true cause."""

import gzip
import io
import json
import resource
import signal
import tarfile
import time

import chemistry
import numpy as np
import pytest
import tifffile
import torch
from boxes import coco_of, put, save_coco, save_yolo, scenes, tiny_detr
from cells import draw, tiny_hover
from images import save_arrays, save_folders, save_noise, tiny
from launchers import finish
from program import UNTRAINED, refusal, result, run, split_sizes, start, summary, train, wait_until
from safetensors.torch import load_file, save


def test_kaggles_table_of_ids(tmp_path):
    for k in range(20):
        save_noise(tmp_path / f"train/{k:05}.jpg", k)
        save_noise(tmp_path / f"test/{k:05}.jpg", 100 + k)
    put(tmp_path / "labels.csv", "id,breed\n" + "".join(f"{k:05},{'ab'[k % 2]}\n" for k in range(20)))
    put(tmp_path / "sample_submission.csv", "id,breed\n00001,a\n")
    for path in (tmp_path, tmp_path / "labels.csv"):
        folder = train(tmp_path.parent / f"{tmp_path.name}-{path.name}", tiny(path), UNTRAINED)
        assert (folder / "splits.csv").read_text().count("\ntrain/") == 20


def test_roboflows_table_in_each_split(tmp_path):
    put(tmp_path / "README.roboflow.txt", "notes")
    for split in ("train", "valid"):
        rows = [
            f"{save_noise(tmp_path / split / f'{k}.jpg', [len(split), k, ord(split[0])]).name}, {k % 2}, {k // 2 % 2}"
            for k in range(8)
        ]
        put(tmp_path / split / "_classes.csv", "\n".join(["filename, dent, scratch", *rows]))
    found = result("check", tiny(tmp_path))
    assert (found["classes"], [split["samples"] for split in found["splits"].values()]) == (["dent", "scratch"], [8, 8])


def test_webdataset_members_with_several_endings(tmp_path):
    (tmp_path / "set").mkdir()
    with tarfile.open(tmp_path / "set/train-0.tar", "w") as shard:
        for k in range(12):
            shard.add(save_noise(tmp_path / "image.jpg", k), f"{k}.input.jpg")
            shard.add(put(tmp_path / "label", str(k % 2)), f"{k}.output.cls")
    assert result("check", tiny(tmp_path / "set"), "data.split=none")["splits"]["train"]["class_counts"] == [6, 6]


@pytest.mark.parametrize("spelling", ["./val/images", "val/images/"])
def test_a_yolo_folder_may_be_spelt_in_two_ways(tmp_path, spelling):
    save_yolo(tmp_path, train=list(scenes(4)), val=list(scenes(2, 1)))
    put(tmp_path / "data.yaml", f"train: ./train/images/\ntest: val/images\nval: {spelling}\nnames: [a, b]\n")
    assert "val samples are copies of test samples" in refusal("check", tiny_detr(tmp_path))
    assert split_sizes(tiny_detr(tmp_path), "data.allow_leaks=true") == {"train": 4, "val": 2, "test": 2}


def test_weights_with_null_metadata_or_from_lightning(tmp_path):
    config = tiny(save_arrays(tmp_path / "data", train=6, val=3))
    weights = load_file(train(tmp_path / "run", config, UNTRAINED) / "best.safetensors")
    stored = io.BytesIO(save(weights))
    header = json.loads(stored.read(int.from_bytes(stored.read(8), "little"))) | {"__metadata__": None}
    text = json.dumps(header).encode()
    (tmp_path / "null.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + stored.read())
    wrapped = {f"model.{name}": tensor for name, tensor in weights.items()} | {"criterion.weight": torch.ones(3)}
    torch.save({"epoch": 3, "state_dict": wrapped}, tmp_path / "last.ckpt")
    for name in ("null.safetensors", "last.ckpt"):
        assert result("check", config, {"model.pretrained": tmp_path / name})["pretrained"]["reset"] == []


@pytest.mark.parametrize("width", ["", "n/a"])
def test_a_coco_image_need_not_state_its_width(tmp_path, width):
    some = list(scenes(4))
    config, coco = tiny_detr(save_coco(tmp_path, train=some, val=list(scenes(2, 1)))), coco_of(some)
    coco["images"][1]["width"] = width
    put(tmp_path / "annotations/instances_train2017.json", json.dumps(coco))
    assert split_sizes(config) == {"train": 4, "val": 2}


def limited(resource_kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(resource_kind, (amount, amount))}


def test_the_longest_molecules_are_read(tmp_path):
    """The limit on processor time is many times what this takes, and ends a search that is cubic in the atoms."""
    peptide = "N[C@@H](Cc1ccccc1)C(=O)" * 100 + "N[C@@H](C)C(=O)" * 100 + "O"
    path = put(tmp_path / "set.csv", f"smiles,y\n{peptide},1.5\n{'C' * 4999},2.5\nC1CC1{'C' * 4990},2\nCCO,3.5\n")
    found = result("check", chemistry.tiny(path), "data.split=none", **limited(resource.RLIMIT_CPU, 20))
    assert found["splits"]["train"]["samples"] == 4
    put(path, f"smiles,y\nCCO,1.5\nN[C@H](O){'C' * 4900},2.5\n")
    told = refusal("check", chemistry.tiny(path), **limited(resource.RLIMIT_CPU, 20))
    assert "set.csv:3: a molecule with stereo marks may be 1000 bonds long" in told


def test_counts_far_past_the_machine(tmp_path, full):
    small = limited(resource.RLIMIT_AS, 9 << 30)
    run("train", full | {"train.duration": "2 steps"}, "data.workers=1024", "--out", tmp_path, **small)
    assert "takes at most" in refusal("check", full, "train.threads=1024")
    assert "not in range 1 to 1000000;" in refusal("check", full, "--ranks", 0)


def test_the_samples_of_a_huge_input_fit_in_memory(tmp_path):
    config = tiny(save_arrays(tmp_path / "data", train=3)) | {"data": {"split": "none", "image_size": 4000}}
    run(
        "train",
        config,
        UNTRAINED,
        "train.threads=1",
        "--out",
        tmp_path / "run",
        **limited(resource.RLIMIT_DATA, 2500 << 20),
    )
    assert len(list(tmp_path.glob("run/figures/samples-*.jpg"))) == 16


def test_a_model_too_large_for_memory_is_called_that(full):
    told = refusal("check", full, "model.width=1024", **limited(resource.RLIMIT_DATA, 1500 << 20))
    assert "the model itself does not fit in memory" in told


def test_a_z_stack_of_nuclei(tmp_path):
    image, labels = draw(64, 64)
    put(tmp_path / "instances/a.png", labels[..., 0].copy())
    (tmp_path / "images").mkdir()
    tifffile.imwrite(tmp_path / "images/a.tif", np.stack(5 * [image[..., 0]]), imagej=True, metadata={"axes": "ZYX"})
    assert "a z-stack of 5 slices. Set data.slices" in refusal("check", tiny_hover(tmp_path))
    assert (
        result("check", tiny_hover(tmp_path), "data.slices=max", "data.split=none")["splits"]["train"]["instances"] > 0
    )


def test_a_time_limit_that_passes_during_a_step_ends_the_run_after_that_step(tmp_path):
    """The run is frozen in its first step, until the limit has passed and for longer than lines are apart."""
    config = tiny(save_arrays(tmp_path / "data", train=3)) | {"data": {"split": "none", "image_size": 64}}
    config |= {
        "model.width": 32,
        "train": {"batch_size": 400, "micro_batch_size": 4, "threads": 1, "duration": "9 steps"},
    }
    job = start("train", config, "train.time_limit=10 seconds", "--out", tmp_path / "run")
    wait_until((tmp_path / "run/figures/samples.json").exists)
    time.sleep(0.2)
    job.send_signal(signal.SIGSTOP)
    time.sleep(10)
    job.send_signal(signal.SIGCONT)
    [code], [told] = finish([job])
    assert (code, summary(tmp_path / "run")["step"]) == (75, 1) and "step 1/9" in told


def test_many_boxes_are_read(tmp_path):
    """As for the molecules above; benchmarks/readers.py has the times."""
    boxes = [{"image_id": k % 2, "category_id": 1, "bbox": [k % 499 / 10, k // 499 / 20, 5, 5]} for k in range(500_000)]
    images = [{"id": k, "file_name": save_noise(tmp_path / f"{k}.png", k, (64, 64, 3)).name} for k in range(2)]
    put(tmp_path / "train.json", json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1}]}))
    told = refusal("check", tiny_detr(tmp_path), "data.split=none", **limited(resource.RLIMIT_CPU, 20))
    assert "0.png (250000)" in told


def test_deep_json_and_wide_tables_have_limits(tmp_path):
    put(tmp_path / "deep/train.json", '{"images": [], "info": ' + 100_000 * "[" + 100_000 * "]" + "}")
    assert "nested over 100 levels deep" in refusal("check", tiny_detr(tmp_path / "deep"))
    wide = put(tmp_path / "wide.csv", "smiles," + ",".join(f"t{k}" for k in range(100_000)) + "\nC" + 100_000 * ",1")
    assert "100,001 columns, and the limit is 10,000" in refusal("check", chemistry.tiny(wide))


def test_a_table_past_the_limit_on_unpacking_is_refused_in_little_memory(tmp_path):
    (tmp_path / "set.csv.gz").write_bytes(130 * gzip.compress(b"0" * 10_000_000))
    told = refusal("check", chemistry.tiny(tmp_path / "set.csv.gz"), **limited(resource.RLIMIT_DATA, 1500 << 20))
    assert "unpacks to more than 1 GiB" in told


def test_a_graph_past_the_limit_gets_no_advice_about_cycles(tmp_path):
    nodes = 4_000_001
    for name, text in {"A": "1, 2\n", "graph_indicator": nodes * "1\n", "graph_labels": "1\n"}.items():
        put(tmp_path / f"X_{name}.txt", text)
    told = refusal("check", chemistry.tiny(tmp_path))
    assert "too many nodes or edges" in told and "cycle" not in told


def test_no_break_spaces_in_a_config(tmp_path):
    save_folders(tmp_path / "my\u00a0data", 12)
    text = "task:~classification\ndata:\n~~path: my~data\nmodel:~{name:~resnet10,~width: 2}\n".replace("~", "\u00a0")
    assert sum(split_sizes(put(tmp_path / "config.yaml", text)).values()) == 12
