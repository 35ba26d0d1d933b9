"""The same weights and batches through torchvision and torch.optim, in float64."""

import copy
import fnmatch

import numpy as np
import pytest
import torch
import yaml
from images import make_images
from muon import muon_for_filters, unrounded
from program import records, run, table, train
from replica import COUNT, assert_close, config_for, loaded, narrow_resnet10, tensors
from safetensors.torch import load_file
from stream import batches
from timm.optim import Lamb, Lion
from torch import nn
from torch.optim import SGD, Adam, AdamW, RMSprop, lr_scheduler
from torchvision import models
from torchvision.models.resnet import BasicBlock

RESNETS = {
    "resnet10": lambda: models.ResNet(BasicBlock, [1, 1, 1, 1], num_classes=3),
    "resnet14": lambda: models.ResNet(BasicBlock, [2, 2, 1, 1], num_classes=3),
    **{f"resnet{n}": lambda n=n: models.get_model(f"resnet{n}", num_classes=3) for n in (18, 34, 50, 101)},
}


@pytest.mark.parametrize("name", RESNETS)
def test_resnet_outputs_and_gradients(tmp_path, name):
    # At rate 0 the weights stay as drawn, and the first velocity is the gradient.
    config = config_for(tmp_path, 33) | {
        "model": {"name": name, "stem": "standard"},
        "optimizer": {"lr": 0, "weight_decay": 0},
        "train.batch_size": 4,
        "train.duration": "1 step",
    }
    out = train(tmp_path / "run", config)
    weights = load_file(out / "best.safetensors")
    model = loaded(RESNETS[name]().double(), weights)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.reset_running_stats()
    images, labels = tensors(33)
    [rows] = batches(COUNT, 4, 1)
    loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
    loss.backward()

    assert records(out, "train")[0]["loss"] == pytest.approx(loss.item(), rel=1e-10)
    assert_close(weights, model.state_dict())
    state = load_file(out / "checkpoints/step-1/state.safetensors")
    gradients = {key: parameter.grad for key, parameter in model.named_parameters()}
    assert_close({key: state[f"optimizer/momentum_buffer/{key}"] for key in gradients}, gradients)

    np.save(tmp_path / "few.npy", make_images(COUNT, 33)[0][:2])
    run("predict", out, tmp_path / "few.npy", "--out", tmp_path)
    predicted = [[float(row[f"p_{k}"]) for k in range(3)] for row in table(tmp_path / "predictions.csv")]
    assert np.allclose(predicted, model.eval()(images[:2]).softmax(1).detach(), rtol=1e-6, atol=0)
    for file in out.rglob("*.safetensors"):
        file.unlink()  # Over a gigabyte, for the largest.


def grouped(model):
    named = dict(model.named_parameters())
    head = [named.pop(name) for name in fnmatch.filter(named, "fc.*")]
    plain = [named.pop(name) for name in fnmatch.filter(named, "*bn*") + fnmatch.filter(named, "*.1.bias")]
    return [{"params": list(named.values())}, {"params": head, "lr": 0.02}, {"params": plain, "weight_decay": 0}]


GROUPS = [{"match": "fc.*", "lr": 0.02}, {"match": ["*bn*", "*.bias"], "weight_decay": 0}]
OPTIMIZERS = [
    (SGD, {"lr": 0.05, "momentum": 0, "weight_decay": 0}),
    (SGD, {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01, "nesterov": True}),
    (SGD, {"lr": 0.05, "momentum": 0.8, "weight_decay": 0.01, "dampening": 0.3}),
    (Adam, {}),
    (Adam, {"lr": 0.003, "betas": [0.8, 0.9], "eps": 1e-6, "weight_decay": 0.01, "amsgrad": True}),
    (AdamW, {}),
    (AdamW, {"lr": 0.003, "weight_decay": 0.2, "amsgrad": True}),
    (Lion, {}),
    (Lion, {"lr": 0.002, "betas": [0.8, 0.95], "weight_decay": 0.3}),
    (RMSprop, {}),
    (RMSprop, {"lr": 0.002, "alpha": 0.9, "eps": 1e-6, "momentum": 0.8, "centered": True, "weight_decay": 0.01}),
    (RMSprop, {"lr": 0.001, "momentum": 0.5}),
    (Lamb, {}),
    (Lamb, {"lr": 0.01, "betas": [0.8, 0.9], "eps": 1e-4, "weight_decay": 0.1, "always_adapt": True}),
    (Lamb, {"lr": 0.01, "trust_clip": True}),
]


@pytest.mark.quick
@pytest.mark.parametrize(("rule", "options"), OPTIMIZERS)
def test_twenty_steps_with_groups_clipping_smoothing_and_ema(tmp_path, narrow, rule, options):
    unclipped = {"max_grad_norm": None} if rule is Lamb else {}  # That is the job of train.clip_norm.
    section = {"name": rule.__name__.lower(), "groups": GROUPS, **options}
    assert_twenty_steps_agree(tmp_path, narrow, section, lambda model: [rule(grouped(model), **options, **unclipped)])


@pytest.mark.quick
def test_twenty_steps_of_muon(tmp_path, narrow, monkeypatch):
    def make_optimizers(model):
        filters = [weight for weight in model.parameters() if weight.dim() == 4]
        others = [weight for weight in model.parameters() if weight.dim() < 4]
        return [
            muon_for_filters([{"params": filters}], adjust_lr_fn="match_rms_adamw"),
            AdamW(others, weight_decay=0.1),
        ]

    unrounded(monkeypatch)
    assert_twenty_steps_agree(tmp_path, narrow, {"name": "muon"}, make_optimizers)


@pytest.mark.quick
def test_twenty_steps_of_muon_with_groups_and_every_option(tmp_path, narrow, monkeypatch):
    muon = {"lr": 0.02, "weight_decay": 0.01, "momentum": 0.8, "nesterov": False, "adjust_lr_fn": "original"}
    muon |= {"ns_steps": 7, "ns_coefficients": [2, -1.5, 0.5], "eps": 0.05}
    adamw = {"lr": 0.003, "betas": [0.8, 0.9], "eps": 1e-6}
    section = {
        "name": "muon",
        **muon,
        "adamw": adamw | {"match": "conv1.*"},
        "groups": [{"match": "layer2.*", "lr": 0.01}],
    }

    def make_optimizers(model):
        hidden, others = ([{"params": []}, {"params": [], "lr": 0.01}] for _ in range(2))
        for name, weight in model.named_parameters():
            groups = hidden if weight.dim() == 4 and name != "conv1.weight" else others
            groups[name.startswith("layer2.")]["params"].append(weight)
        return [muon_for_filters(hidden, **muon), AdamW(others, weight_decay=0.01, **adamw)]

    unrounded(monkeypatch)
    assert_twenty_steps_agree(tmp_path, narrow, section, make_optimizers)


def assert_twenty_steps_agree(tmp_path, narrow, section, make_optimizers):
    """With clipping, smoothing and a moving average, lockstep's optimizer `section` against PyTorch's optimizers."""
    config, first = narrow
    settings = {
        "optimizer": section,
        "loss.label_smoothing": 0.1,
        "train.clip_norm": 2,
        "train.ema_decay": 0.75,
    }
    out = train(tmp_path, config, settings)

    model = loaded(narrow_resnet10(), first)
    schedules = [lr_scheduler.CosineAnnealingLR(optimizer, 20) for optimizer in make_optimizers(model)]
    average = torch.optim.swa_utils.AveragedModel(
        model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.75), use_buffers=True
    )
    average.update_parameters(model)
    images, labels = tensors(12)
    losses, norms = [], []
    for rows in batches(COUNT, 8, 20):
        model.zero_grad()
        loss = nn.functional.cross_entropy(model(images[rows]), labels[rows], label_smoothing=0.1)
        loss.backward()
        losses.append(loss.item())
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), 2).item())
        for schedule in schedules:
            schedule.optimizer.step()
            schedule.step()
        average.update_parameters(model)

    assert min(norms) < 2 < max(norms)
    assert [record["loss"] for record in records(out)] == pytest.approx(losses, rel=1e-9)
    assert [record["gradient_norm"] for record in records(out)] == pytest.approx(norms, rel=1e-9)
    assert_close(load_file(out / "last.safetensors"), model.state_dict())
    averaged = load_file(out / "checkpoints/step-20/ema.safetensors")
    floats = {name: tensor for name, tensor in average.module.state_dict().items() if tensor.is_floating_point()}
    assert_close({name: averaged[name] for name in floats}, floats)


@pytest.mark.quick
def test_twenty_steps_in_32_bits_on_our_kernels(tmp_path):
    """Wide enough for Winograd's method. Once rounding puts a ReLU on the other side, curves part by about 1e-3."""
    config = config_for(tmp_path, 12) | {
        "model": {"name": "resnet10", "width": 16},
        "optimizer": {"lr": 0.002},
        "schedule": "constant",
        "train.batch_size": 8,
        "train.precision": "fp32",
    }
    first = load_file(train(tmp_path / "first", config, {"train.duration": "0 steps"}) / "best.safetensors")
    out = train(tmp_path / "run", config, {"train.duration": "20 steps"})

    model = loaded(narrow_resnet10(16), first)
    optimizer = SGD(model.parameters(), 0.002, 0.9, weight_decay=5e-4)
    images, labels = tensors(12)
    losses = []
    for rows in batches(COUNT, 8, 20):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
        loss.backward()
        losses.append(loss.item())
        optimizer.step()
    found = [record["loss"] for record in records(out)]
    assert losses[-1] < losses[0] / 2
    assert found[:2] == pytest.approx(losses[:2], rel=5e-5)
    assert found == pytest.approx(losses, rel=5e-3)


def test_uneven_micro_batches_weigh_samples_alike_and_average_the_statistics(tmp_path, narrow):
    config, first = narrow
    settings = {"train.micro_batch_size": 3, "train.duration": "1 step", "optimizer": {"lr": 1, "weight_decay": 0}}
    out = train(tmp_path, config | settings, "--ranks", 2)

    images, labels = tensors(12)
    model = loaded(narrow_resnet10(), first)
    expected = copy.deepcopy(first)
    for rows in torch.tensor(batches(COUNT, 8, 1)[0]).split(3):
        part = copy.deepcopy(model)
        (nn.functional.cross_entropy(part(images[rows]), labels[rows], reduction="sum") / 8).backward()
        for name, parameter in part.named_parameters():
            expected[name] -= parameter.grad
        for name, buffer in part.named_buffers():
            expected[name] = expected[name] + (buffer - first[name]) / 3 if buffer.is_floating_point() else buffer
    assert_close(load_file(out / "last.safetensors"), expected)


def after_warmup(optimizer, start, then):
    return lr_scheduler.SequentialLR(optimizer, [lr_scheduler.LinearLR(optimizer, start, total_iters=4), then], [4])


SCHEDULES = {
    "{name: constant}": lambda o: lr_scheduler.ConstantLR(o, 1),
    "{name: cosine, min_lr: 0.01}": lambda o: lr_scheduler.CosineAnnealingLR(o, 20, 0.01),
    "{name: cosine, warmup: 4 steps}": lambda o: after_warmup(o, 0.2, lr_scheduler.CosineAnnealingLR(o, 16)),
    "{name: step, every: 6 steps, gamma: 0.5}": lambda o: lr_scheduler.StepLR(o, 6, 0.5),
    "{name: step, milestones: [1 epoch, 4 epochs]}": lambda o: lr_scheduler.MultiStepLR(o, [3, 10]),
    "{name: step}": lambda o: lr_scheduler.MultiStepLR(o, [10, 15]),
    "{name: polynomial, power: 2, duration: 15 steps}": lambda o: lr_scheduler.PolynomialLR(o, 15, 2),
    "{name: polynomial, warmup: 4 steps, warmup_from: 0.01}": lambda o: after_warmup(
        o, 0.01, lr_scheduler.PolynomialLR(o, 16)
    ),
}


@pytest.mark.quick
@pytest.mark.parametrize("text", SCHEDULES)
def test_schedule(tmp_path, narrow, text):
    out = train(tmp_path, narrow[0], {"schedule": yaml.safe_load(text), "optimizer.lr": 0.1})
    optimizer = SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    schedule = SCHEDULES[text](optimizer)
    rates = []
    for _ in range(20):
        rates += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    assert [record["lr"] for record in records(out)] == pytest.approx(rates, rel=1e-12, abs=1e-18)


def test_first_weights_are_distributed_like_torchvisions(tmp_path):
    config = config_for(tmp_path, 12) | {"model": {"name": "resnet10", "stem": "standard"}, "train.duration": "0 steps"}
    weights = load_file(train(tmp_path / "run", config) / "best.safetensors")
    torch.manual_seed(0)
    for name, expected in RESNETS["resnet10"]().state_dict().items():
        if expected.dim() > 1:
            assert weights[name].std().item() == pytest.approx(expected.std().item(), rel=0.05), name
        elif name != "fc.bias":
            assert weights[name].equal(expected.to(weights[name].dtype)), name
