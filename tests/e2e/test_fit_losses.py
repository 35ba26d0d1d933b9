"""The losses and metrics of `lockstep.fit`: counts, the cutting of batches, and what is refused."""

import lockstep
import pytest
import torch
from plain_loop import assert_follows_pytorch, linear, squared_error, table_data, total_of
from program import refusal, train
from torch import nn
from torch.nn import functional


def masked(model, batch):
    known = ~batch["y"].isnan()
    errors = model(batch["x"]) - batch["y"].nan_to_num()
    weights = known * (0.1 + batch["x"][:, 0].abs())
    return {"fit": (errors.square() * weights, weights), "size": 0.1 * model[0].weight.square().sum()}


def test_a_count_makes_the_result_independent_of_the_micro_batches(tmp_path):
    data = table_data()
    data["y"][::3] = torch.nan
    cut = {"train__micro_batch_size": 3, "ranks": 2, "train__precision": "fp64"}
    trained = assert_follows_pytorch(tmp_path, linear(), masked, data, batch_size=8, steps=6, tolerance=1e-7, **cut)

    model = linear()
    model.load_state_dict(trained.state_dict())
    scores = lockstep.evaluate(trained, split="train", eval__batch_size=5)
    assert scores["loss"] == pytest.approx(total_of(masked(model, data)).item(), rel=1e-5)
    assert scores["loss"] == pytest.approx(scores["loss_fit"] + scores["loss_size"])


def test_a_mean_cross_entropy_is_counted_as_pytorch_counts_it(tmp_path):
    """Its mean is over the weights of the labels that are not ignored."""
    data = table_data() | {"y": torch.arange(24) % 3}
    data["y"][[2, 3, 11]] = -100

    def loss(model, batch):
        weights = batch["x"].new_tensor([1.0, 5.0, 0.25])
        return functional.cross_entropy(model(batch["x"]), batch["y"], weights, label_smoothing=0.1)

    cut = {"train__micro_batch_size": 3, "train__precision": "fp64"}
    trained = assert_follows_pytorch(tmp_path, linear(3), loss, data, batch_size=8, steps=6, tolerance=1e-9, **cut)
    whole, in_parts = (lockstep.evaluate(trained, split="train", eval__batch_size=size)["loss"] for size in (24, 5))
    assert in_parts == pytest.approx(whole, rel=1e-9)


def contrastive(model, batch):
    similarities = model(batch["x"] + torch.randn_like(batch["x"]))[:, None] * batch["y"]
    return functional.cross_entropy(similarities, torch.arange(len(similarities)))


def randomly_masked(model, batch):
    kept = torch.rand_like(batch["y"]) < 0.8
    return squared_error(model, batch) * kept, kept


NEED_WHOLE_BATCHES = {
    "sum": lambda model, batch: squared_error(model, batch).sum(),
    "selection": lambda model, batch: (squared_error(model, batch) + torch.rand_like(batch["y"]))[
        batch["y"] < 0
    ].mean(),
    "centred": lambda model, batch: squared_error(model, batch) * (batch["y"] - model.training * batch["y"].mean()),
    "contrastive": contrastive,
    "random count": randomly_masked,
}


@pytest.mark.parametrize("name", NEED_WHOLE_BATCHES)
def test_a_loss_that_is_no_plain_mean_follows_pytorch_and_is_not_cut_in_silence(tmp_path, name):
    trained = assert_follows_pytorch(tmp_path, linear(), NEED_WHOLE_BATCHES[name], table_data(), batch_size=8, steps=3)
    config = trained.path / "config.yaml"
    said = refusal("train", config, {"train.micro_batch_size": "auto"}, "--ranks", 2, "--out", tmp_path / "cut")
    assert "not a plain mean over the samples" in said
    train(tmp_path / "chosen", config, {"train.micro_batch_size": 4}, "--ranks", 2)


def mixed_up(model, batch):
    share, order = torch.distributions.Beta(0.4, 0.4).sample(), torch.randperm(len(batch["y"]))
    return squared_error(model, {name: share * rows + (1 - share) * rows[order] for name, rows in batch.items()})


def likelihood(model, batch):
    noise = torch.distributions.Gamma(1 + model(batch["x"]).exp(), 1.0).rsample()
    return -torch.distributions.Normal(model(batch["x"]), 0.5 + noise).log_prob(batch["y"])


def alignment(model, batch):
    scores = (model(batch["x"])[None, :, None] * batch["x"].T[..., None] * torch.arange(3)).log_softmax(2)
    lengths = 1 + (batch["y"] > 0)
    return functional.ctc_loss(scores, lengths[:, None].repeat(1, 2), 2 + lengths, lengths, reduction="none")


@pytest.mark.parametrize("loss", [mixed_up, likelihood, alignment], ids=lambda loss: loss.__name__)
def test_distributions_and_ctc_follow_pytorch(tmp_path, loss):
    assert_follows_pytorch(tmp_path, linear(), loss, table_data(), batch_size=8, steps=3)


REFUSED_LOSSES = {
    "count depends on the model": lambda model, batch: (squared_error(model, batch).mean(), model(batch["x"]).abs()),
    "not one of values and counts": lambda model, batch: (squared_error(model, batch), batch["y"] > 0),
    "returns a float": lambda model, batch: squared_error(model, batch).mean().item(),
    "returns a Tensor and a dict": lambda model, batch: (squared_error(model, batch), {}),
    "nothing to train": lambda model, batch: squared_error(model, batch).detach(),
    "KeyError: 'z'": lambda _, batch: batch["z"],
    r"called as `function\(model, batch\)`": lambda outputs, targets: functional.l1_loss(1 + outputs, targets),
    "Using a target size": lambda model, batch: functional.mse_loss(model(batch["x"])[:, None], batch["y"]),
}


@pytest.mark.parametrize("cause", REFUSED_LOSSES)
def test_a_loss_that_would_train_otherwise_is_refused_with_its_line(tmp_path, cause):
    loss = REFUSED_LOSSES[cause]
    with pytest.raises(lockstep.InputError, match=cause) as error:
        lockstep.fit(linear(), loss, train=table_data(), out=tmp_path / "run")
    assert f"test_fit_losses.py:{loss.__code__.co_firstlineno}" in str(error.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "metric",
    [
        lambda model, batch: squared_error(model, batch).mean().sqrt(),
        lambda model, batch: (model(batch["x"]) > 99).sum() / (1 + (batch["y"] > 0).sum()),  # So far it is always 0.
        lambda model, batch: squared_error(model, batch)[batch["y"] < 0].mean(),
    ],
)
def test_a_metric_that_is_no_average_is_refused(tmp_path, metric):
    with pytest.raises(lockstep.InputError, match="the metric 'score' cannot be averaged"):
        lockstep.fit(linear(), squared_error, train=table_data(), metrics={"score": metric}, out=tmp_path / "run")


class Adapted(nn.Module):
    """Its adapter starts at zero, and its dropout is a lambda that names the module itself."""

    def __init__(self):
        super().__init__()
        self.base, self.adapter, self.adapts = linear(), nn.Parameter(torch.zeros(4)), True
        self.drop = lambda x: functional.dropout(x, 0.5, self.training)

    def forward(self, x):
        return self.base(self.drop(x)) + self.adapts * (x @ self.adapter)


def test_metrics_see_the_trained_model_however_they_reach_it(tmp_path):
    model, data = Adapted(), table_data()

    def unadapted(net, batch):
        net.adapts = False
        errors = squared_error(net, batch)
        net.adapts = True
        return errors

    metrics = {"unadapted": unadapted, "by_name": lambda _, batch: squared_error(model, batch).mean()}
    settings = {"optimizer__lr": 0.1, "train__duration": "5 steps", "data__split": "none"}
    trained = lockstep.fit(model, squared_error, train=data, metrics=metrics, out=tmp_path / "run", **settings)

    model.load_state_dict(trained.state_dict())
    wanted = {
        name: each(model.eval(), data).mean().item() for name, each in (metrics | {"loss": squared_error}).items()
    }
    assert lockstep.evaluate(trained, split="train") == pytest.approx(wanted, rel=1e-5)
