"""`lockstep sweep` on this machine. tests/cluster has Ray."""

import json
import os
import shutil
import signal
import statistics

import pytest
import yaml
from browser import charts_in, opened
from foreign_configs import RAY_DETR
from launchers import descendants, finish, is_gone
from lockstep.tpe import suggest
from program import REPOSITORY, assert_same_run, records, refusal, result, run, start, summary, table, train, wait_until
from synthetic_logs import write_logs


@pytest.fixture(scope="module")
def base(full):
    return full | {"train.duration": "8 steps", "eval": {"every": "2 steps", "metric": "loss"}}


def events(folder, kind):
    lines = (folder / "journal.jsonl").read_text().split("\n")[1:-1] if (folder / "journal.jsonl").exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def test_the_detr_example_is_killed_and_repeats_no_finished_trial(tmp_path):
    write_logs(tmp_path / "logs", ["train", "val"], metres=3)
    small = {"data.path": tmp_path / "logs", "data.logs": {"depth_step": 0.02, "columns": 32, "patch_rows": 48}}
    small |= {"model.backbone.width": 4, "train.batch_size": 4, "train.duration": "2 epochs", "sweep.trials": 4}
    out = tmp_path / "sweep"
    arguments = ("sweep", REPOSITORY / "examples/borehole-sweep.yaml", small, "sweep.parallel=1", "--out", out)
    job = start(*arguments)
    wait_until(lambda: (out / "trials/1/metrics.jsonl").exists() or job.poll() is not None)
    trials, first = descendants(job.pid), (out / "logs/0.log").read_text()
    job.kill()
    assert finish([job])[0] == [-9] and trials
    wait_until(lambda: all(map(is_gone, trials)))
    assert result(*arguments)["trials"] == {"finished": 4}
    assert [event["trial"] for event in events(out, "end")] == [0, 1, 2, 3]
    assert (out / "logs/0.log").read_text() == first
    assert len({row["optimizer.lr"] for row in table(out / "trials.csv")}) == 4


def test_replicates_share_their_draws_and_are_ranked_by_the_mean_of_their_best(tmp_path, base):
    space = {"optimizer.lr": {"loguniform": [0.01, 1]}, "seed": {"grid": [1, 2]}}
    space["optimizer.weight_decay"] = {"follows": "optimizer.lr", "times": 0.001}
    out = tmp_path / "sweep"
    told = result("sweep", base, {"sweep": {"trials": 2, "space": space}}, "--out", out)
    rows = table(out / "trials.csv")
    rates, best = [float(row["optimizer.lr"]) for row in rows], [float(row["loss"]) for row in rows]
    assert rates[0] == rates[1] != rates[2] == rates[3]
    assert [float(row["optimizer.weight_decay"]) for row in rows] == pytest.approx([rate / 1000 for rate in rates])
    assert best == [min(r["loss"] for r in records(out / f"trials/{n}", "val")) for n in range(4)]
    expected = sorted((statistics.mean(pair), statistics.stdev(pair)) for pair in (best[:2], best[2:]))
    for row, figures in zip(table(out / "settings.csv"), expected, strict=True):
        assert (float(row["loss"]), float(row["deviation"])) == pytest.approx(figures)
    assert_same_run(train(tmp_path / "again", out / "best.yaml"), out / f"trials/{told['best']['trials'][0]}")
    assert "holds a different sweep: sweep.seed is 1, not 0" in refusal(
        "sweep", base, {"sweep": {"seed": 1, "space": space}}, "--out", out
    )

    click = "for (const _ of [1, 2]) document.querySelectorAll('table')[1].querySelectorAll('th')[2].click();"
    body = opened(out / "report.html", tmp_path, click)
    assert charts_in(body) == ["Validation loss", *space]
    assert f"<tbody><tr><td>{best.index(max(best))}</td>" in body.split("<table>")[2]


def test_trials_that_fail_are_recorded_and_the_rest_go_on(tmp_path, base):
    space = {"optimizer.lr": {"grid": [-1, 1e30, 0.05, 0.06]}}
    job = start(
        "sweep",
        base,
        {"train.max_skipped_steps": 0, "sweep": {"parallel": 1, "space": space}},
        "--out",
        tmp_path / "sweep",
    )
    wait_until(lambda: len(events(tmp_path / "sweep", "start")) == 3 and descendants(job.pid))
    os.kill(descendants(job.pid)[0], signal.SIGKILL)
    assert finish([job])[0] == [0]
    rows = table(tmp_path / "sweep/trials.csv")
    assert [row["status"] for row in rows] == ["invalid", "diverged", "crashed", "finished"]
    for row, cause in zip(rows, ["optimizer.lr: -1.0 is out of range", "training diverged", "signal 9"], strict=False):
        assert cause in row["cause"]
    again = base | {"train.max_skipped_steps": 0, "sweep.space": space}
    told = result("sweep", again, "--retry-failed", "--out", tmp_path / "sweep")
    assert told["trials"] == {"invalid": 1, "diverged": 1, "finished": 2}


def test_missing_data_or_another_order_of_keys_costs_no_trial(tmp_path, base):
    data, out = shutil.copytree(base["data.path"], tmp_path / "data"), tmp_path / "sweep"
    space = {"data.views": {"grid": ["1.10", "007"]}, "seed": {"grid": [0]}}
    config = base | {"data.path": data, "sweep.space": space}
    assert result("sweep", config, "--trial", 0, "--out", out)["best"]["values"] == {"data.views": "1.10"}
    assert "sweep.order is" in refusal("sweep", config | {"sweep.space": dict(reversed(space.items()))}, "--out", out)
    shutil.rmtree(data)
    assert "does not exist" in refusal("sweep", config, "--out", out)
    assert len(events(out, "start")) == 1


def test_asha_stops_a_poor_trial_of_two_ranks_and_job_array_tasks_share_it(tmp_path, base):
    config = base | {"train.duration": "200 steps", "eval": {"every": "10 steps", "metric": "loss"}}
    config["sweep"] = {"pruner": "asha", "grace": 2, "ranks": 2, "space": {"optimizer.lr": {"grid": [0.05, 0]}}}
    assert result("sweep", config, "--trial", 0, "--out", tmp_path)["trials"] == {"finished": 1}
    assert result("sweep", config, "--trial", 1, "--out", tmp_path)["trials"] == {"finished": 1, "pruned": 1}
    assert [event["stop"] for event in events(tmp_path, "score") if event["trial"] == 1] == [False, True]
    assert (summary(tmp_path / "trials/1")["status"], summary(tmp_path / "trials/1")["hardware"]["ranks"]) == (
        "stopped",
        2,
    )
    assert "numbered from 0 to 1" in refusal("sweep", config, "--trial", 2, "--out", tmp_path)


def test_the_time_limit_leaves_the_trials_to_be_continued(tmp_path, base):
    config = base | {"train.duration": "9999 epochs", "sweep": {"space": {"seed": {"grid": [0]}}}}
    assert result("sweep", config, "sweep.time_limit=3 seconds", "--out", tmp_path, status=75)["trials"] == {
        "running": 1
    }


def test_tpe_learns_where_the_optimum_is():
    history = []
    for number in range(60):
        x, kind = suggest([0, 3], history, number)
        value = -abs(x - 0.8) - (int(3 * kind) != 1)
        history.append({"number": number, "point": [x, kind], "status": "finished", "value": value, "evaluations": 1})
    assert statistics.median(past["value"] for past in history[30:]) > -0.15  # It is about -1.1 at random.


def test_a_sweep_asks_optuna(tmp_path, base):
    space = {"optimizer.lr": {"loguniform": [0.01, 1]}, "augment": {"choice": [[], ["flip", "padded_crop"]]}}
    told = result("sweep", base, {"sweep": {"trials": 2, "sampler": "tpe", "space": space}}, "--out", tmp_path)
    assert told["trials"] == {"finished": 2}
    stored = yaml.safe_load((tmp_path / "best.yaml").read_text())
    assert [step["name"] for step in stored["augment"]] == told["best"]["values"]["augment"]


@pytest.mark.parametrize(
    ("space", "told"),
    [
        ({"optimizer.lr": {"logunifrom": [1, 2]}}, "did you mean 'loguniform'"),
        ({"optimizer.lr": {"loguniform": [0, 2]}}, "must lie above 0"),
        ({"optimizer.lr": {"quniform": [1, 2]}}, "[least, greatest, step]"),
        ({"optimizer.lr": {"choice": [1], "when": {"seed": 1}}}, "must come before it"),
        ({"optimizer.rl": {"choice": [1]}}, "unknown key 'optimizer.rl'"),
        ({"data.split": {"choice": ["none"]}}, "needs a validation split"),
    ],
)
def test_a_bad_space_is_named_before_anything_is_written(tmp_path, base, space, told):
    assert told in refusal("sweep", base, {"sweep.space": space}, "--out", tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_journal_opens(tmp_path, version):
    shutil.copy(REPOSITORY / f"tests/stored/journal-{version}.jsonl", tmp_path / "journal.jsonl")
    run("report", tmp_path)
    assert [(row["status"], row["evaluations"]) for row in table(tmp_path / "trials.csv")] == [
        ("finished", "20"),
        ("pruned", "2" if version == 1 else "8"),
    ]


def test_convert_reads_the_scripts_hyperparameters(tmp_path):
    (tmp_path / "hyperparmeters.json").write_text(RAY_DETR)
    told = result("convert", tmp_path / "hyperparmeters.json", "--gpus", 2)
    assert "not a key" not in str(told["notes"])
    assert told["config"]["schedule"] == {"name": "step", "every": "5 epochs", "warmup": "4 epochs"}
    assert told["config"]["loss"]["costs"] == {"class": 2, "distance": 3}
    assert (told["config"]["train"]["batch_size"], told["config"]["model"]["width"]) == (256, 128)
