"""report.html, TensorBoard's events and the profile. tests/cluster has the real trackers."""

import json
import shutil

import pytest
from boxes import save_coco, scenes, tiny_detr
from browser import charts_in, opened
from chemistry import save_table
from chemistry import tiny as tiny_graphs
from images import save_folders, tiny
from launchers import LONG, free_port
from program import REPOSITORY, assert_same_run, records, run, start, train, wait_until
from synthetic_logs import write_logs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SHORT = {"train.duration": "4 steps", "train.batch_size": 4, "log.every": "2 steps"}
ENGINE = ["Learning rate", "Gradient norm", "Samples per second", "Share of the time spent waiting for data"]
AWKWARD = "<img src=x onerror=console.error(1)><!--<script>"


def test_a_classifiers_report_keeps_names_as_text_and_its_charts_save(tmp_path):
    config = tiny(save_folders(tmp_path / "data", 30, [AWKWARD, "dog", "eel"])) | {"data.val_fraction": 0.4}
    page = train(tmp_path / "run", config, SHORT, "optimizer.lr=0") / "report.html"
    save = "HTMLAnchorElement.prototype.click = function () { document.body.append(this.download, this.href); };"
    body = opened(page, tmp_path, save + "document.querySelector('button').click();")
    curves = ["loss", "accuracy", "balanced_accuracy", "roc_auc", "top5_accuracy", "average_precision", "sensitivity"]
    curves += ["specificity", "precision", "f1", "brier", "ece"]
    results = ["Truth (rows) against prediction", "ROC", "Reliability: the predicted class"]
    assert charts_in(body) == [*curves, *results, *ENGINE]
    assert "The worst mistakes" in body and "&lt;img src=x" in body and "loss.pngdata:image/png;base64," in body
    with pytest.raises(AssertionError):
        opened(page, tmp_path, "console.error('so the check can fail')")


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        ("boxes", "beside it the detections"),
        ("logs", "beside it the detections"),
        ("nuclei", "nuclei that were found"),
        ("weight", 'aria-label="weight"'),
        ("amine", 'aria-label="ROC"'),
    ],
)
def test_each_tasks_report_has_its_own_figures(tmp_path, kind, shown):
    if kind == "boxes":
        config = tiny_detr(save_coco(tmp_path / "data", train=list(scenes(8)), val=list(scenes(4, 1))))
    elif kind == "logs":
        write_logs(tmp_path / "data", ["train", "val"], metres=3)
        config = tiny_detr(tmp_path / "data") | {
            "data.logs": {"depth_step": 0.02, "columns": 32, "patch_rows": 32},
            "model.queries": 20,
        }
    elif kind == "nuclei":
        stored = REPOSITORY / "tests/stored/nuclei-1"
        config = {"data.path": next(stored.glob("data*"))}
        shutil.copy(stored / "run/config.yaml", tmp_path)
    else:
        config = tiny_graphs(save_table(tmp_path / "set.csv", kind)) | {
            "data.split": "stratified" if kind == "amine" else "random"
        }
    out = train(tmp_path / "run", *tmp_path.glob("config.yaml"), config, SHORT)
    body = opened(out / "report.html", tmp_path)
    assert shown in body and ("Training samples" in body) == (kind in ("boxes", "logs", "nuclei"))
    assert {key for key in records(out, "train")[0] if key.startswith("loss")} <= set(charts_in(body))


def test_the_report_is_there_during_training_and_reloads(tmp_path, full):
    job = start("train", full | LONG, "--out", tmp_path)
    wait_until(lambda: (tmp_path / "report.html").exists())
    live = (tmp_path / "report.html").read_text()
    job.terminate()
    job.communicate()
    assert '"live":true' in live and '"live":false' in (tmp_path / "report.html").read_text()


def test_tensorboard_reads_a_resumed_run_with_every_step_once(tmp_path, full):
    train(tmp_path, full | {"train.duration": "18 steps"})
    shutil.rmtree(tmp_path / "checkpoints/step-18")  # So the steps since an earlier one are taken again.
    events = EventAccumulator(str(train(tmp_path, full) / "tensorboard"), purge_orphaned_data=False).Reload()
    for tag, split, weights in [("train", "train", "raw"), ("val", "val", "raw"), ("val_ema", "val", "ema")]:
        wanted = [(r["step"], pytest.approx(r["loss"])) for r in records(tmp_path, split) if r["weights"] == weights]
        assert [(event.step, event.value) for event in events.Scalars(f"{tag}/loss")] == wanted != []
    assert events.Images("samples/0")[0].encoded_image_string == (tmp_path / "figures/samples-0.jpg").read_bytes()
    assert b"batch_size: 12" in events.Tensors("config")[0].tensor_proto.string_val[0]


def test_a_tracker_that_is_down_changes_nothing(tmp_path, full, unbroken):
    told = run("train", full, f"track.mlflow=http://127.0.0.1:{free_port()}", "--out", tmp_path).stderr
    assert f"lockstep report {tmp_path} --upload" in told
    assert "refused" in (tmp_path / "trackers.log").read_text()
    assert_same_run(tmp_path, unbroken)


def test_the_profile_is_a_chrome_trace_and_changes_nothing(tmp_path, full, unbroken):
    told = run("train", full, "--profile", "--out", tmp_path).stderr
    names = [event.get("name") for event in json.loads((tmp_path / "profile.json").read_text())["traceEvents"]]
    assert (names.count("lockstep update"), names.count("lockstep pass")) == (5, 20)
    assert "%  lockstep::convolution_backward" in told
    assert_same_run(tmp_path, unbroken)
