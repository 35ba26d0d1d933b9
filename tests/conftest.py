"""What the end-to-end tests share: their environment, and the configs and runs that several files use."""

import fcntl
import gc
import os

import pytest
import torch
from safetensors.torch import load_file

pytest.register_assert_rewrite("hollow", "program", "replica")

from cells import save_tiles, tiny_hover  # noqa: E402
from fork_server import stop_servers  # noqa: E402
from images import save_arrays  # noqa: E402
from program import train  # noqa: E402
from replica import config_for  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: part of the quick tier, which `scripts/test --quick` runs")
    gc.disable()  # The garbage collector would walk the growing heap again and again while the libraries are imported.


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    os.environ["LOCKSTEP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # scripts/gpu-check tests a real GPU.
    torch.set_num_threads(1)
    yield
    stop_servers()


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A config with batch norm, dropout, augmentation, warm-up and EMA: 3 epochs of 10 steps, in 4 micro-batches."""
    return {
        "task": "classification",
        "data.path": save_arrays(tmp_path_factory.mktemp("data"), train=120, val=21, test=9),
        "model": {"name": "resnet10", "width": 4, "dropout": 0.2},
        "augment": ["random_resized_crop", "padded_crop", "flip"],
        "schedule": {"warmup": "5 steps", "duration": "30 steps"},
        "train": {"batch_size": 12, "micro_batch_size": 3, "ema_decay": 0.8, "threads": 1},
        "train.duration": "30 steps",
        "eval.batch_size": 4,
        "log.every": "4 steps",
    }


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory, full):
    """That config's run on one rank. Read only."""
    return train(tmp_path_factory.mktemp("unbroken"), full)


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    """A run that finds the nuclei of `cells.draw`. Read only. It takes seconds, so xdist's workers share one."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "segmenter"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "run").exists():
            train_segmenter(folder)
    return folder / "run"


def train_segmenter(folder):
    config = tiny_hover(save_tiles(folder / "data", train=16, val=6, test=4)) | {"data.classes": ["blue", "=brown"]}
    config |= {"augment": ["mirror", {"rotate": {"right_angles": True}}, "hed"], "data.microns_per_pixel": 0.5}
    config |= {"train.duration": "400 steps", "train.batch_size": 4, "optimizer.lr": 0.01, "eval.every": "never"}
    config |= {"data.mean": 0.7, "data.std": 0.25, "loss": "ema", "model.decoder_widths": [4, 4, 8, 16, 16]}
    train(folder / "run", config)


@pytest.fixture(scope="session")
def narrow(tmp_path_factory):
    """A config of 20 steps, and the weights that it starts from."""
    folder = tmp_path_factory.mktemp("narrow")
    config = config_for(folder, 12) | {"model": {"name": "resnet10", "width": 4}, "train.batch_size": 8}
    first = load_file(train(folder / "run", config, {"train.duration": "0 steps"}) / "best.safetensors")
    return config | {"train.duration": "20 steps"}, first
