"""The nodes in a step's graphs, and the memory that a run takes, at real sizes on the hollow GPU."""

import json
import re

import numpy as np
import pytest
from boxes import save_coco, scenes
from chemistry import save_table
from hollow import lines, needs_hollow_gpu, steps_of, without_computing
from images import tiny
from peer import load_workload
from program import summary

pytestmark = needs_hollow_gpu

# The nodes of one step, and the most that it may ever have. docs/gpus.md has the same table.
NODES = {
    "resnet18": (178, 190),
    "resnet50": (414, 450),
    "affnet": (886, 900),
    "detr": (545, 550),
    "nuclei": (769, 800),
    "gine": (170, 170),
    "ptensors": (597, 600),
}


@pytest.mark.parametrize("name", NODES)
def test_a_step_is_within_its_budget_of_nodes(tmp_path, name):
    workload = load_workload(name)
    (tmp_path / "config.yaml").write_text(json.dumps(workload.config(tmp_path, workload.batch_size)))
    changes = {"data.split": "none", "train.batch_size": workload.batch_size, "train.duration": "4 steps"}
    changes |= {"train.precision": "fp16" if workload.mixed_precision else "fp32"}
    done = without_computing("train", tmp_path / "config.yaml", changes, "--out", tmp_path / "run")
    assert "deterministic" in done.stderr and "uncaptured" not in done.stderr
    nodes, budget = NODES[name]
    assert sum(map(int, lines(steps_of(done.log)[-1], "replay"))) == nodes <= budget


@pytest.fixture(scope="module")
def canvases(tmp_path_factory):
    """A detector whose batches come in many shapes."""
    data = save_coco(tmp_path_factory.mktemp("boxes"), train=list(scenes(32)))
    model = {"name": "detr", "backbone": "resnet18", "encoder_layers": 1, "decoder_layers": 1, "queries": 5}
    config = {"task": "detection", "data.path": data, "data.image_size": 480, "model": model, "data.split": "none"}
    config |= {"augment": ["random_crop", "random_resize"], "train.batch_size": 8, "train.precision": "fp16"}
    return config | {"train.duration": "60 steps"}


def micro_batch_of(done):
    return int(re.search(r"micro-batch(?:es)? of (\d+)", done.stderr)[1])


def test_many_shapes_need_little_more_memory_than_uncaptured_steps(tmp_path, canvases):
    done = without_computing("train", canvases, "--out", tmp_path / "captured")
    without_computing("train", canvases, {"train.capture": False}, "--out", tmp_path / "plain")
    assert len(lines(done.log, "graph")) > 20
    captured, plain = (summary(tmp_path / name)["peak_gpu_bytes"] for name in ("captured", "plain"))
    assert captured < 2 * plain
    assert plain < max(map(int, lines(done.log, "memory"))) - 3e9  # The reserve of the fit, 4 GB here, is not counted.


@pytest.mark.parametrize("megabytes", [1500, 2500])
def test_the_micro_batch_fits_the_largest_canvas(tmp_path, canvases, megabytes):
    done = without_computing("train", canvases, "--out", tmp_path, mb=megabytes)
    assert micro_batch_of(done) < 8 and "uncaptured" not in done.stderr


def test_the_micro_batch_fits_the_largest_graphs(tmp_path):
    rows = [{"name": n, "smiles": "C" * (3 + n % 20) + "O" * (1 + n // 20), "logp": n} for n in range(200)]
    rows += [{"name": n, "smiles": "C" * n, "logp": n} for n in range(400, 404)]
    config = {"task": "graph", "data.path": save_table(tmp_path / "table.csv", "logp", rows=rows), "data.split": "none"}
    config |= {
        "model": {"name": "gine", "width": 512, "layers": 5},
        "train.batch_size": 8,
        "train.duration": "2 epochs",
    }
    assert micro_batch_of(without_computing("train", config, "--out", tmp_path / "run", mb=480)) < 8


def test_a_resident_set_goes_to_the_gpu_in_stretches(tmp_path):
    np.save(tmp_path / "images.npy", np.random.default_rng(0).integers(0, 256, (400, 256, 256, 3), np.uint8))
    np.save(tmp_path / "labels.npy", np.arange(400) % 2)
    done = without_computing("train", tiny(tmp_path), {"train.duration": "0 steps"}, "--out", tmp_path / "run")
    uploads = sorted(map(int, lines(done.log, "upload")))
    assert uploads[-1] < 70e6 and sum(uploads[-2:]) == 400 * 256 * 256 * 3
