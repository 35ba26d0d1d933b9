"""`lockstep.fit`: the three examples, other libraries' models, and what comes after training."""

import os
import shutil
import signal

import autoencoder
import forecast
import gpt
import lockstep
import numpy as np
import pytest
import torch
import transformers
from hollow import lines, needs_hollow_gpu, on_gpu
from plain_loop import assert_follows_pytorch, linear, squared_error, table_data
from program import (
    assert_same_run,
    records,
    refusal,
    relative_error,
    result,
    run,
    start,
    table,
    train,
    wait_for_checkpoint,
)
from torch import nn

SMALL = {gpt: {"width": 16, "layers": 2}, forecast: {"width": 4}, autoencoder: {"width": 4, "code": 3}}
examples = pytest.mark.parametrize("example", SMALL, ids=lambda module: module.__name__)


def samples_of(example, split="train", count=40):
    return {name: np.array(rows[:: len(rows) // count][:count]) for name, rows in example.data()[split].items()}


def small_model(example, **options):
    torch.manual_seed(0)
    return example.Model(**SMALL[example], **options)


@examples
def test_an_example_follows_a_plain_loop_for_20_steps_with_dropout_on(tmp_path, example):
    model, data = small_model(example), samples_of(example)
    if example is autoencoder:
        data["image"] = data["image"].astype(np.float32)  # In PyTorch, bytes over 255 would not be float64.
    trained = assert_follows_pytorch(
        tmp_path, model, example.loss, data, batch_size=8, steps=20, tolerance=1e-9, train__precision="fp64"
    )
    model.load_state_dict(trained.state_dict())


@pytest.mark.parametrize("example", [gpt, forecast], ids=lambda module: module.__name__)
def test_an_example_follows_a_plain_loop_with_our_kernels(tmp_path, example):
    """These draw other dropout than PyTorch's."""
    model, data = small_model(example, dropout=0), samples_of(example)
    kernels = {"train__cpu_kernels": True, "train__channels_last": True}
    assert_follows_pytorch(tmp_path, model, example.loss, data, batch_size=8, steps=20, tolerance=1e-3, **kernels)


@examples
def test_an_example_has_the_same_bits_after_a_kill_and_on_1_to_3_ranks(tmp_path, example):
    settings = {
        "train__batch_size": 6,
        "train__micro_batch_size": 2,
        "train__threads": 1,
        "train__duration": "20 steps",
    }
    settings |= {"eval__every": "10 steps", "eval__batch_size": 3, "checkpoint__every": "1 step"}
    data = {"train": samples_of(example), "val": samples_of(example, "val", 7)}
    config = lockstep.save_task(
        small_model(example), example.loss, tmp_path / "a/task.yaml", metrics=example.METRICS, **data, **settings
    )
    config = shutil.move(config.parent, tmp_path / "moved") / "task.yaml"

    without_python = {"env": os.environ | {"LOCKSTEP_PYTHON": "/bin/false"}}
    unbroken = train(tmp_path / "one", config, **without_python)
    assert_same_run(train(tmp_path / "three", config, "--ranks", 3, **without_python), unbroken)

    job = start("train", config, "--out", tmp_path / "broken", "--ranks", 2, start_new_session=True)
    wait_for_checkpoint(job, tmp_path / "broken", 1)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    config.with_suffix(".pt").unlink()
    assert "resumed at step" in run("train", "--out", tmp_path / "broken").stderr
    assert_same_run(tmp_path / "broken", unbroken)


@needs_hollow_gpu
@examples
def test_an_example_is_captured_whole(tmp_path, example):
    settings = {"train__batch_size": 4, "train__duration": "4 steps"}
    config = lockstep.save_task(
        small_model(example), example.loss, tmp_path / "task.yaml", train=samples_of(example), **settings
    )
    captured = on_gpu("train", config, "--out", tmp_path / "captured")
    assert lines(captured.log, "replay") and "uncaptured" not in captured.stderr
    on_gpu("train", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert_same_run(tmp_path / "captured", tmp_path / "plain")


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_a_transformers_classifier_follows_a_plain_loop_and_learns(tmp_path, kind):
    sizes = {
        "vocab_size": 12,
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, **sizes, pad_token_id=0, max_position_embeddings=8, use_cache=False
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config)

    mask = torch.arange(8) < torch.randint(3, 9, (300, 1))
    labels = torch.arange(300) % 2
    tokens = (torch.randint(1, 7, (300, 8)) + 5 * labels[:, None]) * mask
    data = {"input_ids": tokens, "attention_mask": mask.long(), "labels": labels}

    def loss(net, batch):
        return net(**batch).loss

    def accuracy(net, batch):
        return net(**batch).logits.argmax(1) == batch["labels"]

    assert_follows_pytorch(tmp_path, model, loss, data, batch_size=8, steps=5, tolerance=1e-4)
    settings = {"optimizer__lr": 0.01, "train__duration": "50 steps", "train__batch_size": 32, "eval__every": "never"}
    trained = lockstep.fit(model, loss, train=data, metrics={"accuracy": accuracy}, out=tmp_path / "learns", **settings)
    assert trained.metrics[-1]["accuracy"] > 0.9
    assert np.load(
        lockstep.predict(trained, {"input_ids": tokens, "attention_mask": mask.long()}, out=tmp_path / "new").with_name(
            "logits.npy"
        )
    ).shape == (300, 2)


def mae(model, batch):
    return (model(batch["x"]) - batch["y"]).abs()


def is_near(model, batch):
    return mae(model, batch) < 0.5


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A run of a model with batch norm, and that model with the run's weights. Read only."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1), nn.Flatten(0))
    data = {"train": table_data(64), "val": table_data(9, seed=1), "test": table_data(5, seed=2)}
    settings = {"train__batch_size": 16, "train__duration": "5 epochs", "optimizer__lr": 0.03, "eval__batch_size": 4}
    settings |= {"eval__metric": "near", "eval__maximize": "near", "out": tmp_path_factory.mktemp("fitted") / "run"}
    trained = lockstep.fit(model, squared_error, metrics={"mae": mae, "near": is_near}, **data, **settings)
    model.load_state_dict(trained.state_dict())
    return trained, model.eval()


def test_metrics_equal_pytorchs_and_choose_the_weights(fitted):
    trained, model = fitted
    for scores, data in (
        (trained.summary["test"], table_data(5, seed=2)),
        (lockstep.evaluate(trained, data=table_data(13, seed=3)), table_data(13, seed=3)),
    ):
        wanted = {
            name: each(model, data).float().mean().item()
            for name, each in {"loss": squared_error, "mae": mae, "near": is_near}.items()
        }
        assert {name: scores[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)
    assert trained.summary["best"]["value"] == max(record["near"] for record in records(trained.path, "val"))


def test_a_metric_needs_its_direction_to_choose_weights(fitted):
    said = refusal("check", fitted[0].path / "config.yaml", {"eval.metric": "mae"})
    assert "eval.maximize=mae or eval.minimize=mae" in said


def test_predictions_need_no_labels_and_equal_pytorchs(tmp_path, fitted):
    trained, model = fitted
    x = table_data(9, seed=4)["x"]
    np.save(tmp_path / "new.npy", x.double().numpy())
    for number, inputs in enumerate([{"x": x}, x.numpy(), tmp_path / "new.npy"]):
        file = lockstep.predict(trained, inputs, out=tmp_path / f"results-{number}", ensemble=[trained] * (number == 2))
        assert np.load(file.with_name("output.npy")) == pytest.approx(model(x).detach().numpy(), abs=1e-5)
        assert [np.float32(row["output"]) for row in table(file)] == list(np.load(file.with_name("output.npy")))
    lockstep.predict(trained, {"x": x}, out=tmp_path / "results-0")  # The same inputs may replace their results.


def test_the_config_that_a_run_leaves_trains_and_sweeps(tmp_path, fitted):
    config = fitted[0].path / "config.yaml"
    assert_same_run(train(tmp_path / "again", config), fitted[0].path)
    told = result(
        "sweep",
        config,
        {"eval.metric": "loss", "sweep.space": {"optimizer.lr": {"grid": [1e-9, 0.03]}}},
        "--out",
        tmp_path / "sweep",
    )
    assert told["best"]["values"] == {"optimizer.lr": 0.03}


def test_a_batch_of_one_that_the_model_cannot_take_is_named_before_step_1(fitted):
    said = refusal("check", fitted[0].path / "config.yaml", {"train.batch_size": 5, "train.micro_batch_size": 4})
    assert "a micro-batch would hold 1 sample" in said


def test_the_same_call_resumes_and_a_changed_loss_is_refused(tmp_path):
    def fit(loss, steps):
        model = nn.Sequential(nn.Linear(4, 1), nn.Flatten(0))  # With other weights each time.
        return lockstep.fit(
            model, loss, train=table_data(), out=tmp_path / "run", schedule="constant", train__duration=f"{steps} steps"
        )

    first = fit(squared_error, 2).state_dict("last")
    longer = fit(squared_error, 3)
    assert longer.summary["step"] == 3 and relative_error(longer.state_dict("last"), first) < 0.02
    assert len(list((tmp_path / "lockstep-inputs").iterdir())) == 2
    with pytest.raises(lockstep.InputError, match="not the module that this run began with"):
        fit(mae, 4)


def test_a_random_loss_scores_the_same_on_any_ranks_and_own_predictions_are_written(tmp_path):
    def noisy(model, batch):
        return squared_error(model, batch | {"x": batch["x"] + torch.randn_like(batch["x"])})

    def predict(model, batch):
        return {"sign": model(batch["x"]) > 0, "wide": batch["x"].repeat(1, 30)}

    trained = lockstep.fit(
        linear(),
        noisy,
        train=table_data(),
        val=table_data(9, 1),
        predict=predict,
        out=tmp_path / "run",
        eval__batch_size=2,
        train__duration="1 step",
    )
    assert lockstep.evaluate(trained, ranks=2)["loss"] == trained.summary["best"]["value"]

    file = lockstep.predict(trained, table_data(3, 2), out=tmp_path / "results")
    assert list(table(file)[0]) == ["sample", "sign"]
    assert np.load(file.with_name("sign.npy")).dtype == bool and np.load(file.with_name("wide.npy")).shape == (3, 120)


def test_predictions_keep_their_shape_for_one_sample_and_follow_the_models_hook(tmp_path):
    model, data = linear(3), table_data(5)
    model.register_forward_hook(lambda *given: 2 * given[2])

    def loss(net, batch):
        return (net(batch["x"])[:, 0] - batch["y"]).square()

    for number, predict in enumerate([None, lambda net, batch: net(batch["x"]).squeeze()]):
        settings = {"train__duration": "0 steps", "data__split": "none", "eval__batch_size": 4}
        trained = lockstep.fit(model, loss, train=data, predict=predict, out=tmp_path / f"run-{number}", **settings)
        file = lockstep.predict(trained, data, out=tmp_path / f"results-{number}")
        assert np.load(file.with_name("output.npy")) == pytest.approx(model(data["x"]).detach().numpy(), abs=1e-5)


def test_the_model_is_left_as_it_was(tmp_path):
    model = nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2), nn.Linear(2, 1), nn.Flatten(0)).double().eval()
    before = {name: (tensor.data_ptr(), tensor.clone()) for name, tensor in model.state_dict().items()}
    attributes, generator = [set(vars(part)) for part in model.modules()], torch.get_rng_state()
    lockstep.save_task(model, squared_error, tmp_path / "task.yaml", train=table_data())

    assert all(
        now.data_ptr() == before[name][0] and now.equal(before[name][1]) for name, now in model.state_dict().items()
    )
    assert [set(vars(part)) for part in model.modules()] == attributes and torch.equal(generator, torch.get_rng_state())
    assert not any(part.training or part._forward_hooks for part in model.modules())
