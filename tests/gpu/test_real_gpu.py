"""The promises of every task on a real GPU, with the real cuDNN and cuBLAS. scripts/gpu-check runs these."""

import os
import signal

import pytest
import torch
from gpu_cases import GRADIENTS, NETWORKS, SHORT, TASKS, VARIANTS, save_tasks, velocity
from hollow import warnings_of
from launchers import free_port
from program import assert_same_run, records, relative_error, result, run, start, summary, train, wait_for_checkpoint
from tiny_tasks import DEEP, STEPS, TINY

# The other suites hide the GPUs once they start. One is enough here.
ONE_GPU = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 0, reason="there is no GPU")


def train_on_gpu(out, *arguments, **variables):
    """Fails if a kernel or a graph had to be replaced."""
    done = run("train", *arguments, "--device", "cuda", "--out", out, env=os.environ | ONE_GPU | variables)
    assert [warning for warning in warnings_of(done) if "uncaptured" in warning or "kernels" in warning] == []
    return out


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return save_tasks(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize("task", TINY | DEEP)
def test_a_captured_run_that_is_killed_and_resumed_gives_the_bits_of_an_uncaptured_one(tmp_path, task):
    (tmp_path / "data").mkdir()
    config = (TINY | DEEP)[task](tmp_path / "data") | STEPS
    plain = train_on_gpu(tmp_path / "plain", config, {"train.capture": False})

    killed, often = tmp_path / "killed", {"checkpoint.every": "1 step"}
    job = start("train", config, often, "--out", killed, start_new_session=True, env=os.environ | ONE_GPU)
    wait_for_checkpoint(job, killed, 3)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()

    assert summary(killed)["status"] == "running"
    assert_same_run(train_on_gpu(killed, config), plain)


@pytest.mark.parametrize("network", [*TASKS, *NETWORKS])
def test_the_fused_step_has_the_gradients_and_scores_of_float64_on_the_cpu(tmp_path, tasks, network):
    task, changes = NETWORKS.get(network, (network, {}))
    config, still, _ = tasks[task]
    config = config | still | GRADIENTS | changes
    cpu = train(tmp_path / "cpu", config, {"train.precision": "fp64"}, "--device", "cpu")
    gpu = train_on_gpu(tmp_path / "gpu", config, {"train.precision": "fp32"})

    assert relative_error(velocity(gpu), velocity(cpu)) < 1e-3
    found, wanted = ([record["loss"] for record in records(folder)] for folder in (gpu, cpu))
    assert len(found) >= 4 and found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_kind_of_network_repeats_its_bits_captured_or_not(tmp_path, tasks, variant):
    task, changes = VARIANTS[variant]
    config = tasks[task][0] | SHORT | changes
    captured = train_on_gpu(tmp_path / "captured", config)
    assert_same_run(captured, train_on_gpu(tmp_path / "plain", config, {"train.capture": False}))


@pytest.mark.parametrize("task", TASKS)
def test_a_model_from_the_gpu_predicts_there_and_scores_alike_on_the_cpu(tmp_path, tasks, task):
    config, _, given = tasks[task]
    model = train_on_gpu(tmp_path / "run", config | SHORT, {"train.precision": "fp32"})
    loss = result("eval", model, "--split", "val", "--device", "cpu")["metrics"]["loss"]
    assert summary(model)["val"]["loss"] == pytest.approx(loss, rel=1e-4)

    run("predict", model, given, "--out", tmp_path / "predicted", "--device", "cuda", env=os.environ | ONE_GPU)
    name = "detections.json" if task == "detection" else "predictions.csv"
    assert (tmp_path / "predicted" / name).stat().st_size > 0


@pytest.mark.parametrize("exact", [True, False])
def test_a_launched_rank_sums_through_nccl(tmp_path, tasks, exact):
    config = tasks["labels"][0] | GRADIENTS | {"train.micro_batch_size": 2, "train.precision": "fp32"}
    alone = train_on_gpu(tmp_path / "alone", config)

    launcher = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    changes = {"train.deterministic": exact, "train.slice_size": 500}
    launched = train_on_gpu(tmp_path / "launched", config, changes, **launcher, NCCL_SOCKET_IFNAME="lo")
    assert relative_error(velocity(launched), velocity(alone)) <= (0 if exact else 1e-5)
