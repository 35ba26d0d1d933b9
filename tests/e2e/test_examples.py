from program import REPOSITORY, result


def test_the_demo_config_learns(tmp_path):
    short = {"data.limit": 1500, "train.duration": "2 epochs", "train.batch_size": 64, "train.threads": 1}
    told = result("train", REPOSITORY / "examples/fashion-mnist.yaml", short, "--out", tmp_path)
    assert told["test"]["accuracy"] > 0.65
