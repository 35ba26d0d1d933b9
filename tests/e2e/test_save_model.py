"""What `save_model` refuses, and what it leaves alone. test_export_traps.py has what `fit` refuses too."""

import lockstep
import pytest
import torch
from images import save_arrays
from lockstep.own import tracing
from own_model import Classifier, GraphNetwork
from program import train
from torch import Tensor, nn

IMAGES = torch.zeros(2, 3, 8, 8)


class AlwaysDrops(nn.Linear):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x).mean([2, 3]))


class FixesItsHeight(nn.Conv2d):
    def forward(self, x):
        return super().forward(x) / float(x.size(2))


class MeanLoss(nn.Module):
    def forward(self, outputs, targets):
        return (outputs - targets).abs().mean()


class PlainNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x: Tensor, mask: Tensor):
        return self.norm(x)


def with_plain_norm():
    network = GraphNetwork(1, 4)
    network.layers[0].norm = PlainNorm()
    return network


REFUSED = {
    "random in evaluation mode": (lambda: AlwaysDrops(3, 3), IMAGES),
    "any value of an image's height": (lambda: FixesItsHeight(3, 3, 1), IMAGES),
    "was traced": (lambda: torch.jit.trace(Classifier(3).eval(), IMAGES), IMAGES),
    "leave out the softmax": (lambda: nn.Sequential(Classifier(3), nn.Softmax(1)), IMAGES),
    "make it the `forward`": (lambda: nn.functional.l1_loss, IMAGES),
    "fails on the example": (lambda: nn.Conv2d(1, 2, 3), IMAGES),
    "and grey ones as": (lambda: nn.Conv2d(1, 2, 3), IMAGES[:, :1]),
    "images of any size": (lambda: nn.Linear(8, 8), IMAGES),
    "one value for each target": (MeanLoss, (torch.rand(4, 2), torch.rand(4, 2))),
    "padding reaches": (with_plain_norm, lockstep.example_graphs()),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_module_that_would_train_otherwise_is_refused(tmp_path, reason):
    make, example = REFUSED[reason]
    with pytest.raises(lockstep.InputError, match=reason):
        lockstep.save_model(make(), example, tmp_path / "model.pt")
    assert list(tmp_path.iterdir()) == []


def test_an_export_that_takes_too_long_is_given_up(tmp_path, monkeypatch):
    class Stalls(nn.Conv2d):
        def forward(self, x):
            while torch.compiler.is_exporting():
                pass
            return super().forward(x)

    monkeypatch.setattr(tracing, "LONGEST_EXPORT", 0.5)
    with pytest.raises(lockstep.InputError, match="takes too long"):
        lockstep.save_model(Stalls(3, 3, 1), IMAGES, tmp_path / "model.pt")


def test_the_module_and_the_generator_are_left_as_they_were(tmp_path):
    model = Classifier(3).eval()
    before, state = {name: value.clone() for name, value in model.state_dict().items()}, torch.get_rng_state()
    lockstep.save_model(model, IMAGES, tmp_path / "model.pt")
    assert not any(part.training for part in model.modules())
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


class Peculiar(nn.Module):
    """A norm that `train` leaves in evaluation, a constant outside the state dict, and a layer that is used twice."""

    def __init__(self):
        super().__init__()
        self.norm, self.first, self.second = nn.BatchNorm2d(3), nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.register_buffer("mix", torch.rand(3, 3), persistent=False)

    def train(self, mode=True):
        super().train(mode)
        self.norm.eval()
        return self

    def forward(self, x):
        return self.second(self.first(self.norm(x).mean([2, 3]) @ self.mix))


def test_own_modes_constants_and_tied_weights_are_kept(tmp_path):
    model = Peculiar()
    config = {"task": "classification", "data.path": save_arrays(tmp_path / "data", train=9, val=3)}
    config |= {"model": lockstep.save_model(model, IMAGES, tmp_path / "model.pt"), "train.precision": "fp64"}
    weights = lockstep.Run(train(tmp_path / "run", config, {"train.duration": "2 steps"})).state_dict("last")
    assert not weights["norm.running_mean"].any() and not torch.allclose(
        weights["first.weight"].float(), model.first.weight
    )
    assert torch.equal(weights["second.weight"], weights["first.weight"])
    model.load_state_dict(weights)
