"""Sets that are streamed: shards, the cached index, and JPEGs decoded in part."""

import io
import os
import shutil
import tarfile

import lmdb
import numpy as np
import pytest
import tfrecord
import torch
from images import make_images, tiny
from PIL import Image
from program import assert_same_run, first_batches, refusal, result, train

SHORT = {"train": {"batch_size": 8, "micro_batch_size": 4, "threads": 1}, "train.duration": "5 steps"}
COUNTS = {"train": 300, "val": 9}


def examples(split):
    """In the order of class folders. Some are larger than a page of a database."""
    images, labels = make_images(COUNTS[split], 12)
    for number, row in enumerate(np.argsort(labels, kind="stable")):
        file = io.BytesIO()
        Image.fromarray(images[row]).save(file, "png")
        yield number, file.getvalue() + bytes(5000 * (number % 7 == 0)), int(labels[row])


def save_as_folders(folder, split):
    for number, image, label in examples(split):
        (folder / f"{split}/{label}").mkdir(parents=True, exist_ok=True)
        (folder / f"{split}/{label}/{number:03}.png").write_bytes(image)


def save_as_tar(folder, split):
    for shard in range(0, COUNTS[split], 128):
        with tarfile.open(folder / f"{split}-{shard:03}.tar", "w") as tar:
            for number, image, label in list(examples(split))[shard : shard + 128]:
                for ending, contents in {"png": image, "cls": b"%d\n" % label}.items():
                    member = tarfile.TarInfo(f"{number:03}.{ending}")
                    member.size = len(contents)
                    tar.addfile(member, io.BytesIO(contents))


def counted(field, contents):
    size = len(contents)
    return bytes([field << 3 | 2, size & 127 | 128, size >> 7]) + contents


def save_as_lmdb(folder, split):
    with lmdb.open(str(folder / split)) as database, database.begin(write=True) as transaction:
        for number, image, label in examples(split):
            tensors = b"\x10\x04" + counted(6, image), b"\x10\x02" + counted(4, bytes([label]))
            transaction.put(b"%d" % number, b"".join(counted(1, tensor) for tensor in tensors))


def save_as_tfrecords(folder, split):
    writer = tfrecord.TFRecordWriter(str(folder / f"{split}-00000-of-00001"))
    for _, image, label in examples(split):
        writer.write({"image/encoded": (image, "byte"), "image/class/label": (label, "int"), "x": (0.5, "float")})
    writer.close()


def saved(folder, save):
    folder.mkdir(exist_ok=True)
    for split in COUNTS:
        save(folder, split)
    return tiny(folder) | SHORT


@pytest.fixture(scope="module")
def from_folders(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), saved(tmp_path_factory.mktemp("folders"), save_as_folders))


@pytest.mark.parametrize("save", [save_as_tar, save_as_lmdb, save_as_tfrecords])
def test_streamed_shards_resume_to_the_run_of_resident_folders(tmp_path, from_folders, save):
    config = saved(tmp_path / "data", save) | {"data.resident": False, "schedule.duration": "5 steps"}
    train(tmp_path / "run", config | {"train.duration": "2 steps"}, "--ranks", 2)
    assert_same_run(train(tmp_path / "run", config), from_folders)


@pytest.mark.parametrize(
    ("save", "name", "change", "told"),
    [
        (save_as_tfrecords, "val-00000-of-00001", lambda b: b[:-9], "cut short"),
        (save_as_tfrecords, "val-00000-of-00001", lambda b: b[:99] + b"?" + b[100:], "record 0 is damaged"),
        (save_as_tfrecords, "val-00000-of-00001", lambda b: b"\x1f\x8b" + b, "if it is compressed"),
        (save_as_lmdb, "train/data.mdb", lambda b: b[: len(b) // 2], "cut short"),
        (save_as_lmdb, "train/data.mdb", lambda b: bytes(9000), "not an LMDB database"),
    ],
)
def test_a_damaged_shard_is_named(tmp_path, save, name, change, told):
    config = saved(tmp_path, save)
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    message = refusal("check", config)
    assert name in message and told in message


def test_a_lone_shard_keeps_the_splits_within_it(tmp_path):
    saved(tmp_path / "folders", save_as_folders)
    shutil.make_archive(tmp_path / "shards/all", "tar", tmp_path / "folders")
    splits = result("check", tiny(tmp_path / "shards"))["splits"]
    assert {name: split["samples"] for name, split in splits.items()} == COUNTS


def test_a_long_listing_is_cached_until_its_folders_change(tmp_path):
    config, cache = saved(tmp_path / "data", save_as_folders) | {"data.limit": 6}, tmp_path / "cache"
    image = next((tmp_path / "data/train/0").iterdir())
    for number in range(20_000):
        (image.parent / f"more{number}.png").hardlink_to(image)

    def listings_after_a_check():
        result("check", config, env=os.environ | {"LOCKSTEP_CACHE": str(cache)})
        return len([path for path in cache.glob("listing-*") if not path.suffix])

    assert [listings_after_a_check(), listings_after_a_check()] == [1, 1]
    (image.parent / "more0.png").unlink()
    assert listings_after_a_check() == 2


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    turned = Image.Exif()
    turned[274] = 6
    ways = [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"progressive": True}, {"exif": turned}, {}]
    for number, way in enumerate(ways * 2):
        image = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((331 + number, 250 - number), 3)
        (folder / str(number % 2)).mkdir(exist_ok=True)
        (image if way else image.convert("L")).save(folder / f"{number % 2}/{number}.jpg", quality=95, **way)
    return tiny(folder) | {"data": {"split": "none", "mean": 0, "std": 1 / 255}, "train.batch_size": 96}


def whole_and_in_part(config):
    return (first_batches(config | {"data.resident": resident})[0]["images"] for resident in (True, False))


def test_decoding_only_the_crop_changes_no_bit(photos):
    whole, part = whole_and_in_part(photos | {"data.image_size": 130, "augment": ["random_resized_crop", "flip"]})
    assert part.equal(whole)


@pytest.mark.parametrize("size", [12, 40])
def test_decoding_at_a_smaller_scale_gives_the_same_picture(photos, size):
    whole, part = whole_and_in_part(photos | {"data.image_size": size, "augment": ["random_resized_crop"]})
    assert not part.equal(whole)
    a_pixel_off = (whole[..., 1:] - whole[..., :-1]).abs().mean((1, 2, 3))
    assert torch.all((part - whole).abs().mean((1, 2, 3)) < a_pixel_off)


def test_check_times_the_loader(photos):
    told = result("check", photos, {"data.resident": False, "data.workers": 2}, "--time-loader", 3)["loader"]
    assert told["workers"] == 2 and told["samples_per_second"] > 0
