"""Every layout of labelled images, read to the same classes and pixels."""

import gzip
import json
import pickle
import pickletools
import shutil
import struct

import numpy as np
import pytest
import tifffile
from images import CLASSES, make_images, save_arrays, save_folders, tiny
from PIL import Image
from program import SHARED, needs_shared, records, refusal, result, table, train


def check(path, more=None):
    return result("check", tiny(path), more or {}, "--quick")


def assert_holds(split, images, labels):
    assert split["samples"] == len(images)
    assert split["class_counts"] == np.bincount(labels).tolist()
    assert split["channel_mean"] == pytest.approx(np.broadcast_to(images.mean((0, 1, 2)), 3), rel=1e-12)


@pytest.mark.parametrize("archive", [None, "tar", "gztar", "zip"])
def test_class_folders_with_litter_in_any_archive(tmp_path, archive):
    root = tmp_path / "pets"
    save_folders(root / "Train", 10, name="{}.PNG".format)
    save_folders(root / "valid", 5)
    for litter in (".DS_Store", "Train/cat/Thumbs.db", "Train/cat/._0.PNG", "README.txt"):
        (root / litter).write_text("litter")
    found = check(shutil.make_archive(tmp_path / "pets", archive, tmp_path, "pets") if archive else root)
    assert (found["classes"], found["warnings"]) == (CLASSES, [])
    assert_holds(found["splits"]["train"], *make_images(10))
    assert_holds(found["splits"]["val"], *make_images(5))


def test_idx_files(tmp_path):
    images, labels = make_images(10)
    grey = images[..., :1]
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(struct.pack(">4i", 0x803, 1, 1, 1) + b"\7"))
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2i", 0x801, 1) + b"\2"))
    (tmp_path / "train-images.idx3-ubyte").write_bytes(struct.pack(">4i", 0x803, 10, 12, 12) + grey.tobytes())
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, 10) + bytes(labels.tolist()))
    splits = check(tmp_path, {"data.split": "none"})["splits"]
    assert_holds(splits["train"], grey, labels)
    assert_holds(splits["test"], np.full((1, 1, 1, 1), 7), [2])


def pickled(value, version):
    """The published files are Python 2's, which had one type for text and bytes."""
    if version != "python 2":
        return pickle.dumps(value, version)
    data = bytearray(pickle.dumps(value, 3))
    for opcode, _, offset in pickletools.genops(bytes(data)):
        data[offset] = ord({"B": "T", "X": "T", "C": "U"}.get(opcode.code, opcode.code))
    return b"\x80\x02" + data[2:]


@pytest.mark.parametrize("version", ["binary", "binary-100", "python 2", 4, 5])
def test_cifar(tmp_path, version):
    images, labels = make_images(7, 32)
    planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2).reshape(7, -1))
    if version == "binary":
        (tmp_path / "data_batch_1.bin").write_bytes(np.c_[labels, planes].astype(np.uint8).tobytes())
        (tmp_path / "batches.meta.txt").write_text("cat\ndog\neel\n\n")
    elif version == "binary-100":
        (tmp_path / "train.bin").write_bytes(np.c_[labels + 9, labels, planes].astype(np.uint8).tobytes())
        (tmp_path / "fine_label_names.txt").write_text("cat\ndog\neel\n")
    else:
        (tmp_path / "data_batch_1").write_bytes(pickled({"labels": labels.tolist(), "data": planes}, version))
        (tmp_path / "batches.meta").write_bytes(pickled({"label_names": CLASSES}, version))
    found = check(tmp_path, {"data.split": "none"})
    assert found["classes"] == CLASSES
    assert_holds(found["splits"]["train"], images, labels)


ARRAYS = {
    "channels first, floats": lambda x, y: (x.transpose(0, 3, 1, 2) / 255, y.astype(np.float32)),
    "column-major, one-hot": lambda x, y: (np.asfortranarray(x), np.eye(3)[y]),
    "big-endian 16-bit, text": lambda x, y: ((x.astype(int) * 257).astype(">u2"), y.astype(str)),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays_train_alike_in_any_form(tmp_path, form):
    x, y = ARRAYS[form](*make_images(9))
    np.savez_compressed(tmp_path / "set.npz", x_train=x, y_train=y)
    brief = {"data.split": "none", "train.duration": "1 step"}
    plain = train(tmp_path / "plain", tiny(save_arrays(tmp_path / "data", train=9)), brief)
    assert records(train(tmp_path / "other", tiny(tmp_path / "set.npz"), brief)) == records(plain)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda x, y: (x, y[:-1]), "has 9 images but train_labels.npy has 8 labels"),
        (lambda x, y: (np.where(y[:, None, None, None] == 2, np.nan, x), y), "the first in row 2"),
        (lambda x, y: (x, y / 2), "the label in row 1 is 0.5"),
        (lambda x, y: (x, y.astype(object)), "train_labels.npy"),
        (lambda x, y: (x, y * 0), "only the class '0'"),
    ],
)
def test_bad_arrays(tmp_path, spoil, expected):
    for name, array in zip(("images", "labels"), spoil(*make_images(9)), strict=True):
        np.save(tmp_path / f"train_{name}.npy", array)
    assert expected in refusal("check", tiny(tmp_path))


def test_every_kind_of_file_gives_the_same_picture(tmp_path, unbroken):
    image = make_images(1, 20)[0][0] // 51 * 51  # 216 colours, so that a palette loses nothing.
    picture, files = Image.fromarray(image), tmp_path / "in"
    files.mkdir()
    for name in ("a.png", "b.bmp", "c.webp", "d.tif"):
        picture.save(files / name, lossless=True)
    for name in ("palette.png", "palette.gif", "palette.tif"):
        picture.convert("P", dither=Image.Dither.NONE).save(files / name)
    picture.convert("RGBA").save(files / "alpha.png")
    tifffile.imwrite(files / "tiles.tif", image, tile=(16, 16), compression="zlib")
    tifffile.imwrite(files / "planes.tif", image.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    tifffile.imwrite(files / "deep.tif", image.astype(np.uint16) * 257, byteorder=">", rowsperstrip=3)
    tifffile.imwrite(files / "float.tif", image.astype(np.float32) / 255, photometric="rgb")
    tifffile.imwrite(files / "turned.tif", np.rot90(image), extratags=[(274, "H", 1, 6)])
    result("predict", unbroken, files, "eval.batch_size=1", "--out", tmp_path)
    rows = table(tmp_path / "predictions.csv")
    assert len(rows) == 13
    assert [row["sample"] for row in rows if row["p_0"] != rows[0]["p_0"]] == []


def test_unreadable_images_are_all_named_or_skipped(tmp_path):
    root = save_folders(tmp_path / "data", 30, name="{:03}.jpg".format)
    whole = (root / "cat/000.jpg").read_bytes()
    bad = {"cat/half.jpg": whole[:-60], "dog/empty.jpg": b"", "eel/text.jpg": b"hello"}
    for name, content in bad.items():
        (root / name).write_bytes(content)
    message = refusal("train", tiny(root), "--ranks", 2, "--out", tmp_path / "run")
    assert [message.count(name) for name in bad] == [1, 1, 1]
    skipping = {"data.skip_unreadable": True, "train.duration": "2 steps"}
    assert check(root, skipping)["unreadable"] == [str(root / name) for name in bad]
    assert len(table(train(tmp_path / "run", tiny(root), skipping, "--ranks", 2) / "splits.csv")) == 30


def test_a_cached_survey_notices_a_changed_file(tmp_path):
    root = save_folders(tmp_path, 300)
    assert check(root) == check(root)
    (root / "dog/001.png").write_bytes(b"spoilt")
    assert "dog/001.png" in refusal("check", tiny(root))


def test_classes_are_those_of_training_in_every_split(tmp_path):
    save_folders(tmp_path / "train", 9)
    save_folders(tmp_path / "val", 6, [None, "dog", "eel"])
    assert check(tmp_path)["splits"]["val"]["class_counts"] == [0, 2, 2]
    save_folders(tmp_path / "val", 3, ["cats", None, None])
    assert "'cats', of val/cats/000.png; did you mean 'cat'?" in refusal("check", tiny(tmp_path))


def test_a_folder_of_something_else_is_described(tmp_path):
    (tmp_path / "scan.nii").write_text("")
    assert "which holds scan.nii. Expected:" in refusal("check", tiny(tmp_path))


@needs_shared
def test_awkward_files_are_read_or_named(tmp_path):
    cases = json.loads((SHARED / "cases/images/expected.json").read_text())
    shutil.copytree(SHARED / "cases/images", save_folders(tmp_path, 3) / "awkward")
    found = check(tmp_path, {"data.skip_unreadable": True, "data.split": "none"})
    unreadable = sorted(str(tmp_path / "awkward" / name) for name, case in cases.items() if case["result"] != "ok")
    assert found["unreadable"] == unreadable
    assert found["splits"]["train"]["class_counts"][0] == len(cases) - len(unreadable)
