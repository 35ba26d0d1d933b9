import pytest
from chemistry import molecules, save_table
from program import REPOSITORY, SHARED, needs_shared, result


def test_the_demo_config_learns(tmp_path):
    short = {"data.limit": 1500, "train.duration": "2 epochs", "train.batch_size": 64, "train.threads": 1}
    told = result("train", REPOSITORY / "examples/fashion-mnist.yaml", short, "--out", tmp_path)
    assert told["test"]["accuracy"] > 0.65


@needs_shared
@pytest.mark.parametrize(
    ("name", "data"), [("affnet", "photos/photos.tar"), ("xray", "xray"), ("flowers", "photos/photos.tar")]
)
def test_an_image_example_trains_on_its_real_data(tmp_path, name, data):
    short = {"data.path": SHARED / "data" / data, "data.limit": 20, "train.duration": "2 steps", "train.batch_size": 4}
    short |= {"model.pretrained": False, "eval.metric": "loss"}
    assert result("train", REPOSITORY / f"examples/{name}.yaml", short, "--out", tmp_path)["step"] == 2


GRAPH_EXAMPLES = {
    "esol": ("esol.csv.gz", 1_885_506),
    "tox21": ("tox21.csv.gz", 3_336_606 + 11 * 301),
    "hiv": ("hiv.csv.gz", 257_228),
    "zinc": ("zinc12k_like.csv.gz", 1_800_086),
    "zinc-second-order": ("zinc12k_like.csv.gz", None),
    "mutag": ("MUTAG", None),
}


@pytest.mark.parametrize("name", GRAPH_EXAMPLES)
def test_a_graph_example_trains_and_has_the_published_size(tmp_path, name):
    target = "weight" if name in ("esol", "zinc", "zinc-second-order") else "amine"
    rows = [row | {f"t{k}": row[target] for k in range(12)} for row in molecules()]
    data = save_table(tmp_path / "set.csv", *(f"t{k}" for k in range(12 if name == "tox21" else 1)), rows=rows)
    short = {"data.path": data, "data.targets": None, "train.duration": "1 step", "train.batch_size": 8}
    told = result("train", REPOSITORY / f"examples/{name}.yaml", short, "--out", tmp_path / "run")
    assert told["step"] == 1
    assert GRAPH_EXAMPLES[name][1] in (None, told["parameters"])


@needs_shared
@pytest.mark.parametrize("name", GRAPH_EXAMPLES)
def test_a_graph_example_takes_its_real_data(name):
    data = {"data.path": SHARED / "data/graphs" / GRAPH_EXAMPLES[name][0], "data.limit": 400, "eval.metric": "loss"}
    assert result("check", REPOSITORY / f"examples/{name}.yaml", data)["splits"]["train"]["samples"] > 100
