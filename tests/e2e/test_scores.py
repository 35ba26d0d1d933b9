"""The scores for a paper, against scikit-learn, pycocotools and SciPy's bootstrap."""

import json

import lockstep
import numpy as np
import pytest
import torch
from boxes import coco_of, put, scenes
from chemistry import save_table
from chemistry import tiny as tiny_graphs
from images import tiny
from measured import save_measured, tiny_regression
from patients import save_patients
from plain_loop import linear, squared_error, table_data
from program import UNTRAINED, refusal, result, run, summary, table, train
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from reference_scores import calibration_error, two_class_scores
from scipy import stats
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier

SHORT = {"train": {"duration": "30 steps", "batch_size": 16, "threads": 1}, "eval.every": "15 steps", "augment": []}
SHORT |= {"optimizer": {"name": "adamw", "lr": 0.01}, "data.val_fraction": 0.4}


def trained_on_patients(folder, shares):
    config = tiny(save_patients(folder / "data", shares)) | SHORT
    return config, train(folder / "run", config)


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    return trained_on_patients(tmp_path_factory.mktemp("diagnosis"), {"abnormal": 0.2, "normal": 0.8})


def predictions(folder, classes):
    rows = table(folder / "predictions.csv")
    truth = np.array([classes.index(row["label"]) for row in rows])
    return truth, np.array([[float(row[f"p_{name}"]) for name in classes] for row in rows]), rows


def assert_has(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.quick
@pytest.mark.parametrize(("overrides", "positive"), [({}, 0), ({"eval.positive_class": "normal"}, 1)])
def test_two_classes_score_as_in_scikit_learn(tmp_path, diagnosis, overrides, positive):
    metrics = result("eval", diagnosis[1], overrides, "--out", tmp_path)["metrics"]
    truth, probabilities, _ = predictions(tmp_path, ["abnormal", "normal"])
    assert metrics["positive_class"] == ["abnormal", "normal"][positive] and 0.6 < metrics["roc_auc"] < 1
    assert_has(metrics, two_class_scores(truth == positive, probabilities[:, positive]))
    assert {row["positive_class"] for row in table(tmp_path / "scores.csv")} - {""} == {metrics["positive_class"]}

    constant = DummyClassifier(strategy="prior").fit(probabilities, truth).predict_proba(probabilities)
    assert_has(metrics["baseline"], two_class_scores(truth == positive, constant[:, positive]))


def test_more_classes_score_as_in_scikit_learn(tmp_path):
    config, trained = trained_on_patients(tmp_path, {"a": 0.5, "b": 0.3, "c": 0.2})
    metrics = result("eval", trained, "--out", tmp_path / "out")["metrics"]
    truth, probabilities, _ = predictions(tmp_path / "out", list("abc"))
    said, one_hot = probabilities.argmax(1), np.eye(3)[truth]

    precision, recall, f1, samples = sk.precision_recall_fscore_support(truth, said, zero_division=0)
    rest = sk.multilabel_confusion_matrix(truth, said)[:, 0]
    by_class = {"precision": precision, "sensitivity": recall, "f1": f1, "specificity": rest[:, 0] / rest.sum(1)}
    by_class["roc_auc"] = sk.roc_auc_score(one_hot, probabilities, average=None)
    by_class["average_precision"] = sk.average_precision_score(one_hot, probabilities, average=None)
    rows = {row["class"]: row for row in table(tmp_path / "out/scores.csv")}
    for k, name in enumerate("abc"):
        expected = {metric: values[k] for metric, values in by_class.items()} | {"samples": samples[k]}
        assert_has(metrics["by_class"][name], expected)
        assert_has({metric: float(rows[name][metric]) for metric in expected}, expected)
        assert float(rows[name]["roc_auc_low"]) < expected["roc_auc"] < float(rows[name]["roc_auc_high"])

    assert_has(metrics, {metric: values.mean() for metric, values in by_class.items()})
    assert metrics["balanced_accuracy"] == pytest.approx(sk.balanced_accuracy_score(truth, said))
    assert metrics["brier"] == pytest.approx(np.square(probabilities - one_hot).sum(1).mean(), abs=1e-6)
    assert metrics["ece"] == pytest.approx(calibration_error(said == truth, probabilities.max(1)), abs=1e-6)
    assert float(rows["(baseline)"]["accuracy"]) == samples.max() / len(truth) and "positive_class" not in metrics

    assert "roc_auc" not in result("eval", trained, "eval.auc_classes=2")["metrics"]
    assert "it is for two classes, and there are 3" in refusal("check", config, "eval.positive_class=a")


def test_a_run_ends_with_its_scores_and_its_report_has_them(tmp_path, diagnosis):
    config, trained = diagnosis
    assert summary(trained)["val"] == result("eval", trained)["metrics"]
    told = run("train", config, "--out", trained).stderr
    assert "The positive class is abnormal" in told and "specificity" in told and "top5" not in told

    report = (trained / "report.html").read_text()
    assert all(text in report for text in ("Reliability", "The baseline always predicts the commonest class, normal"))
    assert "did you mean 'abnormal'" in refusal("eval", trained, "eval.positive_class=abnormel")


def test_imbalanced_classes_choose_by_balanced_accuracy_unless_the_run_has_stored_a_metric(tmp_path, diagnosis):
    config, trained = diagnosis
    assert summary(trained)["best"]["metric"] == "balanced_accuracy"
    even = tiny(save_patients(tmp_path / "even", {"a": 0.5, "b": 0.5}))
    assert result("check", even)["metric"]["name"] == "accuracy"

    train(tmp_path / "run", config, {"eval.metric": "accuracy", "train.duration": "1 step"})
    train(tmp_path / "run", config, {"train.duration": "2 steps"})
    assert summary(tmp_path / "run")["best"]["metric"] == "accuracy" and summary(tmp_path / "run")["step"] == 2


def test_the_classes_of_graphs_get_the_same_scores(tmp_path):
    config = tiny_graphs(save_table(tmp_path / "set.csv", "family")) | {"data.split": "stratified"}
    trained = train(tmp_path / "run", config, {"train.duration": "2 epochs", "data.test_fraction": 0.4})
    metrics = result("eval", trained, "--out", tmp_path / "out")["metrics"]
    rows = table(tmp_path / "out/predictions.csv")
    truth, said = ([row[column] for row in rows] for column in ("family_true", "family"))
    probabilities = [[float(row[f"p_{name}"]) for name in sorted(set(truth))] for row in rows]

    assert summary(trained)["best"]["metric"] == "balanced_accuracy"
    expected = {"f1": sk.f1_score(truth, said, average="macro")}
    assert_has(metrics, expected | {"roc_auc": sk.roc_auc_score(truth, probabilities, multi_class="ovr")})


def test_the_baseline_of_regression_predicts_the_mean(tmp_path):
    _, values = save_measured(tmp_path / "data", train=6, val=20)["val"]
    trained = train(tmp_path / "run", tiny_regression(tmp_path / "data"), UNTRAINED, {"data.targets": "red"})
    red = values[:, 0]
    assert_has(summary(trained)["val"]["baseline"], {"rmse": red.std(), "mae": abs(red - red.mean()).mean(), "r2": 0})


def test_precision_and_recall_of_boxes_count_the_matches_of_pycocotools(tmp_path):
    random = np.random.default_rng(0)
    truth = coco_of(list(scenes(30)))
    found = []
    for number, box in enumerate(truth["annotations"]):
        box |= {"id": number + 1, "area": 1, "iscrowd": int(number % 9 == 0)}
        for _ in range(random.integers(3)):
            moved = (box["bbox"] + random.uniform(0, 4, 4)).tolist()
            found.append({"image_id": box["image_id"], "category_id": box["category_id"], "bbox": moved})
            found[-1]["score"] = random.random()
    files = (
        put(tmp_path / "truth.json", json.dumps(truth | {"info": {}})),
        put(tmp_path / "found.json", json.dumps(found)),
    )
    metrics = result("score", "detection", *files, "eval.min_score=0.3")["metrics"]

    given = COCO(files[0])
    scoring = COCOeval(given, given.loadRes(str(files[1])), "bbox")
    scoring.evaluate()
    for scores, categories in [(metrics, (3, 8)), (metrics["by_class"]["cell"], (3,))]:
        images = [
            one for one in scoring.evalImgs if one and one["aRng"] == [0, 1e10] and one["category_id"] in categories
        ]
        kept = [(np.array(one["dtScores"]) >= 0.3) & ~one["dtIgnore"][0].astype(bool) for one in images]
        right = sum((one["dtMatches"][0][keep] > 0).sum() for one, keep in zip(images, kept, strict=True))
        precision, recall = right / sum(map(sum, kept)), right / sum((one["gtIgnore"] == 0).sum() for one in images)
        assert 0 < precision < 1 and 0 < recall < 1
        assert_has(
            scores, {"box_precision": precision, "box_recall": recall, "box_f1": stats.hmean([precision, recall])}
        )


def assert_near_scipy(interval, count, statistic):
    """Both are random. With 4,000 resamples each, their ends differ by about 2% of the width."""
    theirs = stats.bootstrap((np.arange(count),), statistic, n_resamples=4000, method="percentile", rng=0)
    low, high = theirs.confidence_interval
    assert interval == pytest.approx([low, high], abs=0.07 * (high - low))


def test_intervals_resample_patients_as_scipy_does_on_any_number_of_ranks(tmp_path, diagnosis):
    scored = result("eval", diagnosis[1], "--out", tmp_path, "--resamples", 4000)
    truth, probabilities, rows = predictions(tmp_path, ["abnormal", "normal"])
    names, patients = np.unique([row["sample"].split("/")[1].split("_")[0] for row in rows], return_inverse=True)
    assert scored["bootstrap"] == {"resamples": 4000, "confidence": 0.95, "groups": len(names)} and len(names) == 40

    def weights(drawn):
        return np.bincount(drawn, minlength=len(names))[patients]

    def roc_auc(drawn):
        ill, well = (np.repeat(probabilities[truth == k, 0], weights(drawn)[truth == k]) for k in (0, 1))
        return (ill[:, None] > well).mean() if len(ill) else 0.5

    right, losses = probabilities.argmax(1) == truth, -np.log(probabilities[np.arange(len(truth)), truth])
    intervals = scored["intervals"]
    assert_near_scipy(intervals["roc_auc"], len(names), roc_auc)
    assert_near_scipy(intervals["accuracy"], len(names), lambda drawn: np.average(right, weights=weights(drawn)))
    assert_near_scipy(intervals["loss"], len(names), lambda drawn: np.average(losses, weights=weights(drawn)))

    assert result("eval", diagnosis[1], "--resamples", 4000, "--ranks", 2)["intervals"] == intervals
    assert "1,000 resamples of the 40 groups" in run("eval", diagnosis[1]).stderr
    assert "intervals" not in result("eval", diagnosis[1], "--resamples", 0)
    low, high = lockstep.evaluate(diagnosis[1], intervals=True, confidence=0.5)["intervals"]["roc_auc"]
    assert intervals["roc_auc"][0] < low < high < intervals["roc_auc"][1]


def test_a_users_metrics_get_intervals_if_they_are_means_over_the_samples(tmp_path):
    def rmse_of_batch(model, batch):
        return squared_error(model, batch).mean().sqrt()

    model, val = linear(), table_data(2500, seed=1)
    settings = {"train__duration": "0 steps", "train__batch_size": 8, "train__threads": 1}
    settings |= {"metrics": {"mse": squared_error}, "out": tmp_path}
    trained = lockstep.fit(model, rmse_of_batch, train=table_data(), val=val, **settings)
    scored = result("eval", trained.path, "--resamples", 4000)

    with torch.no_grad():
        errors = squared_error(model, val).double().numpy()
    assert_near_scipy(scored["intervals"]["mse"], len(errors), lambda drawn: errors[drawn].mean())
    assert "loss" not in scored["intervals"] and "loss changes with the batches" in scored["warnings"][0]
