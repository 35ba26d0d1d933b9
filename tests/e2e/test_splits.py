from collections import Counter

import pytest
from images import save_folders, tiny
from program import refusal, result, table, train


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    """60 images of 3 classes, from 10 patients."""
    return save_folders(tmp_path_factory.mktemp("patients"), 60, name=lambda row: f"p{row // 6}_{row}.png")


def split(out, data, options):
    train(out, tiny(data), {"train.duration": "0 steps"}, options)
    rows = table(out / "splits.csv")
    assert len({row["sample"] for row in rows}) == len(rows) == 60
    return {name: {row["sample"] for row in rows if row["split"] == name} for name in ("train", "val", "test")}


def classes(samples):
    return sorted(Counter(sample.split("/")[0] for sample in samples).values())


def test_data_without_a_validation_split_gets_one_and_is_told(patients):
    found = result("check", tiny(patients))
    assert found["splits"]["val"]["class_counts"] == [2, 2, 2]
    assert "no validation split" in found["warnings"][0]


def test_a_stratified_cut_depends_on_split_seed_alone(tmp_path, patients):
    options = {"data.split": "stratified", "data.val_fraction": 0.2, "data.test_fraction": 0.1}
    first = split(tmp_path / "a", patients, options)
    assert [classes(first[name]) for name in first] == [[14] * 3, [4] * 3, [2] * 3]
    assert split(tmp_path / "b", patients, options | {"seed": 1}) == first
    assert split(tmp_path / "c", patients, options | {"data.split_seed": 1}) != first


def test_a_random_cut_ignores_the_classes(tmp_path, patients):
    options = {"data.split": "random", "data.val_fraction": 0.25}
    cuts = [split(tmp_path / str(n), patients, options | {"data.split_seed": n})["val"] for n in range(2)]
    assert [len(cut) for cut in cuts] == [15, 15]
    assert any(classes(cut) != [5] * 3 for cut in cuts)


def test_grouped_folds_cover_each_sample_once_and_cut_no_patient(tmp_path, patients):
    options = {"data.folds": 3, "data.group": r"/(p\d+)_"}
    folds = [split(tmp_path / str(n), patients, options | {"data.fold": n})["val"] for n in range(3)]
    assert sorted(map(len, folds)) == [18, 18, 24]
    assert len(set.union(*folds)) == 60
    assert sum(len({sample.split("/")[1].split("_")[0] for sample in fold}) for fold in folds) == 10
    assert "finds nothing in" in refusal("check", tiny(patients), "data.group=slide")


def test_several_roots_a_limit_and_leaks(tmp_path, patients):
    more = save_folders(tmp_path / "more", 9, seed=5)
    found = result("check", tiny([str(patients), str(more)]), {"data.val": more})
    assert {name: totals["samples"] for name, totals in found["splits"].items()} == {"train": 60, "val": 9}
    assert "leaving 9 copies of val samples out of the train split" in found["warnings"][0]
    limited = result("check", tiny(patients), {"data.limit": 6, "data.split": "none"})["splits"]
    assert (list(limited), limited["train"]["class_counts"]) == (["train"], [2, 2, 2])
