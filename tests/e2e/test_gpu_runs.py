"""Every task through `--device cuda`, on the hollow GPU."""

import json

import lockstep
import pytest
import torch
from gpu_cases import GRADIENTS, NETWORKS, SHORT, TASKS, VARIANTS, save_tasks, velocity
from hollow import lines, needs_hollow_gpu, on_gpu, steps_of, warnings_of, without_computing
from images import tiny
from own_model import save_all
from program import REPOSITORY, assert_same_run, records, relative_error, result, summary, train
from torch import Tensor, nn

pytestmark = needs_hollow_gpu


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return save_tasks(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize("task", TASKS)
def test_a_task_trains_validates_saves_resumes_and_predicts(tmp_path, tasks, task):
    config, _, given = tasks[task]
    config = config | SHORT
    on_gpu("train", config | {"train.duration": "3 steps"}, "--out", tmp_path / "resumed")
    done = on_gpu("train", config, "--out", tmp_path / "resumed")
    assert "Hollow GPU" in done.stderr and ", deterministic" in done.stderr and "resumed at step 3" in done.stderr
    assert lines(done.log, "replay") and "uncaptured" not in done.stderr

    plain = on_gpu("train", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert not lines(plain.log, "graph") and len(records(tmp_path / "plain", "val")) >= 2
    assert_same_run(tmp_path / "resumed", tmp_path / "plain")

    on_gpu("predict", tmp_path / "resumed", given, "--out", tmp_path / "predicted", "--device", "cuda")
    name = "detections.json" if task == "detection" else "predictions.csv"
    assert (tmp_path / "predicted" / name).stat().st_size > 0


def test_a_twin_that_reads_back_runs_uncaptured_with_no_warning(tmp_path, tasks):
    config = tasks["gine"][0] | SHORT | {"train.skip_kernels": ["row_sums"]}
    done = on_gpu("train", config, "--out", tmp_path / "run")
    assert warnings_of(done) == [] and not summary(tmp_path / "run")["capture_failed"]
    captured = {name for name in lines(done.log, "node") if name.startswith("lockstep")}
    assert captured == {"lockstep judge_totals", "lockstep update_four"}  # The update's kernels, and none of the pass.


@pytest.mark.parametrize("network", [*TASKS, *NETWORKS])
def test_the_fused_step_has_the_gradients_and_scores_of_float64_on_the_cpu(tmp_path, tasks, network):
    task, changes = NETWORKS.get(network, (network, {}))
    config, still, _ = tasks[task]
    config = config | still | GRADIENTS | changes
    train(tmp_path / "cpu", config, {"train.precision": "fp64"})
    done = on_gpu("train", config, {"train.precision": "fp32"}, "--out", tmp_path / "gpu")
    assert "uncaptured" not in done.stderr and "kernels" not in done.stderr
    assert relative_error(velocity(tmp_path / "gpu"), velocity(tmp_path / "cpu")) < 1e-3
    found, wanted = ([record["loss"] for record in records(tmp_path / name)] for name in ("gpu", "cpu"))
    assert len(found) >= 4 and found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_a_steady_step_neither_waits_nor_allocates(tmp_path, tasks, task):
    config = tasks[task][0] | {"train.batch_size": 4, "train.duration": "60 steps", "eval.every": "never"}
    steps = steps_of(without_computing("train", config, "--out", tmp_path).log)

    def is_checked(step):
        """A graph's first replay is compared with an uncaptured run, which launches our kernels one by one."""
        return any(name.startswith("lockstep") for name in lines(step, "launch"))

    steady = [step for step in steps[5:] if not is_checked(step)]
    assert len(steady) > 20
    assert [line for step in steady for line in step if line.startswith("wait")] == []
    assert [line for step in steady[-5:] for line in step if line.startswith("memory")] == []


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_two_gpus_give_the_bits_of_one(tmp_path, tasks, precision):
    config = tasks["classification"][0] | SHORT | {"train.micro_batch_size": 2, "train.precision": precision}
    on_gpu("train", config, "--out", tmp_path / "one")
    assert "2 ranks" in on_gpu("train", config, "--out", tmp_path / "two", count=2, afresh=True).stderr
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_a_sweep_gives_each_trial_a_gpu_and_says_so(tmp_path, tasks):
    sweep = {"sweep": {"trials": 2, "space": {"optimizer.lr": {"loguniform": [0.001, 0.01]}}}}
    said = on_gpu("sweep", tasks["gine"][0] | SHORT | sweep, "--out", tmp_path, count=2).stderr
    devices = [line for line in said.splitlines() if line.startswith("device")]
    assert devices == ["device  2 trials at once, each on 1 GPU"]
    assert all("Hollow GPU" in (tmp_path / f"logs/{trial}.log").read_text() for trial in range(2))


def test_compression_still_gets_the_fast_sum(tmp_path, tasks):
    config = tasks["labels"][0] | GRADIENTS | {"train.micro_batch_size": 2, "train.precision": "fp32"}
    on_gpu("train", config, "--out", tmp_path / "one")
    sliced = {"train.compression": "fp16", "train.slice_size": 500}
    done = on_gpu("train", config, sliced, "--out", tmp_path / "two", count=2)
    assert "fast sum" in done.stderr and "uncaptured" not in done.stderr
    assert 0 < relative_error(velocity(tmp_path / "two"), velocity(tmp_path / "one")) < 2**-10


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_operator_refuses_the_deterministic_mode(tmp_path, tasks, variant):
    task, changes = VARIANTS[variant]
    config = tasks[task][0] | {"train.batch_size": 4, "train.duration": "3 steps", "train.precision": "fp16"} | changes
    done = without_computing("train", config, "--out", tmp_path)
    assert ", deterministic" in done.stderr and "uncaptured" not in done.stderr


def test_a_users_module_is_captured(tmp_path, tasks):
    save_all(tmp_path, width=4)
    config = tasks["labels"][0] | SHORT | {"data.path": tasks["classification"][0]["data.path"]}
    config |= {"model": {"name": str(tmp_path / "classifier.pt")}, "loss": tmp_path / "loss.pt"}
    done = on_gpu("train", config, "--out", tmp_path / "captured")
    assert lines(done.log, "replay") and warnings_of(done) == []
    on_gpu("train", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert_same_run(tmp_path / "captured", tmp_path / "plain")


class DrawsOnTheHost(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, images: Tensor) -> Tensor:
        logits = self.linear(images.mean((2, 3)))
        return logits * (1 + torch.rand(())) if self.training else logits


class Resizes(nn.Module):
    """LibTorch has no deterministic gradient on a GPU for any of these layers."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 3, 1),
            nn.Upsample(scale_factor=(1.7, 0.8), mode="bilinear"),
            nn.Upsample((11, 13), mode="bicubic", align_corners=True),
            nn.AdaptiveAvgPool2d((7, 5)),
            nn.AdaptiveMaxPool2d(3),
            nn.Flatten(),
            nn.Linear(27, 3),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


class PoolsVolumes(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv3d(1, 1, 1), nn.AdaptiveAvgPool3d(2), nn.Flatten(), nn.Linear(8, 3))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.unsqueeze(1))


def with_module(folder, tasks, module):
    lockstep.save_model(module, torch.rand(2, 3, 12, 12), folder / "own.pt")
    return tiny(tasks["classification"][0]["data.path"]) | SHORT | {"model": {"name": str(folder / "own.pt")}}


def test_a_draw_on_the_host_by_a_stored_module_is_not_frozen(tmp_path, tasks):
    stored = {"model": {"name": str(REPOSITORY / "tests/stored/modules-1/draws_on_the_host.pt")}}
    config = tiny(tasks["classification"][0]["data.path"]) | SHORT | stored
    [warning] = warnings_of(on_gpu("train", config, "--out", tmp_path))
    assert "pass phase runs uncaptured" in warning and "draws random numbers on the CPU" in warning


def test_a_draw_that_names_no_device_is_captured_and_resumes_exactly(tmp_path, tasks):
    config = with_module(tmp_path, tasks, DrawsOnTheHost())
    assert warnings_of(on_gpu("train", config, "--out", tmp_path / "whole")) == []
    on_gpu("train", config | {"train.duration": "3 steps"}, "--out", tmp_path / "resumed")
    on_gpu("train", config, "--out", tmp_path / "resumed")
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")


def test_a_value_that_is_read_back_makes_only_the_pass_run_uncaptured(tmp_path, tasks):
    class Selects(nn.Linear):
        def forward(self, images):
            return super().forward(images.mean((2, 3))) + images[images > 0].mean()

    [warning] = warnings_of(on_gpu("train", with_module(tmp_path, tasks, Selects(3, 3)), "--out", tmp_path / "run"))
    assert "pass phase runs uncaptured" in warning and "makes the host wait" in warning


def test_pooling_and_resizing_get_gradients_that_repeat(tmp_path, tasks):
    config = with_module(tmp_path, tasks, Resizes()) | GRADIENTS
    train(tmp_path / "cpu", config, {"train.precision": "fp64"})
    assert warnings_of(on_gpu("train", config, {"train.precision": "fp32"}, "--out", tmp_path / "gpu")) == []
    assert relative_error(velocity(tmp_path / "gpu"), velocity(tmp_path / "cpu")) < 1e-5


def test_an_operator_that_cannot_repeat_is_named_before_the_run_begins(tmp_path, tasks):
    config = with_module(tmp_path, tasks, PoolsVolumes())
    said = on_gpu("train", config, "--out", tmp_path / "run", status=2).stderr
    assert "uses adaptive_avg_pool3d_backward_cuda, which cannot" in said and "train.deterministic=false" in said
    assert not (tmp_path / "run").exists()
    on_gpu("train", config, {"train.deterministic": False}, "--out", tmp_path / "run")


def test_a_model_of_bf16_predicts_in_fp32_on_a_card_without_it(tmp_path, tasks):
    on_gpu("train", tasks["classification"][0] | SHORT, "--out", tmp_path)
    done = on_gpu("eval", tmp_path, "--json", capability=75)
    wanted = result("eval", tmp_path, "--device", "cpu")["metrics"]["loss"]
    assert json.loads(done.stdout)["metrics"]["loss"] == pytest.approx(wanted, rel=1e-5)
    assert summary(tmp_path)["last"] and warnings_of(done) == []


def test_a_detector_is_scored_without_cudnns_attention(tmp_path, tasks):
    """An H100 prefers it, and would plan it for each size of image. The hollow GPU does not have it."""
    config = tasks["detection"][0] | SHORT | {"model.width": 64, "train.deterministic": False}
    on_gpu("train", config, "--out", tmp_path)
    assert any("flash" in name for name in lines(on_gpu("eval", tmp_path, capability=90).log, "launch"))
