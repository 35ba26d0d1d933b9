"""lockstep replaces nothing of the user's, trusts no damaged state, and wastes no run."""

import json
import os
import shutil
import signal
import subprocess
import zipfile

import chemistry
import pytest
import yaml
from boxes import put, save_coco, scenes, tiny_detr
from browser import opened
from cells import draw, save_tiles, tiny_hover
from images import save_folders, save_noise, tiny
from launchers import LONG, finish
from program import UNTRAINED, command, records, refusal, result, run, start, summary, table, train, wait_for_checkpoint


def resolved(folder):
    return json.loads((folder / "run.json").read_text())["config"]


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[-len(contents) // 3] ^= 1
    path.unlink()
    path.write_bytes(contents)


def test_eval_does_not_replace_the_annotations_that_it_scores(tmp_path):
    train_set = save_coco(tmp_path / "data", train=list(scenes(4)))
    other = save_coco(tmp_path / "det", val=list(scenes(2, 1)))
    truth = (other / "annotations/instances_val2017.json").rename(other / "truth.json")
    before = truth.read_text()
    folder = train(tmp_path / "run", tiny_detr(train_set), {"data.val": truth}, UNTRAINED)
    assert "would replace the input" in refusal("eval", folder, "--out", other, "--overwrite")
    assert truth.read_text() == before


def test_predict_replaces_only_its_own_results_for_the_same_input(tmp_path, unbroken):
    first, second = (save_noise(tmp_path / f"{k}.png", k) for k in range(2))
    out = tmp_path / "out"
    put(out / "predictions.csv", "the user's own")
    assert "lockstep did not write" in refusal("predict", unbroken, first, "--out", out, "--overwrite")
    assert (out / "predictions.csv").read_text() == "the user's own"

    (out / "predictions.csv").unlink()
    for _ in range(2):
        run("predict", unbroken, first, "--out", out)
    assert "another input" in refusal("predict", unbroken, second, "--out", out)
    run("predict", unbroken, second, "--out", out, "--overwrite")
    put(out / "predictions.csv", (out / "predictions.csv").read_text() + "a correction\n")
    assert "changed since" in refusal("predict", unbroken, second, "--out", out)


@pytest.mark.parametrize("files", [["m.pt.json"], ["m.pt", "m.pt.json"]])
def test_export_does_not_replace_the_users_files(tmp_path, unbroken, files):
    for name in files:
        put(tmp_path / name, "{}")
    assert "is there already" in refusal("export", unbroken, "--out", tmp_path / "m.pt")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(files, "{}")


def test_results_for_two_scans_of_one_name_are_both_kept(tmp_path):
    model = train(tmp_path / "run", tiny_hover(save_tiles(tmp_path / "data", train=2)), "data.split=none", UNTRAINED)
    scans, out = [put(tmp_path / f"p{k}/scan.png", draw(64, 64, k)[0]) for k in (1, 2)], tmp_path / "out"
    run("predict", model, scans[0], "--out", out)
    corrections = put(out / "scan.nuclei/corrected.geojson", "{}")
    for scan in (scans[1], scans[1], scans[0]):
        run("predict", model, scan, "--out", out)
    assert corrections.exists()
    rows = [(row["sample"], row["results"]) for row in table(out / "predictions.csv")]
    assert rows == [(str(scans[k]), f"scan{n}.nuclei") for k, n in ((0, ""), (1, "-2"), (0, "-3"))]


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    config = tiny(save_folders(tmp_path_factory.mktemp("short"), 24))
    return config | {"train": {"duration": "2 steps", "batch_size": 4}, "log.every": "1 step", "optimizer.lr": 0.1}


def rates(folder):
    return [record["lr"] for record in records(folder, "train")]


def test_the_schedule_follows_a_longer_run(tmp_path, short):
    longer = {"train.duration": "20 steps"}
    wanted = rates(train(tmp_path / "whole", short, longer))
    first = train(tmp_path / "run", short)
    assert rates(train(tmp_path / "again", first / "config.yaml", longer)) == wanted
    assert rates(train(first, short, longer))[2:] == wanted[2:]

    config = {key: value for key, value in short.items() if key != "optimizer.lr"}
    run("sweep", config, {"sweep.space": {"optimizer.lr": {"grid": [0.1]}}}, "--out", tmp_path / "sweep")
    assert rates(train(tmp_path / "best", tmp_path / "sweep/best.yaml", longer)) == wanted


def test_a_run_whose_folder_is_removed_leaves_the_next_one_alone(tmp_path, short):
    out = tmp_path / "run"
    old = start("train", short, LONG, "train.threads=1", "--out", out)
    wait_for_checkpoint(old, out)
    old.send_signal(signal.SIGSTOP)  # So that the new run is whole before the old one can notice.
    try:
        shutil.rmtree(out)
        train(out, short, "seed=1")
        files = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
    finally:
        old.send_signal(signal.SIGCONT)
    try:
        [code], [told] = finish([old], seconds=30)
    finally:
        old.kill()
    assert code != 0 and "was removed, moved or taken over" in told
    assert {file: file.read_bytes() for file in out.rglob("*") if file.is_file()} == files


def test_another_runs_checkpoint_is_not_resumed(tmp_path, short):
    ours, theirs = train(tmp_path / "ours", short), train(tmp_path / "theirs", short, "train.duration=3 steps")
    shutil.copytree(theirs / "checkpoints/step-3", ours / "checkpoints/step-3")
    told = run("train", short, "train.duration=4 steps", "--out", ours).stderr
    assert "another run wrote it" in told and "resumed at step 2" in told


def test_a_sweep_whose_data_has_changed_takes_no_more_trials(tmp_path):
    config = tiny(save_folders(tmp_path / "data", 24)) | {"train": {"duration": "1 step", "batch_size": 4}}
    sweep = ("sweep", config, {"sweep.space": {"optimizer.lr": {"uniform": [0.1, 1]}}}, "--out", tmp_path / "sweep")
    run(*sweep, "sweep.trials=1")
    save_folders(tmp_path / "data", 6, seed=1, name="new{}.png".format)
    assert "holds a sweep on other data" in refusal(*sweep, "sweep.trials=2")


def test_a_damaged_cache_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_CACHE", str(tmp_path / "cache"))
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "set.csv", "smiles,y\n" + "".join(f"{'C' * (1 + k % 20)}O{'C' * (k // 20)},{k / 3}\n" for k in range(300))
        )
    config = chemistry.tiny(tmp_path / "set.zip") | {"data.split": "random"}
    wanted = result("check", config, "--quick")

    [molecules] = [file for file in tmp_path.glob("cache/molecules-*") if not file.suffix]
    [index] = tmp_path.glob("cache/archive-*/index")
    before = molecules.read_bytes()
    flip_a_bit(molecules)
    index.write_bytes(index.read_bytes()[:5])
    assert result("check", config, "--quick") == wanted and molecules.read_bytes() == before


def test_train_restores_damaged_weights_from_a_checkpoint(tmp_path, full, unbroken):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    flip_a_bit(folder / "best.safetensors")
    assert "writing it again" in run("train", full, "--out", folder).stderr
    assert (folder / "best.safetensors").read_bytes() == (unbroken / "best.safetensors").read_bytes()


def test_a_class_name_that_is_not_text_is_refused(tmp_path):
    save_folders(tmp_path, 12, classes=["cat", "dog", os.fsdecode(b"gr\xfcn")])
    done = subprocess.run(command("check", tiny(tmp_path)), capture_output=True)
    assert done.returncode == 2 and b"is not UTF-8" in done.stderr


def test_a_result_that_cannot_be_printed_is_a_failure(short):
    with open("/dev/full", "w") as full_disk:  # noqa: PTH123
        assert (
            subprocess.run(command("check", short, "--json"), stdout=full_disk, stderr=subprocess.PIPE).returncode == 1
        )


def test_a_run_is_locked_on_a_file_system_without_locks(tmp_path, short):
    source = put(
        tmp_path / "no_locks.c", "#include <errno.h>\nint flock(int file, int how) { errno = ENOSYS; return -1; }"
    )
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "no_locks.so"], check=True)
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "no_locks.so")}
    arguments = ("train", short, LONG, "train.threads=1", "--out", tmp_path / "run")
    first = start(*arguments, env=environment)
    try:
        wait_for_checkpoint(first, tmp_path / "run")
        assert "another lockstep is training" in refusal(*arguments, "train.time_limit=2 seconds", env=environment)
    finally:
        first.kill()
    finish([first])
    assert "resumed" in run(*arguments, "train.time_limit=1 second", env=environment, status=75).stderr


def test_warnings_are_kept_with_the_run(tmp_path, short):
    folder = train(tmp_path / "run", short)
    train(folder, short, "train.duration=3 steps")
    [warning] = summary(folder)["warnings"]
    assert "no validation split" in warning and warning in opened(folder / "report.html", tmp_path)


def weighing(path, offset):
    rows = [row | {"weight": row["weight"] + offset} for row in chemistry.molecules()]
    return chemistry.save_table(path, "weight", rows=rows)


def test_best_yaml_is_the_users_config_with_the_winning_values(tmp_path):
    given = {"task": "graph", "data": {"path": "set.csv"}, "model": {"name": "gine", "width": 4}}
    given |= {"train": {"duration": "1 step"}}
    weighing(tmp_path / "set.csv", 0)
    config = put(tmp_path / "c.yaml", yaml.safe_dump(given | {"sweep": {"space": {"optimizer.lr": {"grid": [0.5]}}}}))
    run("sweep", config, "--out", tmp_path / "sweep")
    wanted = given | {"data": {"path": [str(tmp_path / "set.csv")]}, "optimizer": {"lr": 0.5}}
    assert yaml.safe_load((tmp_path / "sweep/best.yaml").read_text()) == wanted


def test_settled_values_are_settled_again_and_edited_ones_are_kept(tmp_path):
    first = train(tmp_path / "first", chemistry.tiny(weighing(tmp_path / "a.csv", 0)), UNTRAINED)
    other = {"data.path": weighing(tmp_path / "b.csv", 5000), "data.split": "none"}
    data = resolved(train(tmp_path / "second", first / "config.yaml", other))["data"]
    assert data["target_mean"][0] > 6000 and data["test_fraction"] == 0

    edited = yaml.safe_load((first / "config.yaml").read_text())
    edited["data"]["target_mean"] = [7.0]
    path = put(tmp_path / "edited.yaml", yaml.safe_dump(edited))
    assert resolved(train(tmp_path / "third", path, other))["data"]["target_mean"] == [7]


def test_a_swept_key_that_can_have_no_effect_is_refused(tmp_path):
    config = chemistry.tiny(weighing(tmp_path / "set.csv", 0)) | {"train.duration": "1 step"}
    seeds = {"sweep.space": {"data.split_seed": {"grid": [0, 1]}}}
    assert "has no effect on this data's scaffold split" in refusal("sweep", config, seeds, "--out", tmp_path / "a")
    assert result("sweep", config, seeds, "data.split=random", "--out", tmp_path / "b")["best"]["trials"] == [0, 1]

    rate = {"sweep.space": {"optimizer.lr": {"grid": [0.1, 0.2]}}, "optimizer.lr": 0.3}
    assert "optimizer.lr would have no effect" in refusal("sweep", config, rate, "--out", tmp_path / "c")


def test_no_trial_is_trained_twice(tmp_path, short):
    space = {"sweep": {"trials": 6, "space": {"model.dropout": {"choice": [0, 0.1, 0.2]}}}}
    assert result("sweep", short, space, "--out", tmp_path)["trials"] == {"finished": 3, "repeat": 3}
    assert sorted(resolved(trial)["model"]["dropout"] for trial in tmp_path.glob("trials/*")) == [0, 0.1, 0.2]
