"""What lockstep does about a GPU, a driver, a kernel or a graph that does not work. The hollow GPU stands in."""

import json
import os
import subprocess
from pathlib import Path

import lockstep
import pytest
import torch
from boxes import save_coco, scenes, tiny_detr
from hollow import lines, needs_hollow_gpu, on_gpu, warnings_of
from images import save_arrays, tiny
from program import all_tensors, assert_same_run, relative_error, run, summary

pytestmark = needs_hollow_gpu

SIX_STEPS = {"train.batch_size": 4, "train.duration": "6 steps", "schedule.duration": "6 steps"}
SIX_STEPS |= {"train.micro_batch_size": 2, "train.precision": "fp32"}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    data = save_arrays(tmp_path_factory.mktemp("data"), train=24, val=6)
    return tiny(data) | SIX_STEPS | {"augment": ["padded_crop", "random_erase"], "model.dropout": 0.2}


@pytest.fixture(scope="module")
def sound(tmp_path_factory, config):
    """That config's run on a GPU that works."""
    out = tmp_path_factory.mktemp("sound")
    assert warnings_of(on_gpu("train", config, "--out", out)) == []
    return out


def assert_close_runs(actual, expected):
    assert relative_error(all_tensors(actual), all_tensors(expected)) < 1e-4


@pytest.mark.parametrize(
    ("fault", "kernel", "cause"),
    [
        ("wrong:norm_gradient", "norm_act", "its gradient of"),
        ("launch:update_four", "update", "a kernel did not start"),
        ("wrong:retouch", "retouch", "its pixels"),
        ("wrong:crop", "crop", "its pixels"),
    ],
)
def test_a_broken_kernel_gives_way_to_its_twin(tmp_path, config, sound, fault, kernel, cause):
    done = on_gpu("train", config, "--out", tmp_path, fault=fault)
    [warning] = warnings_of(done)
    assert "lockstep doctor --json" in warning and f"\n  {kernel}: {cause}" in done.stderr
    assert summary(tmp_path)["skipped_kernels"] == [kernel] and not summary(tmp_path)["capture_failed"]
    assert not [name for name in lines(done.log, "node") if fault.partition(":")[2] in name]
    assert_close_runs(tmp_path, sound)


def test_a_detector_trains_with_every_kernel_broken(tmp_path):
    config = tiny_detr(save_coco(tmp_path / "data", train=list(scenes(8, size=(40, 48))))) | SIX_STEPS
    config |= {"model.dropout": 0, "data.split": "none", "optimizer": {"name": "sgd", "lr": 1e-3}}
    on_gpu("train", config, "--out", tmp_path / "sound")
    [warning] = warnings_of(on_gpu("train", config, "--out", tmp_path / "broken", fault="wrong:lockstep"))
    assert "some of them uncaptured" in warning
    assert len(summary(tmp_path / "broken")["skipped_kernels"]) == 20
    assert_close_runs(tmp_path / "broken", tmp_path / "sound")


def test_all_ranks_skip_a_kernel_that_fails_on_one_and_a_resumed_run_keeps_to_that(tmp_path, config):
    half = config | {"train.duration": "3 steps"}
    done = on_gpu("train", half, "--out", tmp_path / "run", count=2, fault="wrong:norm_sums", faulty_device=1)
    assert "norm_act on rank 1:" in done.stderr
    assert "stand in for the kernels norm_act" in on_gpu("train", config, "--out", tmp_path / "run").stderr
    on_gpu("train", config, {"train.skip_kernels": ["norm_act"]}, "--out", tmp_path / "asked")
    assert_same_run(tmp_path / "run", tmp_path / "asked")


def test_a_kernel_that_crashes_the_gpu_is_named_with_the_way_out(tmp_path, config, sound):
    said = on_gpu("train", config, "--out", tmp_path / "run", fault="crash:judge_totals", status=1).stderr
    assert "kernel verdict crashed" in said and "train.skip_kernels='[verdict]'" in said
    on_gpu("train", config, "train.skip_kernels=[verdict]", "--out", tmp_path / "run", fault="crash:judge_totals")
    assert_close_runs(tmp_path / "run", sound)


def test_a_full_gpu_is_not_taken_for_a_broken_kernel(tmp_path, config, sound):
    done = on_gpu("train", config, "--out", tmp_path, fault="memory:norm_sums", status=1)
    assert "too little free memory" in done.stderr and warnings_of(done) == []
    on_gpu("train", config, "--out", tmp_path)
    assert_same_run(tmp_path, sound)


def test_a_pass_is_cached_for_one_gpu_and_driver(tmp_path, config, monkeypatch):
    def checks(**settings):
        return "launch lockstep solve_assignments" in on_gpu("check", config, **settings).log

    monkeypatch.setenv("LOCKSTEP_CACHE", str(tmp_path))
    assert [checks(), checks(), checks(driver=13010), checks(driver=13010)] == [True, False, True, False]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("replay:norm_gradient", "pass phase gave results that differ"),
        ("replay:update_four", "update phase gave results that differ"),
        ("capture:norm_sums", "pass phase could not be recorded"),
    ],
)
def test_a_broken_graph_is_never_used(tmp_path, config, sound, fault, cause):
    half = config | {"train.duration": "4 steps"}
    [warning] = warnings_of(on_gpu("train", half, "--out", tmp_path, fault=fault))
    assert cause in warning and "lockstep doctor --json" in warning
    assert lines(on_gpu("train", config, "--out", tmp_path).log, "graph") == []
    assert summary(tmp_path)["capture_failed"]
    assert_same_run(tmp_path, sound)


def test_all_ranks_stop_capturing_when_one_must(tmp_path, config):
    longer = config | {"train.duration": "20 steps", "eval.every": "never"}
    done = on_gpu("train", longer, "--out", tmp_path, count=2, fault="replay:norm_gradient", faulty_device=1)
    assert [line for line in warnings_of(done) if "on rank 1, the graph of the step's pass" in line]
    assert len(lines(done.log, "replay")) < 20  # Rank 0 alone would have made 38.


def test_the_doctor_passes_a_sound_machine():
    report = json.loads(on_gpu("doctor", "--json", count=2).stdout)
    assert report["problems"] == [] and report["all_reduce"]["right"] and report["all_reduce"]["ranks"] == 2
    assert [(gpu["name"], gpu["kernels"]["faults"]) for gpu in report["devices"]] == [("Hollow GPU", {})] * 2
    assert all(report["versions"][name][0].isdigit() for name in ("lockstep", "torch", "cudnn", "nccl", "driver"))
    assert report["devices"][1]["step"]["milliseconds"] > 0 and report["devices"][1]["step"]["replayed"]


def test_nvrtc_compiles_with_no_library_path_and_no_cuda_of_the_system():
    """Without its cache, the loader cannot find a toolkit that is installed, and that would hide the fault."""
    program = Path(lockstep.__file__).with_name("bin") / "lockstep"
    words = ["/lib64/ld-linux-x86-64.so.2", "--inhibit-cache", program, "doctor", "--json"]
    done = subprocess.run(words, capture_output=True, env=os.environ | {"LD_LIBRARY_PATH": ""})
    assert json.loads(done.stdout)["problems"] == []


def test_the_doctor_needs_no_gpu():
    said = run("doctor").stdout
    assert "none in use" in said and "ms for a small ResNet" in said and said.endswith("no problems found\n")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"fault": "wrong:overlap_pair"}, "the fused kernel box_overlap fails: its output"),
        ({"fault": "memory:norm_sums"}, "too little free memory"),
        ({"fault": "replay:norm_scale"}, "the graph of the step's pass phase"),
        ({"fault": "wrong:nccl", "count": 2}, "the ranks' sum is wrong"),
        ({"fault": "launch:nccl", "count": 2}, "the ranks' sum failed"),
        ({"fault": "hang:nccl", "count": 2, "faulty_device": 1}, "did not end within 5 seconds"),
        ({"driver": 12040}, "driver is too old"),
        ({"capability": 70}, "compute capability is 7.0"),
    ],
)
def test_the_doctor_names_a_problem(settings, problem):
    done = on_gpu("doctor", "--timeout", 5 if "hang" in str(settings) else 60, status=2, **settings)
    [line] = [line for line in done.stdout.splitlines() if line.startswith("problem")]
    assert problem in line and "error" not in done.stderr


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        (
            {"driver": 12040},
            f"it supports CUDA 12.4, and this torch needs {torch.version.cuda}. Install driver 580 or newer",
        ),
        ({"capability": 70}, "its compute capability is 7.0, and this torch needs 7.5 or more"),
        ({"fault": "busy"}, "See with nvidia-smi whether another program has it"),
    ],
)
def test_a_gpu_that_cannot_be_used_never_means_training_on_the_cpu(tmp_path, config, settings, fix):
    said = on_gpu("train", config, "--out", tmp_path / "run", status=2, **settings).stderr
    assert fix in said and "--device cpu" in said and not (tmp_path / "run").exists()
    on_gpu("check", config, "--device", "cpu", **settings)


def test_an_old_driver_with_no_gpu_is_no_obstacle(config):
    assert "Hollow" not in on_gpu("check", config, driver=12040, count=0).stderr
