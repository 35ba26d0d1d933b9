"""Image regression, against PyTorch in float64 and scikit-learn, and on tables as people save them."""

import json

import numpy as np
import pytest
import torch
import yaml
from images import save_listed
from measured import save_measured, tiny_regression
from program import UNTRAINED, records, refusal, result, run, summary, table, train
from replica import assert_close, loaded, narrow_resnet10
from safetensors.torch import load_file
from sklearn import metrics
from stream import batches
from torch import nn


@pytest.mark.parametrize(("loss", "gaps"), [("mse", False), ("l1", True)])
def test_ten_steps_the_scores_and_the_predictions_match_pytorch_and_scikit_learn(tmp_path, loss, gaps):
    data = save_measured(tmp_path / "data", gaps, train=20, val=9)
    config = tiny_regression(tmp_path / "data") | {"data.mean": 0, "data.std": 128 / 255, "loss.name": loss}
    config |= {"train.precision": "fp64", "train.batch_size": 8, "schedule": "constant", "log.every": "1 step"}
    first = load_file(train(tmp_path / "first", config, UNTRAINED) / "last.safetensors")
    out = train(tmp_path / "run", config, {"train.duration": "10 steps", "eval.every": "never"})

    stored = yaml.safe_load((out / "config.yaml").read_text())["data"]
    mean, deviation = torch.tensor([stored["target_mean"], stored["target_std"]], dtype=torch.float64)
    assert np.allclose(mean, np.nanmean(data["train"][1], 0), rtol=1e-7, atol=0)
    assert np.allclose(deviation, np.nanstd(data["train"][1], 0), rtol=1e-7, atol=0)

    model = narrow_resnet10()
    model.fc = nn.Linear(32, 2).double()
    optimizer = torch.optim.AdamW(loaded(model, first).parameters())
    criterion = {"mse": nn.functional.mse_loss, "l1": nn.functional.l1_loss}[loss]
    images = {split: torch.tensor(data[split][0]).permute(0, 3, 1, 2).double() / 128 for split in data}
    targets = (torch.tensor(data["train"][1]) - mean) / deviation
    losses = []
    for rows in batches(20, 8, 10):
        known = targets[rows].isfinite()
        value = criterion(model(images["train"][rows])[known], targets[rows][known])
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        losses.append(value.item())
    assert [record["loss"] for record in records(out, "train")] == pytest.approx(losses, rel=1e-9)
    assert_close(load_file(out / "last.safetensors"), model.state_dict(), 1e-7)

    predicted = (model.eval()(images["val"]) * deviation + mean).detach().numpy()
    scores = result("eval", out, "--out", tmp_path / "scored")["metrics"]
    written = table(tmp_path / "scored/predictions.csv")
    for k, name in enumerate(["red", "green"]):
        known = np.isfinite(data["val"][1][:, k])
        truth, said = data["val"][1][known, k], predicted[known, k]
        expected = {"mae": metrics.mean_absolute_error(truth, said), "r2": metrics.r2_score(truth, said)}
        expected["rmse"] = metrics.root_mean_squared_error(truth, said)
        assert {key: scores["by_target"][name][key] for key in expected} == pytest.approx(expected, rel=1e-7)
        assert [float(row[f"{name}_true"]) for row in written if row[f"{name}_true"]] == list(truth)
        assert [float(row[name]) for row in written] == pytest.approx(predicted[:, k], rel=1e-7)
    assert scores["r2"] == pytest.approx(np.mean([own["r2"] for own in scores["by_target"].values()]))


def test_it_learns_plots_predicts_and_exports(tmp_path):
    data = save_measured(tmp_path / "data", train=96, val=12)
    config = tiny_regression(tmp_path / "data") | {"train.batch_size": 16, "train.duration": "90 steps"}
    out = train(tmp_path / "run", config, {"optimizer.lr": 0.01, "eval.every": "30 steps", "eval.metric": "r2"})
    assert summary(out)["best"]["value"] > 0.8

    *plots, maps = json.loads((out / "figures/results.json").read_text())
    assert maps["title"].startswith("Class activation maps")
    assert [(plot["title"], plot["x"], plot["y"]) for plot in plots] == [
        (name, "true", "predicted") for name in ("red", "green")
    ]
    assert sorted(x for x, _ in plots[0]["lines"][0]["points"]) == pytest.approx(sorted(data["val"][1][:, 0]))

    run("predict", out, tmp_path / "data/images", "--out", tmp_path / "all")
    run("predict", out, tmp_path / "data/val.csv", "--ensemble", out, "--out", tmp_path / "listed")
    everything, listed = table(tmp_path / "all/predictions.csv"), table(tmp_path / "listed/predictions.csv")
    assert len(everything) == 108 and list(listed[0]) == ["sample", "red", "red_std", "green", "green_std"]
    by_file = {row["sample"]: float(row["red"]) for row in everything}
    assert [float(row["red"]) for row in listed] == pytest.approx([by_file[row["sample"]] for row in listed], abs=1e-5)

    run("export", out, "--out", tmp_path / "model.safetensors")
    described = json.loads((tmp_path / "model.safetensors.json").read_text())
    assert described["targets"] == ["red", "green"] and described["preprocessing"]["target_mean"][1] > 1e6


def test_a_table_as_a_spreadsheet_saves_it_is_the_same_data(tmp_path):
    values = [f"{k / 8},{k + 0.5}" for k in range(12)]
    clean = save_listed(tmp_path / "clean.csv", "area,mass", values)
    rows = [f"{k};images/{k}.png;" + cells.replace(",", ";").replace(".", ",") for k, cells in enumerate(values)]
    saved = tmp_path / "saved.csv"
    saved.write_text(
        "\r\n".join(["Plate 1;;;", "Sample ID;File Name;area;mass", *rows, ";;;", ""]), encoding="utf-8-sig"
    )

    first, second = (result("check", tiny_regression(path)) for path in (clean, saved))
    assert first["targets"] == second["targets"] == ["area", "mass"]
    assert first["fingerprint"] == second["fingerprint"]


def test_the_training_table_names_the_targets(tmp_path):
    save_listed(tmp_path / "train.csv", "Number,area,mass,notes", [f"{k + 1},{k / 8},{k % 3}," for k in range(12)])
    save_listed(tmp_path / "test.csv", "area,mass", ["1,", "2,"], first=12)
    found = result("check", tiny_regression(tmp_path))
    assert found["targets"] == ["area", "mass"] and found["splits"]["test"] == {"samples": 2, "labels": 2}

    save_listed(tmp_path / "test.csv", "area", [1, 2], first=12)
    assert "test.csv has no column 'mass'" in refusal("check", tiny_regression(tmp_path))

    save_listed(tmp_path / "test.csv", "notes", ["a", "b"], first=12)
    found = result("check", tiny_regression(tmp_path))
    assert "test" not in found["splits"] and any("test.csv has no labels" in line for line in found["warnings"])


def test_pretrained_outputs_are_taken_over_by_the_names_of_their_targets(tmp_path):
    save_measured(tmp_path / "data", train=8, val=2)
    config = tiny_regression(tmp_path / "data") | UNTRAINED
    first = train(tmp_path / "first", config)
    swapped = train(tmp_path / "swapped", config, {"model.pretrained": first, "data.targets": ["green", "red"]})
    before, after = (load_file(folder / "last.safetensors")["fc.weight"] for folder in (first, swapped))
    assert after.equal(before.flip(0)) and not after.equal(before)


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("dose,area,stain", "1,{k}.5,dapi", "set data.targets to some of dose, area"),
        ("plate,confluence", "{k}1,{k}%", "set data.targets to some of plate, confluence"),
        ("NO,NO2", "{k}.5,{k}.25", "set data.targets to some of NO2, NO"),
        ("stain", "dapi", "no column of numbers"),
        ("area", "{bad}", "table.csv:5: '>10' under 'area' is not a number"),
        ("area,area", "{k}.5,1", "two columns called 'area'"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_the_cause(tmp_path, header, cells, cause):
    rows = [cells.format(k=k, bad=">10" if k == 3 else k) for k in range(12)]
    assert cause in refusal("check", tiny_regression(save_listed(tmp_path / "table.csv", header, rows)))
