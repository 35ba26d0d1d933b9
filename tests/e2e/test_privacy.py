"""Nothing leaves the user's account unless they asked for that very thing."""

import os
import shutil
import socket
import stat
from pathlib import Path

import pytest
from boxes import put
from images import save_folders, tiny
from launchers import LONG, finish, free_port, listening_addresses
from mock_services import Mlflow, serving
from program import UNTRAINED, refusal, result, run, start, train, wait_for_checkpoint


def test_a_password_in_the_config_is_refused_and_not_repeated(tmp_path, full):
    told = refusal("train", full, f"track.mlflow=http://name:WORD@127.0.0.1:{free_port()}", "--out", tmp_path / "run")
    assert "MLFLOW_TRACKING_PASSWORD" in told and "WORD@" not in told and not (tmp_path / "run").exists()


def test_a_weights_file_holds_no_paths_and_still_predicts(tmp_path, full, unbroken):
    child = train(tmp_path / "run", full | UNTRAINED, {"model.pretrained": unbroken, "track.entity": "our-lab"})
    for file in child.rglob("*.safetensors"):
        assert not any(str(word).encode() in file.read_bytes() for word in (full["data.path"], unbroken, "our-lab"))
    alone = shutil.copy(child / "best.safetensors", tmp_path)
    assert result("predict", alone, full["data.path"], "--out", tmp_path / "out")["samples"] == 150


@pytest.mark.parametrize("files", ["none", "weights", "report"])
def test_a_tracker_gets_images_and_their_names_only_on_request(tmp_path, files):
    data = save_folders(tmp_path / "data", 12, name="Smith-{}.png".format)
    put(data / "cat/Smith-broken.png", "")
    mlflow = Mlflow()
    with serving(mlflow) as address:
        more = {"track": {"mlflow": address, "files": files}, "data.skip_unreadable": True}
        train(tmp_path / "run", tiny(data), more, {"train": {"duration": "1 step", "batch_size": 4}})
    [sent] = mlflow.runs
    assert sent["metrics"] and any(b"Smith" in body for body in mlflow.bodies) == (files == "report")
    if files == "report":
        assert {"report.html", "figures/samples-0.jpg"} <= sent["files"]
    else:
        assert sent["files"] == {"config.yaml"} | ({"best.safetensors"} if files == "weights" else set())


def test_the_cache_is_private(tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "set", "zip", save_folders(tmp_path / "data", 12)))
    archive.chmod(0o600)
    (tmp_path / "shared").mkdir(0o755)
    for cache in (tmp_path / "new", tmp_path / "shared"):
        run("check", tiny(archive), env=os.environ | {"LOCKSTEP_CACHE": str(cache)})
        [entry] = cache.glob("archive-*/contents")
        assert [stat.S_IMODE(path.stat().st_mode) for path in (entry, entry.parent)] == [0o600, 0o700]
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == 0o700


def test_a_job_on_one_machine_opens_no_store_whatever_its_address(tmp_path, full):
    port = free_port()
    meeting = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": socket.gethostname(), "MASTER_PORT": port}
    ranks = [start("train", full | LONG, "--out", tmp_path, env=meeting | {"RANK": str(rank)}) for rank in range(2)]
    try:
        wait_for_checkpoint(ranks[0], tmp_path)
        assert {address for rank in ranks for address in listening_addresses(rank.pid)} == {"0100007F"}
        with socket.create_server(("127.0.0.1", int(port))):
            ranks[0].terminate()
        assert finish(ranks)[0] == [75, 75]
    finally:
        for rank in ranks:
            rank.kill()
