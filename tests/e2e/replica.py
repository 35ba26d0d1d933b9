"""A tiny ResNet and its data, for lockstep and for PyTorch in float64."""

import torch
from images import make_images, save_arrays
from program import relative_error
from torch import nn
from torchvision import models
from torchvision.models.resnet import BasicBlock, conv1x1

COUNT = 20


def config_for(folder, size):
    """A mean of 0 and a deviation of 128/255 make the normalised pixels exact in float32."""
    return {
        "task": "classification",
        "data": {"path": str(save_arrays(folder / "data", size, train=COUNT)), "mean": 0, "std": 128 / 255},
        "data.split": "none",
        "augment": [],
        "train.precision": "fp64",
        "train.threads": 1,
        "log.every": "1 step",
    }


def tensors(size):
    images, labels = make_images(COUNT, size)
    return torch.tensor(images).permute(0, 3, 1, 2).double() / 128, torch.tensor(labels)


def narrow_resnet10(width=4):
    """torchvision's blocks behind a small-image stem."""
    model = models.ResNet(BasicBlock, [1, 1, 1, 1], num_classes=3)
    model.conv1, model.bn1 = nn.Conv2d(3, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
    model.maxpool = nn.Identity()
    model.layer1 = nn.Sequential(BasicBlock(width, width))
    for stage in (2, 3, 4):
        shortcut = nn.Sequential(conv1x1(width, 2 * width, 2), nn.BatchNorm2d(2 * width))
        setattr(model, f"layer{stage}", nn.Sequential(BasicBlock(width, 2 * width, 2, shortcut)))
        width *= 2
    model.fc = nn.Linear(width, 3)
    return model.double()


def loaded(model, weights):
    model.load_state_dict(weights, strict=True)
    return model


def assert_close(actual, expected, tolerance=1e-9):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert relative_error({name: actual[name]}, {name: expected[name]}) < tolerance, name
