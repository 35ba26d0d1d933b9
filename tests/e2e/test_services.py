"""Trackers, the hub, launchers and QuPath, each used as its own documentation says."""

import hashlib
import json
import os
import shutil
import threading
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import tifffile
from boxes import put
from cells import draw
from images import save_folders, tiny
from launchers import LONG, finish, free_port
from lockstep import Run
from lockstep.trackers.feed import Feed
from lockstep.trackers.folder import RunFolder
from mock_services import WANDB, Mlflow, serving
from program import assert_same_run, refusal, run, start, train, wait_until


@pytest.fixture(scope="module")
def brief(tmp_path_factory):
    config = tiny(save_folders(tmp_path_factory.mktemp("brief"), 12))
    return config | {"train": {"duration": "2 steps", "batch_size": 4, "threads": 1}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, brief):
    """That config's run. Read only."""
    return train(tmp_path_factory.mktemp("trained"), brief)


SWEEP = {"sweep.space": {"optimizer.lr": {"grid": [0.1, 0.2]}}}


def wandb_calls(tmp_path, *arguments, **variables):
    put(tmp_path / "sdk/wandb.py", WANDB)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "sdk"), "CALLS": str(tmp_path / "calls")} | variables
    run(*arguments, "track.wandb=true", env=environment)
    return [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]


def test_the_variables_of_wandb_hold(tmp_path, brief):
    variables = {"WANDB_PROJECT": "cells", "WANDB_NAME": "first", "WANDB_DIR": str(tmp_path), "WANDB_RUN_ID": "abc"}
    [call] = wandb_calls(tmp_path, "train", brief, "--out", tmp_path / "run", **variables)
    assert [call[key] for key in ("project", "name", "dir", "id")] == list(variables.values())
    assert call["tags"] is None  # An empty list would take the place of WANDB_TAGS.


def test_trials_are_named_and_grouped_after_their_sweep(tmp_path, brief):
    mlflow = Mlflow()
    with serving(mlflow) as address:
        calls = wandb_calls(tmp_path, "sweep", brief, SWEEP, {"track.mlflow": address}, "--out", tmp_path / "rates")
    assert sorted((call["name"], call["group"]) for call in calls) == [("rates-0", "rates"), ("rates-1", "rates")]
    parents = sorted((sent["name"], sent["tags"].get("mlflow.parentRunId")) for sent in mlflow.runs)
    assert parents == [("rates", None), ("rates-0", "0"), ("rates-1", "0")]


def test_files_are_uploaded_while_the_run_goes_on(tmp_path, brief):
    mlflow = Mlflow()
    with serving(mlflow) as address:
        track = {"track": {"mlflow": address, "files": "weights"}, "train.time_limit": "30 seconds"}
        job = start("train", brief, LONG, track, "--out", tmp_path)
        wait_until(lambda: job.poll() is not None or any("best.safetensors" in sent["files"] for sent in mlflow.runs))
        status = json.loads((tmp_path / "summary.json").read_text())["status"]
        job.terminate()
        finish([job])
    assert status == "running"


def test_mlflow_is_retried_quoted_and_not_sent_to_a_deleted_run(tmp_path, trained, capsys):
    """This runs in the test's own process, so that the client is imported once and no pause is waited for."""
    folder, mlflow = shutil.copytree(trained, tmp_path / "run"), Mlflow()
    with serving(mlflow) as address, mock.patch.dict(os.environ), mock.patch("time.sleep") as sleep:
        track = Run(folder).config["track"] | {"mlflow": address}

        def upload(failures):
            mlflow.failures = failures
            return Feed("mlflow", RunFolder(folder, track)).finish()

        assert upload([503, 429]) and mlflow.runs[0]["metrics"] and not sleep.called

        mlflow.runs[0]["stage"] = "deleted"
        assert upload(12 * [503])
        assert len(mlflow.runs[1]["metrics"]) == len(mlflow.runs[0]["metrics"])

        assert not upload(9 * [400])
        assert "the database is locked" in capsys.readouterr().err


def test_an_upload_that_fails_ends_with_status_1_and_the_cause(tmp_path, trained):
    put(tmp_path / "packages/mlflow.py", "raise ImportError('the client is broken')")
    upload = ("report", trained, f"track.mlflow=http://127.0.0.1:{free_port()}", "--upload")
    failed = run(*upload, status=1, env=os.environ | {"PYTHONPATH": str(tmp_path / "packages")})
    assert "the client is broken" in failed.stderr


def hub_variables(tmp_path, address):
    others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    return others | {
        "HOME": str(tmp_path),
        "HF_HOME": "~/hf",
        "HF_TOKEN_PATH": "~/my-token",
        "HF_ENDPOINT": address + "/",
    }


@pytest.fixture
def hub(tmp_path, trained):
    """Variables for a hub that is busy at first, wants a token, and has lab/net and a gated lab/secret."""
    weights = safetensors.torch.load_file(trained / "best.safetensors")
    config = {"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    files = {"model.safetensors": safetensors.torch.save(weights), "config.json": json.dumps(config).encode()}
    busy = [True]

    def answer(method, path, headers, body):
        if busy and busy.pop():
            return 429, {"Retry-After": 0}, b""
        if path.startswith("/lab/secret/"):
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if not path.startswith("/lab/net/") or headers["Authorization"] != "Bearer from-the-file":
            return 401, {}, b""
        contents = files[path.rsplit("/", 1)[1]]
        return 200, {"X-Repo-Commit": 40 * "a", "ETag": f'"{hashlib.sha1(contents).hexdigest()}"'}, contents

    put(tmp_path / "my-token", "from-the-file\n")
    with serving(answer) as address:
        yield hub_variables(tmp_path, address)


def test_the_hubs_variables_hold_and_a_missing_config_is_fetched(tmp_path, brief, hub):
    config = brief | {"model.pretrained": "lab/net"}
    run("check", config, env=hub, cwd=tmp_path)
    [description] = tmp_path.glob("hf/hub/models--lab--net/snapshots/*/config.json")
    description.unlink()  # As timm leaves the cache.
    run("train", config, "--out", tmp_path / "run", env=hub)
    assert json.loads((tmp_path / "run/run.json").read_text())["config"]["data"]["mean"] == [0.5] * 3


def test_a_gated_model_is_called_that(brief, hub):
    assert "is a gated model: accept its terms" in refusal("check", brief, "model.pretrained=lab/secret", env=hub)


def test_a_download_ends_with_the_program_and_leaves_no_partial_file(tmp_path, brief):
    downloading, released = threading.Event(), threading.Event()

    def answer(method, path, headers, body):
        if method == "GET":
            downloading.set()
            released.wait()
        return 200, {"X-Repo-Commit": 40 * "a", "ETag": f'"{40 * "b"}"'}, b"" if released.is_set() else b"{}"

    with serving(answer) as address:
        job = start("check", brief, "model.pretrained=lab/net", env=hub_variables(tmp_path, address))
        wait_until(lambda: downloading.is_set() or job.poll() is not None)
        assert any(tmp_path.glob("hf/hub/models--lab--net/blobs/*"))
        job.kill()
        told = job.communicate(timeout=5)[1]  # The downloader shares this pipe, so it has ended too.
        released.set()
    assert "Traceback" not in told and not any(tmp_path.glob("hf/hub/models--lab--net/blobs/*"))


@pytest.mark.parametrize("with_address", [False, True])
def test_the_ranks_of_mpich_make_one_job(tmp_path, full, unbroken, with_address):
    def variables(rank):
        hydra = {"MPI_LOCALRANKID": str(rank), "MPI_LOCALNRANKS": "2"}
        return os.environ | {"PMI_RANK": str(rank), "PMI_SIZE": "2"} | (meeting if with_address else hydra)

    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    # MPICH's ranks know each other by their common parent, which forks of two servers do not have.
    ranks = [start("train", full, "--out", tmp_path, env=variables(rank), afresh=True) for rank in range(2)]
    codes, told = finish(ranks)
    assert codes == [0, 0] and "2 ranks" in told[0]
    assert_same_run(tmp_path, unbroken)


LEICA = """<?xml version="1.0" encoding="utf-8"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection sizeX="512000" sizeY="512000"><image><scanSettings><illuminationSettings>
<illuminationSource>brightfield</illuminationSource></illuminationSettings><objectiveSettings><objective>20</objective>
</objectiveSettings></scanSettings><pixels sizeX="128" sizeY="128"><dimension sizeX="128" sizeY="128" r="0" ifd="0"/>
</pixels><view sizeX="64000" sizeY="64000" offsetX="150000" offsetY="100000"/></image></collection></scn>"""


def test_outlines_on_a_slide_count_from_its_bounds_as_qupath_does(tmp_path, segmenter):
    """The scanned area of this slide starts at 300, 200."""
    image = draw(128, 128)[0]
    put(tmp_path / "plain.png", image)
    tifffile.imwrite(tmp_path / "slide.scn", image, tile=(64, 64), description=LEICA, metadata=None, compression="zlib")
    inputs = (tmp_path / "plain.png", tmp_path / "slide.scn", "predict.microns_per_pixel=0.5")
    run("predict", segmenter, *inputs, "--out", tmp_path / "out")

    def corners(name):
        shapes = json.loads((tmp_path / f"out/{name}.nuclei/nuclei.geojson").read_text())["features"]
        return np.array([np.min(shape["geometry"]["coordinates"][0], axis=0) for shape in shapes])

    assert len(corners("plain")) > 5 and corners("slide") == pytest.approx(corners("plain"))
