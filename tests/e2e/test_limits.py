"""Input that is too large, or that reaches outside its place."""

import gzip
import io
import resource
import struct
import tarfile
import zipfile
import zlib

import pytest
from images import save_folders, tiny
from program import refusal, result, run


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("#" * (5 << 20), "too large for a config"),
        ("a: " + "[" * 5000, "32 levels deep"),
        (",a: 1", "',' is out of place"),
    ],
    ids=["size", "nesting", "endless"],
)
def test_a_huge_config(tmp_path, text, told):
    (tmp_path / "c.yaml").write_text(text)
    assert told in refusal("check", tmp_path / "c.yaml")


def test_an_image_that_claims_too_many_pixels(tmp_path):
    file = next(save_folders(tmp_path, 6).rglob("*.png"))
    data = file.read_bytes()
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + data[24:29]
    file.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    assert "the limit is 250 megapixels" in refusal("check", tiny(tmp_path))


def test_an_archive_that_claims_to_unpack_to_far_more(tmp_path):
    member = tarfile.TarInfo("cat/1.png")
    member.size = 5 << 30
    (tmp_path / "set.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(1 << 20)))
    assert "unpacks to more than 1 GiB plus 100 times its size" in refusal("check", tiny(tmp_path / "set.tar.gz"))


def test_a_compressed_table_that_does(tmp_path):
    (tmp_path / "labels.csv.gz").write_bytes(gzip.compress(gzip.compress(b"a" * (1 << 24)) * 200))
    assert "unpacks to more than" in refusal("check", tiny(tmp_path / "labels.csv.gz"))


def test_a_graph_that_claims_too_many_nodes(tmp_path):
    (tmp_path / "raw").mkdir()
    files = {"num-node-list": "2\n2000000000", "num-edge-list": "1\n0", "edge": "0,1", "graph-label": "0\n1"}
    for name, text in files.items():
        (tmp_path / f"raw/{name}.csv").write_text(text + "\n")
    assert "a graph may have 4000000 nodes" in refusal(
        "check", {"task": "graph", "data.path": tmp_path, "model": "gine"}
    )


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_no_member_of_an_archive_reaches_outside(tmp_path, kind):
    files = {str(f.relative_to(tmp_path)): f.read_bytes() for f in save_folders(tmp_path / "set", 9).rglob("*.png")}
    files |= {"../" * 30 + f"{tmp_path}/escaped.txt": b"x", f"{tmp_path}/absolute.txt": b"x", "link/through.txt": b"x"}
    path = tmp_path / f"set.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, contents in files.items():
                archive.writestr(name, contents)
    else:
        with tarfile.open(path, "w:gz") as archive:
            for name, target in {"link": tmp_path, "set/cat/outside.png": next(tmp_path.rglob("*.png"))}.items():
                link = tarfile.TarInfo(name)
                link.type, link.linkname = tarfile.SYMTYPE, str(target)
                archive.addfile(link)
            for name, contents in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(contents)
                archive.addfile(member, io.BytesIO(contents))
    assert result("check", tiny(path), "data.split=none")["splits"]["train"]["samples"] == 9
    assert list(tmp_path.glob("*.txt")) == []


def test_out_of_memory_names_the_key_to_lower(tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    config = tiny(save_folders(tmp_path / "data", 9)) | {"data.image_size": 1000, "train.batch_size": 2048}
    told = run("train", config, "--out", tmp_path / "run", status=1, preexec_fn=limit_memory).stderr
    assert "out of memory; lower train.micro_batch_size" in told.splitlines()[-1]
