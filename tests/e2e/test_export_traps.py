"""What `torch.export` would get wrong in silence: each trap is handled, or refused with its line and a remedy.

A comment `# Here.` marks the line that the refusal must show.
"""

import functools
import inspect
import math
import random

import lockstep
import numpy as np
import pytest
import torch
from hollow import lines, needs_hollow_gpu, on_gpu, warnings_of
from lockstep.own import exporting
from plain_loop import assert_follows_pytorch, squared_error, table_data
from program import assert_same_run
from torch import nn
from torch.utils.checkpoint import checkpoint


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head = nn.Linear(4, 4), nn.Linear(4, 1)
        self.calls, self.counts, self.generator = 0, {"steps": 0}, np.random.default_rng(0)
        self.register_buffer("total", torch.zeros(4))
        self.register_buffer("seen", torch.tensor(0))
        self.plain = torch.zeros(4)

    def forward(self, x):
        return self.head(self.middle(self.first(x))).squeeze(1)


class Reverses(Base):
    class Reversal(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.clone()

        @staticmethod  # Here.
        def backward(_, gradient):
            return gradient.clamp(-1e3, 1e3)  # No comparison on an example would show this.

    def middle(self, x):
        return self.Reversal.apply(x)


class HooksATensor(Base):
    def middle(self, x):
        x.register_hook(lambda gradient: 2 * gradient)  # Here.
        return x


class HooksALayer(Base):
    def __init__(self):
        super().__init__()
        self.head.register_full_backward_hook(lambda *_: None)  # Here.


class HooksAParameter(Base):
    def __init__(self):
        super().__init__()
        self.head.weight.register_hook(lambda gradient: gradient.tril())  # Here.


class AssignsData(Base):
    def middle(self, x):
        x.data = x.data.round()  # Here.
        return x


class ClampsAParameter(Base):
    def middle(self, x):
        self.head.weight.data.clamp_(-10, 10)  # Here.
        return x


class DrawsInPython(Base):
    def middle(self, x):
        if random.random() < 1e-9:  # Here.
            return -x
        return x


class DrawsInNumPy(Base):
    def middle(self, x):
        share = np.random.beta(1, 1)  # Here.
        return share * x


class DrawsFromItsGenerator(Base):
    def middle(self, x):
        share = self.generator.uniform()  # Here.
        return share * x


class CountsInPython(Base):
    def middle(self, x):
        self.calls += 1  # Here.
        return x if self.calls < 1000 else -x


class CountsInADict(Base):
    def middle(self, x):
        self.counts["steps"] += 1  # Here.
        return x


STEPS = 0


class CountsGlobally(Base):
    def forward(self, x):
        global STEPS
        STEPS += 1  # Here.
        return self.head(x).squeeze(1) * (STEPS < 1000)


def warm_up(
    state,
):
    state["step"] += 1  # Here.
    return min(1, 1 + state["step"] / 1000)


class CountsInAHelper(Base):
    def __init__(self):
        super().__init__()
        self.factor = functools.partial(warm_up, {"step": 0})

    def middle(self, x):
        return x * self.factor()


class CountsInItsClass(Base):
    passes = 0

    def middle(self, x):
        CountsInItsClass.passes += 1  # Here.
        return x


class PacksSequences(Base):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(1, 4, batch_first=True)

    def middle(self, x):
        packed = nn.utils.rnn.pack_padded_sequence(x[..., None], 1 + (x[:, 0] > 0), True, False)
        return self.gru(packed)[1][0]  # Here.


class AveragesInAnAttribute(Base):
    def middle(self, x):
        self.plain = 0.9 * self.plain + x.detach().mean(0)  # Here.
        return x


class CountsInABuffer(Base):
    def middle(self, x):
        if self.training:
            self.seen.add_(1)  # Here.
        return x


class LearnsInEvaluation(Base):
    def middle(self, x):
        self.total.add_(1)  # Here.
        return x


class BranchesOnValues(Base):
    def middle(self, x):
        if x.sum() > 0:  # Here.
            return x
        return -x


class BranchesOnALargeBatch(Base):
    def middle(self, x):
        if x.size(0) > 64:  # Here.
            return x
        return -x


class LoopsOverSamples(Base):
    def middle(self, x):
        rows = [x[i] for i in range(x.size(0))]  # Here.
        return torch.stack(rows)


class UsesNumPy(Base):
    def middle(self, x):
        return x + torch.from_numpy(x.detach().numpy())  # Here.


class AveragesCumulatively(Base):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4, momentum=None)

    def middle(self, x):
        return self.norm(x)  # Here.


class Differentiates(Base):
    def middle(self, x):
        return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0]  # Here.


class KeepsAProduct(Base):
    def middle(self, x):
        if not hasattr(self, "kept") and not self.training:
            self.kept = self.first.bias * 2
        return x + (self.first.bias * 2 if self.training else self.kept)  # Here.


class ReadsAFile(Base):
    def middle(self, x):
        return x + 0 * torch.from_file(__file__, size=4, dtype=torch.uint8)  # Here.


REFUSED = {
    Reverses: "has the value of f and the gradient of g",
    HooksATensor: "a hook on a gradient",
    HooksALayer: "a hook on a gradient",
    HooksAParameter: "a hook on a gradient",
    AssignsData: "assigns to `.data`",
    ClampsAParameter: "changes the parameter head.weight",
    DrawsInPython: "Draw with torch.rand",
    DrawsInNumPy: "Draw with torch.rand",
    DrawsFromItsGenerator: "Draw with torch.rand",
    CountsInPython: "each pass changes self.calls",
    CountsInADict: "each pass changes self.counts['steps']",
    CountsGlobally: "each pass changes STEPS",
    CountsInAHelper: "each pass changes state['step']",
    CountsInItsClass: "each pass changes self.passes",
    PacksSequences: "Run the padded ones",
    AveragesInAnAttribute: "each pass changes self.plain",
    CountsInABuffer: "training changes seen",
    LearnsInEvaluation: "changes total in evaluation mode",
    BranchesOnValues: "choose with torch.where",
    BranchesOnALargeBatch: "exported for x.size(0) <= 64",
    LoopsOverSamples: "exported for x.size(0) == 3",
    UsesNumPy: "Write this part with torch functions",
    AveragesCumulatively: "give it a momentum",
    Differentiates: "takes a gradient within the forward pass",
    KeepsAProduct: "computed from its weights",
    ReadsAFile: "from_file",
}


def marked_line(kind):
    source, first = inspect.getsourcelines(warm_up if kind is CountsInAHelper else kind)
    return first + next(number for number, line in enumerate(source) if line.rstrip().endswith("# Here."))


@pytest.mark.parametrize("kind", REFUSED, ids=lambda kind: kind.__name__)
def test_a_trap_is_refused_with_its_line_and_a_remedy(tmp_path, kind):
    with pytest.raises(lockstep.InputError) as refusal:
        lockstep.save_task(kind(), squared_error, tmp_path / "task.yaml", train=table_data())
    assert REFUSED[kind] in str(refusal.value)
    assert f"test_export_traps.py:{marked_line(kind)}" in str(refusal.value)
    assert not list(tmp_path.glob("task.*"))


def test_a_parameter_outside_the_model_is_refused(tmp_path):
    temperature = nn.Parameter(torch.ones(()))
    model = nn.Sequential(nn.Linear(4, 1), nn.Flatten(0))
    with pytest.raises(lockstep.InputError, match="is not the model's, and so would not be trained"):
        lockstep.fit(
            model, lambda net, batch: temperature * squared_error(net, batch), train=table_data(), out=tmp_path / "run"
        )


def test_a_difference_that_no_check_foresees_is_found_by_the_comparison(tmp_path):
    class KnowsItIsExported(Base):
        def middle(self, x):
            return x + 1 if torch.compiler.is_exporting() else x

    with pytest.raises(lockstep.InputError, match="its exported program gives another output value/loss/loss"):
        lockstep.fit(KnowsItIsExported(), squared_error, train=table_data(), out=tmp_path / "run")


def test_the_comparison_covers_the_gradients(tmp_path, monkeypatch):
    class Doubles(Base):
        def middle(self, x):
            if self.training:
                x.register_hook(lambda gradient: 2 * gradient)
            return x

    monkeypatch.setattr(exporting.traps, "check_backward_pass", lambda *_: None)
    with pytest.raises(lockstep.InputError, match=r"gives another gradient first\.weight"):
        lockstep.fit(Doubles(), squared_error, train=table_data(), out=tmp_path / "run")


class BranchesOnOneSample(Base):
    def middle(self, x):
        return x.tanh() if x.size(0) == 1 else x


class UsesTheBatchSize(Base):
    def middle(self, x):
        return x.view(len(x), 2, 2).flatten(1) / math.sqrt(x.size(0))


class Checkpoints(Base):
    def middle(self, x):
        return checkpoint(self.first, checkpoint(self.first, x, use_reentrant=True), use_reentrant=False)


class StopsGradientsWithinAutocast(Base):
    def middle(self, x):
        with torch.autocast(x.device.type, enabled=False):
            with torch.no_grad():
                gate = self.first(x).sigmoid()
            return gate * x


class AveragesInBuffers(Base):
    def __init__(self):
        super().__init__()
        self.register_buffer("replaced", torch.zeros(4))

    def middle(self, x):
        if self.training:
            self.total.data.mul_(0.5).add_(x.data.mean(0))
            self.replaced = 0.5 * self.replaced + x.detach().square().mean(0)
        return x - self.total + self.replaced


class Chooses(Base):
    def middle(self, x):
        return torch.cond(x[0, 0] > 0, lambda y: y.sin(), lambda y: y.cos(), (x,))


class SelectsAndReadsBack(Base):
    def middle(self, x):
        return x + x[x > 0].sum() / (1 + x.detach().abs().max().item())


class Recurs(Base):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(1, 3, 2, batch_first=True, dropout=0.3), nn.GRU(3, 4, batch_first=True)

    def middle(self, x):
        return self.gru(self.lstm(x.unsqueeze(2))[0])[1][0]


class AttendsAndDropsChannels(Base):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(2, 1, 4, dropout=0.2, batch_first=True)

    def middle(self, x):
        return nn.functional.dropout1d(self.layer(x.unflatten(1, (2, 2))), 0.3, self.training).flatten(1)


class RotatesAndNormalisesWeights(Base):
    def __init__(self):
        super().__init__()
        self.turns = torch.polar(torch.ones(2), torch.tensor([0.3, 0.7]))
        self.first = nn.utils.parametrizations.weight_norm(self.first)
        self.head = nn.utils.parametrizations.spectral_norm(self.head)

    def middle(self, x):
        return torch.view_as_real(torch.view_as_complex(x.unflatten(1, (2, 2))) * self.turns).flatten(1)


class ReachesWeightsThroughAList(Base):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(2, 4)
        self.listed = [self.table.weight]

    def middle(self, x):
        return x * self.table((x[:, 0] > 0).long()) + self.listed[0][0] * torch.tensor([1.0, 2.0, 3.0, 4.0]).add_(1)


class Caches(Base):
    """As timm's LeViT does with its biases in evaluation, and its ConViT with a table of positions."""

    def __init__(self):
        super().__init__()
        self.cache = {}
        self.register_buffer("positions", torch.zeros(1), persistent=False)

    def train(self, mode=True):
        if mode:
            self.cache = {}
        return super().train(mode)

    def middle(self, x):
        if len(self.positions) != x.size(1):
            self.positions = torch.arange(x.size(1))
        bias = self.first.bias * 9
        return x + self.positions + (bias if self.training else self.cache.setdefault("bias", bias.detach()))


HANDLED = [
    ReachesWeightsThroughAList,
    Caches,
    BranchesOnOneSample,
    UsesTheBatchSize,
    Checkpoints,
    StopsGradientsWithinAutocast,
    AveragesInBuffers,
    Chooses,
    SelectsAndReadsBack,
    Recurs,
    AttendsAndDropsChannels,
    RotatesAndNormalisesWeights,
]


@pytest.mark.parametrize("kind", HANDLED, ids=lambda kind: kind.__name__)
def test_a_trap_that_is_handled_trains_as_in_pytorch(tmp_path, kind):
    torch.manual_seed(0)
    batch_size = 1 if kind is BranchesOnOneSample else 7
    assert_follows_pytorch(tmp_path, kind(), squared_error, table_data(), batch_size=batch_size, steps=4)


@needs_hollow_gpu
@pytest.mark.parametrize("kind", [AttendsAndDropsChannels, RotatesAndNormalisesWeights])
def test_dropout_within_a_layer_and_complex_numbers_are_captured_in_mixed_precision(tmp_path, kind):
    settings = {"train__batch_size": 8, "train__duration": "4 steps", "train__precision": "bf16"}
    config = lockstep.save_task(
        kind(), squared_error, tmp_path / "task.yaml", train=table_data(), data__split="none", **settings
    )
    captured = on_gpu("train", config, "--out", tmp_path / "captured")
    assert lines(captured.log, "replay") and warnings_of(captured) == []
    on_gpu("train", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert_same_run(tmp_path / "captured", tmp_path / "plain")
