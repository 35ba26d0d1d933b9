"""A plain PyTorch loop, as the oracle of `lockstep.fit`."""

import copy

import lockstep
import pytest
import torch
from program import records, relative_error
from stream import DROPOUT, EVALUATION, SplitMix64, batches
from torch import nn


def table_data(count=24, seed=0):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return {"x": x, "y": x[:, 0] - x[:, 1].square()}


def linear(outputs=1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, outputs), *[nn.Flatten(0)] * (outputs == 1))


def squared_error(model, batch):
    return (model(batch["x"]) - batch["y"]).square()


def total_of(result):
    """The loss that docs/custom.md describes."""
    terms = result.values() if isinstance(result, dict) else [result]
    return sum(term[0].sum() / term[1].sum() if isinstance(term, tuple) else term.mean() for term in terms)


def as_tensors(data, dtype):
    tensors = {name: torch.as_tensor(rows) for name, rows in data.items()}
    return {name: rows.to(dtype) if rows.is_floating_point() else rows for name, rows in tensors.items()}


def train_in_pytorch(model, loss, data, batch_size, steps, dtype):
    """AdamW, on the batches and with the seeds that docs/formats.md gives. Returns the model and its losses."""
    model = copy.deepcopy(model).to(dtype).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003, weight_decay=0.1)
    data = as_tensors(data, dtype)

    losses = []
    for step, rows in enumerate(batches(len(next(iter(data.values()))), batch_size, steps)):
        torch.manual_seed(SplitMix64(0, DROPOUT, step, 0, 0).bits())
        optimizer.zero_grad()
        total = total_of(loss(model, {name: array[rows] for name, array in data.items()}))
        total.backward()
        optimizer.step()
        losses.append(total.item())
    return model, losses


def assert_follows_pytorch(folder, model, loss, data, *, batch_size, steps, tolerance=1e-5, **overrides):
    """By default in float32 with LibTorch's own operators, which draw the same dropout as PyTorch does."""
    settings = {
        "optimizer": {"name": "adamw", "lr": 0.003, "weight_decay": 0.1},
        "schedule": "constant",
        "data__split": "none",
        "train__batch_size": batch_size,
        "train__duration": f"{steps} steps",
        "train__threads": 1,
        "train__cpu_kernels": False,
        "train__channels_last": False,
        "log__every": "1 step",
    }
    run = lockstep.fit(model, loss, train=data, out=folder / "run", **settings | overrides)

    dtype = torch.float64 if overrides.get("train__precision") == "fp64" else torch.float32
    expected, losses = train_in_pytorch(model, loss, data, batch_size, steps, dtype)
    assert [record["loss"] for record in records(run.path, "train")] == pytest.approx(losses, rel=tolerance)

    # lockstep's batch norms count steps, and PyTorch's their calls.
    found, wanted = (
        {name: each for name, each in state.items() if "num_batches" not in name}
        for state in (run.state_dict("last"), expected.state_dict())
    )
    assert relative_error(found, wanted) < tolerance

    torch.manual_seed(SplitMix64(0, EVALUATION, 0).bits())
    with torch.no_grad():
        scored = total_of(loss(expected.eval(), as_tensors(data, dtype))).item()
    assert lockstep.evaluate(run, split="train", weights="last", eval__batch_size=10_000)["loss"] == pytest.approx(
        scored, rel=tolerance
    )
    return run
