"""The promises that every task must keep. The tasks come from the program's registry, so a new one cannot be missed."""

import os
import re
import signal

import pytest
from hollow import lines, needs_hollow_gpu, on_gpu
from program import (
    REPOSITORY,
    assert_same_run,
    records,
    result,
    run,
    split_sizes,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
)
from schema import schema_errors
from tiny_tasks import DEEP, STEPS, TINY

pytestmark = pytest.mark.quick

TASKS = re.findall(r"\w+", re.search(r"Takes one of (.*?)\.", run("options", "task").stdout)[1])


@pytest.fixture(scope="module", params=[*TASKS, *DEEP])
def task(request, tmp_path_factory):
    """A config, and its unbroken run on one rank."""
    assert request.param in TINY | DEEP, f"the task {request.param} needs an entry in tiny_tasks.TINY"
    config = (TINY | DEEP)[request.param](tmp_path_factory.mktemp("data")) | STEPS
    return config, train(tmp_path_factory.mktemp("unbroken"), config)


def test_two_ranks_give_the_bits_of_one(tmp_path, task):
    config, unbroken = task
    assert_same_run(train(tmp_path, config, "--ranks", 2), unbroken)


def test_a_run_that_is_killed_and_resumed_gives_the_same_bits(tmp_path, task):
    config, unbroken = task
    job = start("train", config, {"checkpoint.every": "1 step"}, "--out", tmp_path, start_new_session=True)
    wait_for_checkpoint(job, tmp_path, 1)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()

    assert summary(tmp_path)["status"] == "running"
    assert "resumed at step" in run("train", config, "--out", tmp_path).stderr
    assert_same_run(tmp_path, unbroken)


def test_it_is_cross_validated_with_intervals_and_its_folds_are_an_ensemble(tmp_path, task):
    config = task[0] | {"train.duration": "2 steps", "data.test_fraction": 0.25}
    found = result("crossval", config, "--folds", 2, "--out", tmp_path / "folds")
    metric, scores = found["metric"], [summary(tmp_path / f"folds/fold{fold}")["test"] for fold in (0, 1)]
    assert found["mean"][metric] == pytest.approx((scores[0][metric] + scores[1][metric]) / 2)
    assert found["intervals"]["loss"][0] < found["metrics"]["loss"] < found["intervals"]["loss"][1]

    tested = result("eval", tmp_path / "folds", "--out", tmp_path / "tested")
    assert tested["models"] == 2 and metric in tested["metrics"] and (tmp_path / "tested/scores.csv").exists()
    everything = sum(split_sizes(task[0]).values())
    assert len(table(tmp_path / "folds/results/folds.csv")) == found["samples"] == everything - tested["samples"]


@needs_hollow_gpu
def test_the_whole_step_is_captured_and_gives_the_uncaptured_bits(tmp_path, task):
    config = task[0] | {"train.duration": "4 steps"}
    captured = on_gpu("train", config, "--out", tmp_path / "captured")
    assert lines(captured.log, "replay") and "uncaptured" not in captured.stderr

    plain = on_gpu("train", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert not lines(plain.log, "replay")
    assert_same_run(tmp_path / "captured", tmp_path / "plain")


def test_the_tasks_page_of_the_manual_names_each_of_its_metrics(task):
    config, unbroken = task
    page = {"graph": "graphs", "image_regression": "image-regression"}.get(config["task"], config["task"])
    text = (REPOSITORY / f"docs/{page}.md").read_text()
    metrics = {name for name, value in records(unbroken, "val")[0].items() if isinstance(value, float)} - {"epoch"}
    assert len(metrics) > 1
    assert {name for name in metrics if f"`{name}`" not in text and not name.startswith("loss")} == set()


def test_the_resolved_config_obeys_the_schema(task):
    _, unbroken = task
    assert schema_errors(unbroken / "config.yaml") == []
