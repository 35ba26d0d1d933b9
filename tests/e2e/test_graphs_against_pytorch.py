"""The same weights and batches through PyTorch Geometric, torch.optim and scikit-learn, in float64."""

import copy
import itertools
import math

import numpy as np
import pytest
import torch
from graph_peers import EdgeCycle, Gine, Layer, PTensors, WithCycles, stack
from molecules import read_molecules, write_molecules
from program import records, relative_error, result, summary, table, train
from safetensors.torch import load_file
from sklearn import metrics
from stream import batches
from torch.nn import functional
from torch_geometric.data import Batch

COUNT, SIZE, STEPS = 30, 12, 8


def make_labels(loss):
    random = np.random.default_rng(0)
    labels = {"bce": random.integers(0, 2, (COUNT, 3)), "cross_entropy": random.integers(0, 3, (COUNT, 1))}
    labels = labels.get(loss, random.normal([50, 0, -1], [20, 1, 0.1], (COUNT, 3)))
    return np.where(random.random(labels.shape) < (0 if loss == "l1" else 0.4), np.nan, labels)


def summed_loss(name, outputs, y):
    known = y.isfinite()
    if name == "cross_entropy":
        return functional.cross_entropy(outputs[known[:, 0]], y[known].long(), reduction="sum")
    function = {"bce": functional.binary_cross_entropy_with_logits, "l1": functional.l1_loss}.get(
        name, functional.mse_loss
    )
    return function(outputs[known], y[known], reduction="sum")


class SchurEdgeCycle(EdgeCycle):
    """Keeps one frequency of each ring at a time, through the Fourier transform."""

    FILTERS = tuple((size, k) for size in (5, 6) for k in range(size // 2 + 1))

    def __init__(self, d):
        super().__init__(d)
        self.lift_mlp, self.schur = stack(3 * d, 2 * d, d), torch.nn.Linear(len(self.FILTERS) * 2 * d, d, bias=False)

    def ring_input(self, c, t, data):
        def band(ring, size, k):
            spectrum = torch.fft.rfft(ring, dim=0)
            kept = (torch.arange(len(spectrum)) == k)[:, None] & (len(ring) == size)
            return torch.fft.irfft(spectrum * kept, len(ring), dim=0)

        rings = [torch.cat([band(ring, *f) for f in self.FILTERS], 1) for ring in t.split(data.lengths.tolist())]
        return torch.cat([super().ring_input(c, t, data), self.schur(torch.cat(rings))], 1)


class CycleToCycleLayer(Layer):
    """Each ring also hears from every ring with which it shares an atom, itself included."""

    def __init__(self, d):
        super().__init__(d)
        inputs = {"tf_intersect": 3 * d, "tf_invariant": 2 * d, "linmaps_id": d, "linmaps_invariant": d}
        transfer = torch.nn.ModuleDict(
            {name: torch.nn.Linear(size, 2 * d, bias=False) for name, size in inputs.items()}
        )
        mlp = torch.nn.Sequential(torch.nn.BatchNorm1d(2 * d), torch.nn.ReLU(), *stack(2 * d, d))
        self.cycle_cycle, self.mlp_cycle = torch.nn.ModuleDict({"transfer": transfer, "mlp": mlp}), stack(2 * d, d)

    def messages(self, c, data):
        maps, sizes = self.cycle_cycle.transfer, data.lengths.tolist()
        rings, atoms = c.split(sizes), data.atom.split(sizes)
        received = [maps.linmaps_id(ring) + maps.linmaps_invariant(ring.mean(0)) for ring in rings]
        for source, target in itertools.product(range(len(rings)), repeat=2):
            same_atom = (atoms[target][:, None] == atoms[source]).double()
            if same_atom.any():
                shared = same_atom @ rings[source]
                whole = torch.cat([shared.sum(0), rings[source].mean(0)])
                on_shared = torch.cat([shared, same_atom.sum(1, keepdim=True) * whole], 1)
                received[target] = received[target] + maps.tf_intersect(on_shared) + maps.tf_invariant(whole)
        return self.cycle_cycle.mlp(torch.cat(received))

    def forward(self, h, e, c, data):
        nodes, edges, rings = super().forward(h, e, c, data)
        return nodes, edges, self.mlp_cycle(torch.cat([rings, self.messages(c, data)], 1))


def make_peer(name, schur=False, cycle_to_cycle=False, **options):
    if name == "gine":
        return Gine(3, dropout=0, **options).double()
    model = PTensors(3, **options)
    if cycle_to_cycle:
        model.layers = torch.nn.ModuleList(CycleToCycleLayer(options["width"]) for _ in model.layers)
    for layer in model.layers if schur else []:
        layer.edge_cycle = SchurEdgeCycle(options["width"])
    return model.double()


class Twin:
    """A config, and its data, first weights and targets in PyTorch."""

    def __init__(self, folder, loss, model):
        labels, model = make_labels(loss), {"width": 6, "layers": 2, **model}
        self.config = {
            "task": "graph",
            "data": {"path": str(write_molecules(folder / "data", labels, 12, 0.4)), "split": "none"},
            "model": model | {"dropout": 0},
            "loss": loss,
            "optimizer": {"name": "sgd", "lr": 0.05, "weight_decay": 0.01},
            "schedule": "constant",
            "train": {"precision": "fp64", "threads": 1, "batch_size": SIZE, "duration": f"{STEPS} steps"},
            "log.every": "1 step",
        }
        self.kind = {"data.target_type": "multiclass"} if loss == "cross_entropy" else {}
        self.config["data"] |= {"target_type": "multiclass"} if self.kind else {}
        self.loss, self.labels, self.mean, self.std = loss, labels, np.zeros(1), np.ones(1)
        if loss in ("l1", "mse"):
            self.mean, self.std = np.nanmean(labels, 0).round(3), np.nanstd(labels, 0).round(3)
            self.config |= {"data.target_mean": self.mean.tolist(), "data.target_std": self.std.tolist()}
        self.graphs = [WithCycles.of(g) if model["name"] == "ptensors" else g for g in read_molecules(folder / "data")]
        self.model = make_peer(**model)
        first = train(folder / "first", self.config, {"train.duration": "0 steps"})
        self.model.load_state_dict(load_file(first / "last.safetensors"))
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.05, 0.9, weight_decay=0.01)

    def backward(self, rows, micro_batches=1):
        """Returns the loss, and the mean of the buffers that each micro-batch leaves."""
        self.optimizer.zero_grad()
        total, before, after = 0, copy.deepcopy(dict(self.model.named_buffers())), []
        for part in np.array_split(rows, micro_batches):
            batch = Batch.from_data_list([self.graphs[row] for row in part])
            y = (batch.y - torch.tensor(self.mean)) / torch.tensor(self.std)
            loss = summed_loss(self.loss, self.model(batch), y) / np.isfinite(self.labels[rows]).sum()
            loss.backward()
            total += loss.item()
            after.append(copy.deepcopy(dict(self.model.named_buffers())))
            self.model.load_state_dict(before, strict=False)
        return total, {name: sum(buffers[name] for buffers in after) / micro_batches for name in before}

    def step(self, buffers):
        self.optimizer.step()
        self.model.load_state_dict(buffers, strict=False)

    def assert_matches(self, out, losses):
        assert [record["loss"] for record in records(out, "train")] == pytest.approx(losses, rel=1e-9)
        assert relative_error(load_file(out / "last.safetensors"), self.model.state_dict()) < 1e-9


def sklearn_scores(loss, labels, outputs):
    if loss == "cross_entropy":
        functions, outputs = {"accuracy": metrics.accuracy_score}, outputs.argmax(1, keepdims=True)
    elif loss == "bce":
        functions = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
        functions["accuracy"] = lambda y, z: metrics.accuracy_score(y, z > 0)
    else:
        functions = {"mae": metrics.mean_absolute_error, "rmse": metrics.root_mean_squared_error}
    columns = [(y[~np.isnan(y)], z[~np.isnan(y)]) for y, z in zip(labels.T, outputs.T, strict=True)]
    return {name: np.mean([function(*column) for column in columns]) for name, function in functions.items()}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("loss", "model"),
    [
        ("bce", {"name": "gine"}),
        ("cross_entropy", {"name": "gine", "virtual_node": True, "residual": True, "pooling": "max", "layers": 3}),
        ("l1", {"name": "ptensors"}),
        ("mse", {"name": "ptensors", "pooling": "mean", "schur": True}),
        ("bce", {"name": "ptensors", "cycle_to_cycle": True}),
    ],
)
def test_training_scores_and_predictions(tmp_path, loss, model):
    twin, losses = Twin(tmp_path, loss, model), []
    out = train(tmp_path / "run", twin.config)
    for rows in batches(COUNT, SIZE, STEPS):
        value, buffers = twin.backward(rows)
        twin.step(buffers)
        losses.append(value)
    twin.assert_matches(out, losses)

    outputs = twin.model.eval()(Batch.from_data_list(twin.graphs)).detach().numpy() * twin.std + twin.mean
    expected = sklearn_scores(loss, twin.labels, outputs)
    scored = result("eval", out, "eval.batch_size=7", "--split", "train", "--out", tmp_path, "--ranks", 2)
    assert {name: scored["metrics"][name] for name in expected} == pytest.approx(expected, rel=1e-9)
    from_files = result("score", "graph", tmp_path / "data", tmp_path / "predictions.csv", twin.kind)["metrics"]
    assert {name: from_files[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    if loss in ("l1", "mse"):
        written = [[float(row[f"target_{k}"]) for k in range(3)] for row in table(tmp_path / "predictions.csv")]
        assert np.allclose(written, outputs, rtol=1e-8, atol=0)


@pytest.mark.parametrize(("kind", "loss"), [("sam", "l1"), ("asam", "bce")])
def test_sam_with_accumulation_on_two_ranks(tmp_path, kind, loss):
    twin, losses = Twin(tmp_path, loss, {"name": "gine"}), []
    settings = {"optimizer.sam": kind, "optimizer.rho": 0.2, "train.micro_batch_size": 4, "train.clip_norm": 0.5}
    out = train(tmp_path / "run", twin.config, settings, "--ranks", 2)
    parameters = list(twin.model.parameters())
    for rows in batches(COUNT, SIZE, STEPS):
        value, buffers = twin.backward(rows, 3)
        start = [p.detach().clone() for p in parameters]
        sizes = [w.abs() if kind == "asam" else 1 for w in start]
        norm = math.sqrt(sum((t * p.grad).square().sum() for t, p in zip(sizes, parameters, strict=True)))
        for t, p in zip(sizes, parameters, strict=True):
            p.data += 0.2 * t * t * p.grad / (norm + 1e-12)
        twin.backward(rows, 3)
        for w, p in zip(start, parameters, strict=True):
            p.data = w
        torch.nn.utils.clip_grad_norm_(parameters, 0.5)
        twin.step(buffers)
        losses.append(value)
    twin.assert_matches(out, losses)


@pytest.mark.parametrize(("monitor", "mode"), [("train_loss", "min"), ("accuracy", "max")])
def test_plateau_and_the_least_rate(tmp_path, full, monitor, mode):
    options = {"factor": 0.5, "patience": 1, "cooldown": 1, "threshold": 0.05}
    config = full | {"schedule": {"name": "plateau", "monitor": monitor, "stop_below": 0.01, **options}}
    out = train(tmp_path, config | {"eval.every": "2 steps", "log.every": "2 steps", "train.duration": "99 epochs"})
    logged = records(out, "train")
    scores = [record["accuracy"] for record in records(out, "val") if record["weights"] == "raw"]
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.05)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode, **options)
    for record, score in zip(logged, scores, strict=True):
        assert record["lr"] == schedule.get_last_lr()[0] >= 0.01
        schedule.step(record["loss"] if monitor == "train_loss" else score)
    assert schedule.get_last_lr()[0] < 0.01
    assert summary(out)["stopped_by"] == "schedule.stop_below"
