"""No score is flattered by samples that the model has learnt, or by a choice that was made on them."""

import json
import re
import shutil
from pathlib import Path

import chemistry
import numpy as np
import pytest
from boxes import coco_of, put, scenes, tiny_detr
from cells import draw, save_tiles, tiny_hover
from images import save_folders, save_listed, save_noise, tiny
from program import UNTRAINED, records, refusal, result, run, split_sizes, summary, table, train


def sides_of(folder):
    return {row["sample"]: row["split"] for row in table(folder / "splits.csv")}


def test_a_cut_keeps_copies_on_one_side(tmp_path):
    for number in range(60):
        for name in (f"{number}.png", f"{number} (copy).png"):
            save_noise(tmp_path / "data" / "ab"[number % 2] / name, number)
    sides = sides_of(train(tmp_path / "run", tiny(tmp_path / "data"), UNTRAINED))
    assert list(sides.values()).count("val") == 12
    assert all(sides[name] == sides[name.replace(" (copy)", "")] for name in sides)


def test_replicates_of_a_scored_molecule_are_left_out_of_training(tmp_path):
    rows = chemistry.molecules()
    chemistry.save_table(tmp_path / "train.csv", "weight", rows=rows[:60])
    respelt = [{"smiles": "c1ccc(N)cc1", "weight": rows[1]["weight"] + 0.01}]
    chemistry.save_table(tmp_path / "val.csv", "weight", rows=rows[60:68] + respelt)
    chemistry.save_table(tmp_path / "test.csv", "weight", rows=rows[67:])
    found = result("check", chemistry.tiny(tmp_path))
    assert [found["splits"][name]["samples"] for name in ("train", "val", "test")] == [59, 8, len(rows) - 67]
    assert found["split"]["left_out"]["copies"] == 2


def test_a_split_that_copies_another_is_refused_unless_leaks_are_allowed(tmp_path):
    save_folders(tmp_path / "train", 12)
    shutil.copytree(save_folders(tmp_path / "val", 6, seed=1), tmp_path / "test")
    assert "6 of the 6 val samples are copies of test samples" in refusal("check", tiny(tmp_path))
    assert split_sizes(tiny(tmp_path), "data.allow_leaks=true") == {"train": 12, "val": 6, "test": 6}


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """A run on 60 images, the names of those that it held out, and its config once six more have been added."""
    folder = tmp_path_factory.mktemp("grown")
    for number in range(60):
        save_noise(folder / "data" / "ab"[number % 2] / f"{number}.png", number)
    config = tiny(folder / "data") | {"train": {"duration": "2 steps", "batch_size": 4}}
    sides = sides_of(train(folder / "run", config))
    for number in range(6):
        save_noise(folder / "data" / "ab"[number % 2] / f"0{number}.png", 100 + number)
    return folder / "run", {name for name, split in sides.items() if split == "val"}, config


def test_eval_scores_the_stored_split_when_the_data_has_grown(tmp_path, grown):
    folder, held_out, config = grown
    run("eval", folder, "--out", tmp_path / "own")
    assert {row["sample"] for row in table(tmp_path / "own/predictions.csv")} == held_out

    alone = shutil.copy(folder / "best.safetensors", tmp_path)
    assert result("eval", alone, {"data.path": config["data.path"]})["samples"] == len(held_out) == 6
    assert "data.path=PATH" in refusal("eval", alone)


def test_other_data_is_scored_without_what_the_model_has_learnt(tmp_path, grown):
    alone, data = shutil.copy(grown[0] / "best.safetensors", tmp_path), grown[2]["data.path"]
    found = result("eval", alone, "--data", data)
    assert (found["samples"], found["left_out_as_trained_on"], found["used_for_choosing"]) == (12, 54, 6)
    assert result("eval", alone, "--data", data, "data.allow_leaks=true")["samples"] == 66


@pytest.mark.parametrize("way", ["--from", "model.pretrained"])
def test_a_run_that_starts_from_another_validates_on_nothing_that_one_learnt(tmp_path, grown, way):
    folder, held_out, config = grown
    start = ["--from", folder] if way == "--from" else [{way: folder}]
    config = config | {"train.duration": "4 steps"}
    child = train(tmp_path / "child", config, *start)
    now_held_out = {name for name, split in sides_of(child).items() if split == "val"}
    assert held_out <= now_held_out and all("/0" in name and name[3] != "." for name in now_held_out - held_out)

    before = sides_of(child)
    assert sides_of(train(child, config | {"train.duration": "6 steps"}, *start)) == before


def test_weights_that_have_learnt_a_fold_are_not_validated_on_it(grown):
    told = refusal("check", grown[2], {"model.pretrained": grown[0], "data.folds": 3})
    assert "the weights were trained on" in told and "data.allow_leaks" in told


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "dev.csv", "holdout.csv"),
        ("train_val_test/train.csv", "train_val_test/val.csv", "train_val_test/test.csv"),
        ("TrainingSet.csv", "validation_data.csv", "held-out.csv"),
    ],
)
def test_tables_are_split_as_their_names_say(tmp_path, names):
    rows = chemistry.molecules()
    for name, part in zip(names, (rows[:50], rows[50:60], rows[60:67]), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        chemistry.save_table(tmp_path / name, "weight", rows=part)
    assert split_sizes(chemistry.tiny(tmp_path)) == {"train": 50, "val": 10, "test": 7}


def test_paths_are_split_as_their_names_say(tmp_path):
    paths = [str(save_folders(tmp_path / "train", 30)), str(save_folders(tmp_path / "test", 6, seed=1))]
    assert split_sizes(tiny(paths)) == {"train": 27, "val": 3, "test": 6}


def test_minival_is_a_validation_split(tmp_path):
    for split, some in (("train", list(scenes(8))), ("minival", list(scenes(3, 1)))):
        put(tmp_path / f"annotations/instances_{split}.json", json.dumps(coco_of(some)))
        for name, pixels, _ in some:
            put(tmp_path / f"images/{name}.png", pixels)
    assert split_sizes(tiny_detr(tmp_path)) == {"train": 8, "val": 3}


@pytest.mark.parametrize(("column", "values"), [("is_valid", ("False", "True")), ("Subset", ("Training", "dev"))])
def test_a_column_says_the_split_under_any_name(tmp_path, column, values):
    rows = [f"{'ab'[k % 2]},{values[k >= 13]}" for k in range(20)]
    assert split_sizes(tiny(save_listed(tmp_path / "labels.csv", f"label,{column}", rows))) == {"train": 13, "val": 7}


def test_a_column_of_splits_with_odd_cells_is_not_passed_over(tmp_path):
    def listed(header, cells):
        return tiny(save_listed(tmp_path / "labels.csv", header, [f"{'ab'[k % 2]},{c}" for k, c in enumerate(cells)]))

    usage = ["Training"] * 12 + ["PublicTest"] * 4
    assert split_sizes(listed("label,Usage", usage))["test"] == 4
    assert "its split is 'fit'" in refusal("check", listed("label,subset", ["fit"] * 12 + ["dev"] * 4))
    assert "for the val split is ''" in refusal("check", listed("label,is_valid", [0] * 11 + [""] + [1] * 4))


def test_a_split_is_never_guessed_to_be_for_training(tmp_path):
    for seed, name in enumerate(("train", "val", "external")):
        save_folders(tmp_path / name, 6, seed=seed)
    assert "nothing says whether external/" in refusal("check", tiny(tmp_path))
    as_advised = {"data.val": tmp_path / "val", "data.test": tmp_path / "external"}
    assert split_sizes(tiny(tmp_path / "train"), as_advised) == {"train": 6, "val": 6, "test": 6}


def test_a_flag_that_would_hold_out_most_rows_is_doubted(tmp_path):
    path = save_listed(tmp_path / "labels.csv", "label,is_valid", [f"{'ab'[k % 2]},{k > 1}" for k in range(20)])
    assert "data.split_column=none" in refusal("check", tiny(path))
    assert split_sizes(tiny(path), "data.split_column=none") == {"train": 18, "val": 2}


def test_given_splits_that_share_a_group_are_refused_with_advice_that_works(tmp_path):
    for first, (split, patients) in enumerate({"train": range(8), "val": (7, 8), "test": (0, 8, 9)}.items()):
        rows = [f"{label},p{patient}" for patient in patients for label in "ab"]
        save_listed(tmp_path / f"{split}.csv", "label,who", rows, first=100 * first)
    config = tiny(tmp_path) | {"data.group": "who"}
    assert "data.shared_groups=drop" in refusal("check", config)
    assert split_sizes(config, "data.shared_groups=drop") == {"train": 12, "val": 2, "test": 6}


def test_a_column_of_patients_is_the_group(tmp_path):
    rows = [f"{'ab'[k % 2]},{1000 + k // 4}" for k in range(80)]
    config = tiny(save_listed(tmp_path / "labels.csv", "label,PatientID", rows))
    assert "20 groups by PatientID" in run("train", config, UNTRAINED, "--out", tmp_path / "run").stderr
    sides = sides_of(tmp_path / "run")
    assert all(sides[f"images/{k}.png"] == sides[f"images/{k // 4 * 4}.png"] for k in range(80))
    assert summary(tmp_path / "run")["split"]["groups"] == 20
    assert result("check", config, "data.group=none")["split"]["groups"] == 0


def test_folds_are_judged_by_a_score_that_was_not_picked(tmp_path):
    for number in range(45):
        save_noise(tmp_path / "data" / "ab"[number % 2] / f"{number}.png", number)
    config = tiny(tmp_path / "data") | {"data.folds": 3, "train": {"duration": "6 epochs", "batch_size": 10}}
    told = result("sweep", config, {"sweep.space": {"data.fold": {"grid": [0, 1, 2]}}}, "--out", tmp_path / "sweep")
    curves = [[r["accuracy"] for r in records(tmp_path / f"sweep/trials/{k}", "val")] for k in range(3)]
    assert told["best"]["value"] == pytest.approx(np.mean([curve[-1] for curve in curves]))
    assert told["best"]["value"] < np.mean([max(curve) for curve in curves])


def test_eval_heads_with_the_test_split_and_says_when_a_split_made_a_choice(tmp_path):
    config = tiny_hover(save_tiles(tmp_path / "data", train=4, val=2, test=3))
    folder = train(tmp_path / "run", config, {"train": {"duration": "1 step", "batch_size": 2}})
    found = result("eval", folder)
    assert (found["split"], found["used_for_choosing"]) == ("test", 0)
    assert "thresholds were chosen on 2 of these samples" in run("eval", folder, "--split", "val").stderr


def test_molecules_are_cut_by_scaffold_and_by_group(tmp_path):
    rows = [row | {"Compound ID": f"c{max(k, 1) if k != 60 else 1}"} for k, row in enumerate(chemistry.molecules())]
    config = chemistry.tiny(chemistry.save_table(tmp_path / "set.csv", "weight", "Compound ID", rows=rows))
    told = run("train", config, "data.group=Compound ID", UNTRAINED, "--out", tmp_path / "run").stderr
    assert "cut by scaffold" in told
    sides = [sides_of(tmp_path / "run")[f"set.csv:{k + 2}"] for k in range(len(rows))]
    cores = [next(c for c in sorted(chemistry.CORES, key=len)[::-1] if row["smiles"].endswith(c)) for row in rows]
    assert len(set(zip(cores, sides, strict=True))) == len(set(cores)) and sides[60] == sides[1]


def test_trials_that_would_be_scored_on_other_samples_are_refused(tmp_path):
    config = chemistry.tiny(chemistry.save_table(tmp_path / "set.csv", "weight")) | {"train.duration": "1 step"}
    space = {"sweep.space": {"data.split": {"grid": ["scaffold", "random"]}}}
    assert "cannot be ranked together" in refusal("sweep", config, space, "--out", tmp_path / "sweep")


def test_a_model_knows_the_patients_that_it_was_trained_on(tmp_path):
    def visit(name, first, patient="P{}".format):
        rows = [f"{'ab'[k % 2]},{patient(k // 2)}" for k in range(20)]
        return save_listed(tmp_path / name / "labels.csv", "label,patient_nbr", rows, first)

    def held_out(folder):
        return {int(Path(name).stem) % 100 // 2 for name, split in sides_of(folder).items() if split == "val"}

    first, later = train(tmp_path / "run", tiny(visit("one", 0)), UNTRAINED), visit("two", 100)
    assert "in a group that the weights were trained on" in refusal("eval", first, "--data", later)
    assert result("eval", first, "--data", later, "data.shared_groups=drop")["samples"] == 2 * len(held_out(first))
    assert result("eval", first, "--data", visit("other", 200, "Q{}".format))["samples"] == 20
    child = train(tmp_path / "child", tiny(later), UNTRAINED, {"model.pretrained": first, "data.split_seed": 3})
    assert held_out(child) == held_out(first)


def test_an_export_knows_what_it_was_trained_on(tmp_path, grown):
    first, held_out, config = grown
    run("export", first, "--out", tmp_path / "model.pt")
    sides = sides_of(train(tmp_path / "run", config, {"model.pretrained": tmp_path / "model.pt"}))
    assert {name for name, split in sides.items() if split == "val"} & sides_of(first).keys() == held_out


def test_groups_are_found_however_they_are_spelt(tmp_path):
    save_listed(tmp_path / "table/train.csv", "label,subj_id", [f"{'ab'[k % 2]},{k // 2}" for k in range(12)])
    save_listed(tmp_path / "table/test.csv", "label,subj_id", ["a,5.0", "b,6.0"], 12)
    assert "share 1 group (5)" in refusal("check", tiny(tmp_path / "table"))
    for k in range(21):
        save_noise(tmp_path / "paths" / "ab"[k % 2] / (f"patient{k // 4}_{k}.png" if k < 20 else "extra.png"), k)
    assert result("check", tiny(tmp_path / "paths"))["split"]["groups"] == 5


def test_text_files_may_list_the_splits(tmp_path):
    for k in range(20):
        save_noise(tmp_path / f"images/{'ab'[k % 2]}/{k // 2}.png", k)
    put(tmp_path / "meta/test.txt", "a/0\r\nb/0\r\nb/1\r\n")
    assert split_sizes(tiny(tmp_path), "data.split=none") == {"train": 17, "test": 3}
    put(tmp_path / "meta/train_val_list.txt", "".join(f"{'ab'[k % 2]}/{k // 2}.png {k % 2}\n" for k in range(4, 20)))
    assert "images/a/1.png: none of the lists of the splits names it" in refusal("check", tiny(tmp_path))


def test_folds_of_molecules_beside_a_test_split_go_by_scaffold(tmp_path):
    rows = [row | {"holdout_flag": int(k >= 65)} for k, row in enumerate(chemistry.molecules())]
    config = chemistry.tiny(chemistry.save_table(tmp_path / "set.csv", "amine", "holdout_flag", rows=rows))
    told = result("check", config, "data.folds=3")
    assert (told["split"]["kind"], told["targets"], told["splits"]["test"]["samples"]) == ("scaffold", ["amine"], 10)


def test_groups_that_leave_no_scaffold_split_are_named(tmp_path):
    rows = [row | {"donor": f"D{k % 3}"} for k, row in enumerate(chemistry.molecules())]
    told = refusal("check", chemistry.tiny(chemistry.save_table(tmp_path / "set.csv", "weight", "donor", rows=rows)))
    assert "groups such as 'D0' share scaffolds" in told and "data.group=none" in told


# Each of these writes samples, given as (name, input, group), to a folder. It returns a config for the folder above.


def write_images(folder, samples):
    for name, source, group in samples:
        save_noise(folder / "ab"[name % 2] / f"g{group}_n{name}.png", source)
    return tiny(folder.parent) | {"data.group": r"g(\d+)_"}


def write_boxes(folder, samples):
    for name, source, group in samples:
        save_noise(folder / f"images/g{group}_n{name}.png", source, (40, 40, 3))
        put(folder / f"labels/g{group}_n{name}.txt", f"0 0.5 0.5 {0.2 + name / 1000} 0.3\n")
    return tiny_detr(folder.parent) | {"data.group": r"g(\d+)_", "eval.save_predictions": "none"}


def write_nuclei(folder, samples):
    for name, source, group in samples:
        put(folder / f"images/g{group}_n{name}.png", draw(32, 64, source)[0])
        put(folder / f"instances/g{group}_n{name}.png", np.uint8(np.indices((32, 64)).sum(0) < 5 + name % 9))
    thresholds = {"foreground": 0.5, "marker": 0.5}
    data = {"group": r"g(\d+)_", "tile_size": 32}
    return tiny_hover(folder.parent) | {"data": data, "augment": [], "postprocess": thresholds}


def write_molecules(folder, samples):
    def spelt(name, source):
        return f"C1CC1{'C' * source}c1ccccc1" if name % 2 else f"c1ccccc1{'C' * source}C1CC1"

    lines = [f"{spelt(name, source)},{name / 7},{group},n{name}." for name, source, group in samples]
    put(folder / "rows.csv", "\n".join(["smiles,value,Subject ID,name", *lines]))
    return chemistry.tiny(folder.parent) | {"data.split": "given", "data.test_fraction": 0}


def names_in(folder, split, config, scratch):
    """The numbers of the samples that a run has in a split, as `eval` lists them."""
    no_pictures = {"eval.pictures": 0} if config["task"] == "detection" else {}
    run("eval", folder, no_pictures, "--split", split, "--out", scratch / split)
    [listing] = [file for file in (scratch / split).glob("predictions.*") if file.suffix != ".npy"]
    return {int(number) for number in re.findall(r"[_,]n(\d+)\.", listing.read_text())}


@pytest.mark.parametrize("write", [write_images, write_boxes, write_nuclei, write_molecules])
@pytest.mark.parametrize("seed", range(3))
def test_no_sample_or_group_lies_on_two_sides(tmp_path, write, seed):
    random = np.random.default_rng([seed, len(write.__name__)])
    sources = [k if random.random() < 0.8 else int(random.integers(48)) for k in range(48)]
    groups = [k // 2 if random.random() < 0.85 else int(random.integers(24)) for k in range(48)]
    samples = list(zip(range(48), sources, groups, strict=True))

    # Seed 0 has only a test split of its own, seed 1 all three, and seed 2 is cut into folds.
    spellings = [
        ("Training", "train_set", "TRAIN2017"),
        ("dev", "minival", "Validation"),
        ("holdout", "test-set", "TestData"),
    ]
    folders = [str(random.choice(names)) for names in spellings]
    parts = [samples[:30], samples[30:40], samples[40:]] if seed == 1 else [samples[:40], [], samples[40:]]
    config, *_ = [write(tmp_path / "data" / name, part) for name, part in zip(folders, parts, strict=True) if part]
    config |= {"data.shared_groups": "drop", "data.split_seed": seed} | ({"data.folds": 3} if seed == 2 else {})

    folder = train(tmp_path / "run", config, UNTRAINED)
    sides = {split: names_in(folder, split, config, tmp_path) for split in ("train", "val", "test")}
    assert sides["test"] == set(range(40, 48)) and len(sides["train"]) > 10 and sides["val"]
    for key in (sources, groups):
        held = [{key[name] for name in names} for names in sides.values()]
        assert sum(map(len, held)) == len(set.union(*held))


def test_a_graph_is_known_whatever_the_order_of_its_nodes(tmp_path):
    random, edges, owners, first = np.random.default_rng(0), [], [], 1
    for graph in range(60):
        size = 5 + graph // 2
        order = random.permutation(size) + first
        edges += [(order[k], order[(k + 1) % size]) for k in range(size)] + [(order[0], order[2])]
        owners += [graph + 1] * size
        first += size
    put(tmp_path / "set/X_A.txt", "".join(f"{a}, {b}\n" for a, b in edges))
    put(tmp_path / "set/X_graph_indicator.txt", "".join(f"{owner}\n" for owner in owners))
    put(tmp_path / "set/X_graph_labels.txt", "0\n1\n" * 30)
    sides = sides_of(train(tmp_path / "run", chemistry.tiny(tmp_path / "set"), UNTRAINED))
    assert all(sides[f"graph[{k}]"] == sides[f"graph[{k + 1}]"] for k in range(0, 60, 2))
