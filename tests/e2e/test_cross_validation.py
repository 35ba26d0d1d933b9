"""`lockstep crossval`. test_every_task.py runs it for each task."""

import json
import os
import shutil
import signal

import lockstep
import numpy as np
import pytest
from boxes import tiny_detr
from hollow import lines, needs_hollow_gpu, on_gpu
from images import save_arrays, tiny
from patients import save_patients
from program import (
    assert_same_run,
    completed,
    refusal,
    result,
    run,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
)
from sklearn import metrics as sk
from synthetic_logs import write_logs

SHARES = {"healthy": 0.7, "ill": 0.3}
SHORT = {"train": {"duration": "12 steps", "batch_size": 8, "micro_batch_size": 4, "threads": 1}, "data.folds": 3}
SHORT |= {"optimizer": {"name": "adamw", "lr": 0.01}, "eval.every": "4 steps", "augment": []}


def crossval(out, *arguments):
    run("crossval", *arguments, "--out", out)
    return out


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    """A config whose data has a test split too, and its unbroken cross-validation."""
    data = tmp_path_factory.mktemp("data")
    save_patients(data / "train", SHARES, patients=30)
    save_patients(data / "test", SHARES, patients=10, first=100)
    config = tiny(data) | SHORT
    return config, crossval(tmp_path_factory.mktemp("unbroken"), config)


def column(path, name):
    return np.array([row[name] for row in table(path)])


def assert_same_results(actual, expected):
    for fold in range(3):
        assert_same_run(actual / f"fold{fold}", expected / f"fold{fold}")
    for name in ("predictions.csv", "folds.csv", "scores.csv", "fold_scores.csv"):
        assert (actual / "results" / name).read_bytes() == (expected / "results" / name).read_bytes()


@pytest.mark.quick
def test_each_sample_is_predicted_once_by_a_model_that_never_saw_its_patient(folds):
    config, folder = folds
    results = folder / "results"
    samples, fold_of = column(results / "folds.csv", "sample"), column(results / "folds.csv", "fold").astype(int)
    data = config["data.path"]
    assert sorted(samples) == sorted(str(path.relative_to(data)) for path in data.glob("train/*/*"))
    assert list(column(results / "predictions.csv", "sample")) == list(samples)

    ill = column(results / "predictions.csv", "label") == "ill"
    probabilities = column(results / "predictions.csv", "p_ill").astype(float)
    for fold in range(3):
        splits = {row["sample"]: row["split"] for row in table(folder / f"fold{fold}/splits.csv")}
        assert {name for name in splits if splits[name] == "test"} == set(samples[fold_of == fold])
        assert splits.keys() == set(samples) and set(splits.values()) == {"train", "val", "test"}
        assert len({(name.rpartition("_")[0], split) for name, split in splits.items()}) == 30
        assert (ill[fold_of == fold].sum(), (fold_of == fold).sum()) == (9, 30)

    found = summary(results)
    areas = [sk.roc_auc_score(ill[fold_of == fold], probabilities[fold_of == fold]) for fold in range(3)]
    assert [fold["metrics"] for fold in found["folds"]] == [summary(folder / f"fold{k}")["test"] for k in range(3)]
    assert [found[key]["roc_auc"] for key in ("mean", "std")] == pytest.approx([np.mean(areas), np.std(areas, ddof=1)])
    assert column(results / "fold_scores.csv", "roc_auc")[:4].astype(float) == pytest.approx([*areas, np.mean(areas)])
    assert found["metrics"]["roc_auc"] == pytest.approx(sk.roc_auc_score(ill, probabilities))
    assert found["bootstrap"]["groups"] == 30 and found["mean"]["by_class"]["ill"]["f1"] == found["mean"]["f1"]


def test_the_labels_of_a_fold_have_no_part_in_its_model(tmp_path):
    data = save_arrays(tmp_path / "data", train=45)
    config = tiny(data) | SHORT | {"data.split": "random"}
    before = crossval(tmp_path / "before", config) / "results"
    in_last = column(before / "folds.csv", "fold") == "2"

    labels = np.load(data / "train_labels.npy")
    np.save(data / "train_labels.npy", np.where(in_last, (labels + 1) % 3, labels))
    after = crossval(tmp_path / "after", config) / "results"
    is_same = column(before / "predictions.csv", "p_0") == column(after / "predictions.csv", "p_0")
    assert list(is_same) == list(in_last)
    assert "only on data that none of them has seen" in refusal("eval", tmp_path / "after")


def test_a_fold_is_the_run_that_train_would_make(tmp_path, folds):
    config, folder = folds
    assert_same_run(train(tmp_path, config, {"data.fold": 2, "data.test_on_fold": True}), folder / "fold2")


def test_kills_signals_and_ranks_leave_the_same_results(tmp_path, folds):
    config, unbroken = folds
    arguments = ["crossval", config, {"checkpoint.every": "1 step"}, "--out", tmp_path]
    job = start(*arguments, "--ranks", 2, start_new_session=True)
    wait_for_checkpoint(job, tmp_path / "fold1", 1)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    assert "is not finished" in refusal("predict", tmp_path, config["data.path"], "--out", tmp_path / "early")

    job = start(*arguments, "--json")
    wait_for_checkpoint(job, tmp_path / "fold2", 1)
    job.send_signal(signal.SIGTERM)
    stopped = completed(job)
    assert stopped.returncode == 75 and json.loads(stopped.stdout)["fold"] == 2

    assert_same_results(crossval(tmp_path, config, "--ranks", 2), unbroken)
    (tmp_path / "results/summary.json").unlink()  # As if it was killed while it wrote the results.
    (tmp_path / "results/scores.csv").unlink()
    assert_same_results(crossval(tmp_path, config), unbroken)


@needs_hollow_gpu
def test_every_fold_is_captured_and_gives_the_uncaptured_bits(tmp_path, folds):
    config = folds[0] | {"train.duration": "3 steps"}
    captured = on_gpu("crossval", config, "--out", tmp_path / "captured")
    assert lines(captured.log, "replay") and "uncaptured" not in captured.stderr

    on_gpu("crossval", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert_same_results(tmp_path / "captured", tmp_path / "plain")


def test_overwriting_goes_on_after_a_stop_and_never_mixes_two_configs(tmp_path, folds):
    config, unbroken = folds
    folder = crossval(tmp_path, config, {"seed": 1})
    assert "seed was 1 and is now 0" in refusal("crossval", config, "--out", folder)

    run("crossval", config, {"train.time_limit": "0.001 seconds"}, "--out", folder, "--overwrite", status=75)
    assert "is not finished" in refusal("eval", folder) and not (folder / "results/scores.csv").exists()
    assert_same_results(crossval(folder, config), unbroken)
    assert "holds a single run" in refusal("crossval", config, "--out", folder / "fold0")
    assert "holds a cross-validation" in refusal("train", config, "--out", folder)


def test_a_result_that_the_user_has_changed_is_not_replaced(tmp_path, folds):
    config, unbroken = folds
    folder = shutil.copytree(unbroken, tmp_path / "folds")
    (folder / "results/predictions.csv").write_text("my notes")
    for flag in ("--resamples=100", "--overwrite"):
        assert "has been changed since" in refusal("crossval", config, flag, "--out", folder)
    assert (folder / "results/predictions.csv").read_text() == "my notes"

    (folder / "results/predictions.csv").unlink()
    shutil.rmtree(folder / "fold0")
    assert_same_results(crossval(folder, config), unbroken)


def test_a_class_that_a_fold_lacks_leaves_only_joint_scores(tmp_path):
    """The folder of the folds lies within their data."""
    config = tiny(save_patients(tmp_path, {"a": 0.48, "b": 0.48, "rare": 0.04}, patients=25)) | SHORT
    told = run("crossval", config, "--out", tmp_path / "folds").stderr
    found = summary(tmp_path / "folds/results")
    assert "has no sample of the class rare" in told and "for all samples together" in told
    assert found["mean"]["balanced_accuracy"] is found["mean"]["f1"] is None and found["mean"]["accuracy"] > 0
    assert {summary(tmp_path / f"folds/fold{k}")["best"]["metric"] for k in range(3)} == {"balanced_accuracy"}
    warned = [
        any("no training sample" in text for text in summary(tmp_path / f"folds/fold{k}")["warnings"]) for k in range(3)
    ]
    assert 0 < sum(warned) < 3


def test_the_folder_is_an_ensemble_of_its_folds(tmp_path, folds):
    config, folder = folds
    data = config["data.path"]
    members = []
    for fold in range(3):
        run("predict", folder / f"fold{fold}", data / "test", "--out", tmp_path / str(fold))
        members.append(column(tmp_path / f"{fold}/predictions.csv", "p_ill").astype(float))

    run("predict", folder, data / "test", "--out", tmp_path / "predicted")
    scored = result("eval", folder, "--out", tmp_path / "scored")
    mean, ill = np.mean(members, 0), column(tmp_path / "scored/predictions.csv", "label") == "ill"
    for name in ("predicted", "scored"):
        assert column(tmp_path / name / "predictions.csv", "p_ill").astype(float) == pytest.approx(mean, abs=1e-6)
    assert (scored["models"], scored["samples"], scored["used_for_choosing"]) == (3, 30, 0)
    assert scored["metrics"]["accuracy"] == sk.accuracy_score(ill, mean > 0.5)
    assert scored["metrics"]["roc_auc"] == pytest.approx(sk.roc_auc_score(ill, mean))
    assert scored["metrics"]["brier"] == pytest.approx(sk.brier_score_loss(ill, mean), abs=1e-6)

    # What any fold has learnt is left out, and so is a new image of a patient whom any has learnt.
    everything = result("eval", folder, "--data", data)
    assert everything["metrics"] == scored["metrics"] and everything["left_out_as_trained_on"] == 90
    shutil.copytree(data / "test", tmp_path / "more")
    in_first_fold = column(folder / "results/folds.csv", "sample")[column(folder / "results/folds.csv", "fold") == "0"]
    (tmp_path / "more/ill/patient109_0.png").rename(tmp_path / "more/ill" / in_first_fold[0].rpartition("/")[2])
    assert "in a group that the weights were trained on" in refusal("eval", folder, "--data", tmp_path / "more")
    assert "only on data that none of them has seen" in refusal("eval", folder, "--split", "val")


def test_python_sets_a_test_split_aside_and_trains_on_for_longer(tmp_path):
    config = tiny(save_patients(tmp_path / "data", SHARES, patients=20)) | SHORT | {"data.test_fraction": 0.25}
    lockstep.cross_validate(config, folds=2, out=tmp_path / "folds", train__duration="2 steps")
    done = lockstep.cross_validate(config, folds=2, out=tmp_path / "folds", train__duration="4 steps")
    assert [each.summary["step"] for each in done.runs] == [4, 4] == [each["step"] for each in done.summary["runs"]]

    lockstep.evaluate(done, out=tmp_path / "scored")
    tested, folded = (
        set(column(path / "predictions.csv", "sample")) for path in (tmp_path / "scored", done.path / "results")
    )
    assert (len(tested), len(folded), len(tested | folded)) == (15, 45, 60)
    assert all(set(column(each.path / "splits.csv", "sample")) == folded for each in done.runs)

    save_patients(tmp_path / "data", SHARES, patients=3, first=100)
    assert result("eval", done.path)["samples"] == 15


def test_sections_of_logs_are_folded_and_known_again_on_any_number_of_threads(tmp_path):
    write_logs(tmp_path / "logs", ["train", "train", "val"], metres=5)
    config = tiny_detr(tmp_path / "logs") | {"train.duration": "2 steps", "model.queries": 9, "eval.min_score": 0}
    config |= {"data.logs": {"depth_step": 0.02, "columns": 36, "patch_rows": 40}}
    arguments = ["crossval", config, "--folds", 2, "--out", tmp_path / "folds"]
    assert "in fold 1, the val split has no objects" in refusal(*arguments) and not (tmp_path / "folds").exists()

    found = result(*arguments, "data.val_fraction=0.35")
    assert (found["samples"], found["bootstrap"]["groups"]) == (36, 12)
    assert len(table(tmp_path / "folds/results/truth.csv")) == len(table(tmp_path / "logs/picks.csv"))
    assert found["intervals"]["recall_9cm"][0] < found["metrics"]["recall_9cm"] < found["intervals"]["recall_9cm"][1]
    assert result("eval", tmp_path / "folds/fold0", "train.threads=2")["samples"] == 18
