"""The Python functions, `export`, and the checks of the `lockstep` command."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import lockstep
import numpy as np
import pytest
import torch
from images import CLASSES, save_arrays, save_folders, tiny
from PIL import Image
from program import assert_same_run, checkpoint_steps, refusal, result, run, summary, table, train, wait_until
from safetensors.torch import load_file
from to_onnx import probabilities, to_onnx


@pytest.mark.quick
def test_a_dict_trains_the_run_of_the_command_line(tmp_path, full, unbroken, capsys):
    slower = full | {"optimizer": {"lr": 1, "momentum": np.float64(0.9)}, "seed": 5}
    found = lockstep.train(slower, out=tmp_path / "a=b", ranks=2, optimizer__lr=0.05, seed=np.int64(0))
    assert_same_run(found.path, unbroken)
    assert "resnet10" in capsys.readouterr().err
    assert (found.status, found.config["optimizer"]["lr"]) == ("finished", 0.05)
    assert found.metrics[-1]["accuracy"] == found.summary["test"]["accuracy"]
    assert lockstep.evaluate(found, split="test", train={"threads": 1}) == found.summary["test"]
    torch.testing.assert_close(found.state_dict(), load_file(found.best_weights), rtol=0, atol=0)
    assert len(table(lockstep.predict(found, save_folders(tmp_path / "new", 4), out=tmp_path / "out"))) == 4
    with Image.open(found.plot()) as picture:
        assert picture.format == "PNG" and (31, 119, 180, 255) in {c for _, c in picture.getcolors(10**6)}


def test_errors_carry_the_programs_message(tmp_path, full):
    with pytest.raises(lockstep.InputError, match=r"did you mean 'optimizer\.lr'"):
        lockstep.train(full, out=tmp_path / "a", optimizer={"lrr": 1})
    with pytest.raises(lockstep.InputError, match="--ranks"):
        lockstep.train(full, out=tmp_path / "a", ranks=0)
    with pytest.raises(lockstep.DivergedError, match="finite"):
        lockstep.train(full, out=tmp_path / "b", ranks=2, optimizer={"lr": 1e30}, train={"max_skipped_steps": 0})
    with pytest.raises(lockstep.InputError, match="not a run folder"):
        lockstep.Run(tmp_path)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_kernel_leaves_a_stopped_run(tmp_path, full, ending):
    """A notebook sends SIGINT to the kernel's process group. The kernel heeds it even if its parent ignores it."""
    config = json.dumps(full | {"train.duration": "100000 steps"}, default=str)
    code = "import json, lockstep, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += f"lockstep.train(json.loads({config!r}), out={str(tmp_path)!r}, ranks=2)"
    kernel = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_until(lambda: checkpoint_steps(tmp_path))
    os.killpg(kernel.pid, ending)
    said = kernel.communicate()[1]
    if ending == signal.SIGINT:
        assert said.endswith("KeyboardInterrupt\n") and summary(tmp_path)["status"] == "stopped"
    wait_until(lambda: summary(tmp_path)["status"] == "stopped")
    assert summary(tmp_path)["step"] == checkpoint_steps(tmp_path)[-1]


@pytest.mark.quick
def test_a_sweep_gives_its_best_run(tmp_path):
    config = tiny(save_arrays(tmp_path / "data", train=12, val=6)) | {"train.duration": "2 steps"}
    config |= {"sweep": {"space": {"optimizer.lr": {"grid": [1e-5, 0.1]}}}, "optimizer": {"lr": 0.3}}
    found = lockstep.sweep(config, out=tmp_path / "sweep")
    assert (found.status, len(found.trials)) == ("finished", 2)
    assert found.best.config["optimizer"]["lr"] == found.best_values["optimizer.lr"]


def test_export_writes_both_formats_and_replaces_only_its_own_files(tmp_path, unbroken):
    for name, read in {"a.safetensors": load_file, "new/a.pt": torch.load}.items():
        for _ in range(2):
            run("export", unbroken, "--weights", "last", "--out", tmp_path / name)
        torch.testing.assert_close(read(tmp_path / name), load_file(unbroken / "last.safetensors"), rtol=0, atol=0)
        facts = json.loads((tmp_path / f"{name}.json").read_text())
        assert (facts["classes"], facts["preprocessing"]["image_size"]) == (["0", "1", "2"], 12)
    assert "is there already" in refusal("export", unbroken, "--out", unbroken / "best.safetensors")
    assert "must end in" in refusal("export", unbroken, "--out", tmp_path / "a.onnx")
    assert "no separate one" in refusal("export", unbroken, "--backbone", "--out", tmp_path / "b.pt")


def test_onnx_gives_the_same_predictions(tmp_path):
    data = save_folders(tmp_path / "data", 12)
    config = {"task": "classification", "data.path": data, "model": "resnet18", "train.duration": "2 steps"}
    out = train(tmp_path / "run", config, {"train.batch_size": 4, "optimizer.lr": 1e-3})
    paths = sorted(data.rglob("*.png"))
    rows = table(lockstep.predict(out, paths, out=tmp_path))
    found = probabilities(tmp_path / "model.onnx", to_onnx(out, tmp_path / "model.onnx"), paths)
    assert np.allclose(found, [[float(row[f"p_{name}"]) for name in CLASSES] for row in rows], rtol=0, atol=1e-6)


def test_the_version_names_the_libraries():
    release, cuda = torch.__version__.partition("+")[0], torch.version.cuda
    nccl = ".".join(map(str, torch.cuda.nccl.version())) if cuda else "none"
    libraries = f"torch {release}, CUDA {cuda or 'none'}, NCCL {nccl}, {'with' if cuda else 'without'} fused"
    assert re.fullmatch(rf"lockstep \S+ \({libraries}.*\)\n", run("--version").stdout)


def test_torch_may_lie_in_another_folder(tmp_path, full):
    shutil.copytree(lockstep.__path__[0], tmp_path / "lockstep")
    found = result("check", full, afresh=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert found["splits"]["train"]["samples"] == 120
