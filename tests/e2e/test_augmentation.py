"""What the model is given, against torchvision's operations with the same draws."""

import math

import numpy as np
import pytest
import scipy.stats
import torch
from images import tiny
from program import first_batches, refusal
from stream import AUGMENT, SIZE, SplitMix64, batches
from torch.nn.functional import interpolate
from torchvision import transforms
from torchvision.transforms import InterpolationMode, autoaugment
from torchvision.transforms import functional as tv

COUNT, HEIGHT, WIDTH = 96, 30, 44


@pytest.fixture(scope="module")
def smooth(tmp_path_factory):
    """A config, and its first batch before augmentation."""
    folder, random = tmp_path_factory.mktemp("smooth"), torch.Generator().manual_seed(0)
    images = interpolate(torch.rand(COUNT, 3, 5, 7, generator=random) * 170 + 20, (HEIGHT, WIDTH), mode="bilinear")
    images = (images + 30 * torch.rand(images.shape, generator=random)).byte()
    np.save(folder / "images.npy", images.permute(0, 2, 3, 1).numpy())
    np.save(folder / "labels.npy", np.arange(COUNT) % 3)
    shape = {"image_size": HEIGHT, "image_width": WIDTH, "mean": 0, "std": 1 / 255, "split": "none"}
    config = tiny(folder) | {"data": shape, "train.batch_size": COUNT}
    return config, images[batches(COUNT, COUNT, 1)[0]]


def assert_each_image(smooth, step, expected_of, levels=1):
    """`levels` is how far a pixel may be off, where rounding falls the other way. Few may be off at all."""
    config, images = smooth
    [batch] = first_batches(config | {"augment": [step]})
    for position, (image, found) in enumerate(zip(images, batch["images"], strict=True)):
        error = (found - expected_of(image, SplitMix64(0, AUGMENT, position, 0))).abs()
        assert error.max() < levels + 1e-3, position
        assert (error > 1e-3).float().mean() < 0.05, position
    assert (batch["images"] != images).any()


@pytest.mark.parametrize("magnitude", [9, 23])
def test_rand_augment(smooth, magnitude):
    space, seen = transforms.RandAugment()._augmentation_space(31, (HEIGHT, WIDTH)), set()

    def expected(image, draws):
        name, sign = list(space)[draws.below(14)], 1 - 2 * draws.below(2)
        amounts, signed = space[name]
        seen.add(name)
        amount = float(amounts[magnitude]) * (sign if signed else 1) if amounts.ndim else 0.0
        return autoaugment._apply_op(image, name, amount, InterpolationMode.BILINEAR, None)

    assert_each_image(smooth, {"rand_augment": {"operations": 1, "magnitude": magnitude}}, expected)
    assert len(seen) == 14


def test_colour_jitter_in_a_drawn_order(smooth):
    def expected(image, draws):
        changes = [tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation]
        for change, factor in draws.shuffled([(change, 1 + draws.uniform(-0.4, 0.4)) for change in changes]):
            image = change(image, factor)
        return image

    assert_each_image(smooth, "color_jitter", expected, levels=2)


def test_hue(smooth):
    step = {"color_jitter": {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0.5}}
    assert_each_image(smooth, step, lambda x, draws: (tv.adjust_hue(x / 255, draws.uniform(-0.5, 0.5)) * 255).round())


def test_the_affine_step(smooth):
    def expected(image, draws):
        angle, shift = draws.uniform(-45, 45), [round(draws.uniform(-0.25, 0.25) * side) for side in (WIDTH, HEIGHT)]
        return tv.affine(image, angle, shift, draws.uniform(0.9, 1.1), [0, 0], InterpolationMode.BILINEAR)

    assert_each_image(smooth, "random_affine", expected)


def test_random_erasing(smooth, monkeypatch):
    def expected(image, draws):
        if draws.uniform() >= 0.6:
            return image
        with monkeypatch.context() as patch:  # torchvision's own search for a box, on our numbers.
            patch.setattr(torch.Tensor, "uniform_", lambda self, a, b: self.fill_(draws.uniform(float(a), float(b))))
            patch.setattr(torch, "randint", lambda low, high, size: torch.tensor([draws.below(high)]))
            box = transforms.RandomErasing.get_params(image, (0.02, 0.33), (0.3, 3.3), [0])
        return tv.erase(image, *box)

    assert_each_image(smooth, {"random_erase": {"chance": 0.6}}, expected, levels=0)


def test_mixup_and_cutmix_take_turns_and_pair_each_image_with_the_one_before(smooth):
    config = smooth[0] | {"train.batch_size": 3}
    steps = [{"mixup": {"alpha": 0.7, "chance": 1}}, {"cutmix": {"chance": 0.5}}]
    mixups, cuts = [], []
    for plain, mixed in zip(*(first_batches(config | {"augment": a}, 600) for a in ([], steps)), strict=True):
        own, other, share = plain["images"], plain["images"].roll(1, 0), mixed["own_share"].item()
        assert mixed["labels"].equal(plain["labels"])
        if share == 1:
            assert mixed["images"].equal(own)
        elif torch.allclose(mixed["images"], share * own + (1 - share) * other, atol=1e-3):
            mixups.append(share)
        else:
            rows, columns = (mixed["images"] != own).flatten(0, 1).any(0).nonzero().T
            box = (..., slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1))
            assert mixed["images"][box].equal(other[box])
            assert share == pytest.approx(1 - own[0, 0][box].numel() / (HEIGHT * WIDTH))
            cuts.append(share)
    assert (len(mixups), len(cuts)) == pytest.approx((300, 150), abs=45)
    assert scipy.stats.kstest(mixups, scipy.stats.beta(0.7, 0.7).cdf).pvalue > 0.001


def test_each_size_has_its_own_batch_and_no_sample_is_left_out(smooth):
    sizes = {"image_size": 16, "image_width": None, "multi_scale": {"range": [8, 24], "count": 3, "multiple": 8}}
    given = first_batches(
        smooth[0] | {"train.batch_size": 9, "augment": []} | {f"data.{k}": v for k, v in sizes.items()}, 9
    )
    order = [side for run in range(3) for side in SplitMix64(0, SIZE, run).shuffled([8, 16, 24])]
    assert [b["images"].shape for b in given] == [(math.floor(9 * 16**2 / side**2), 3, side, side) for side in order]
    labels = torch.cat([batch["labels"] for batch in given]).tolist()
    assert labels == [row % 3 for row in batches(COUNT, len(labels), 1)[0]]


def test_sizes_are_rounded_to_the_multiple_and_never_down_by_over_a_tenth(smooth):
    """The heights 10, 17, 24 and 31 become 16 (as 8 is too far below), 16, 24 and 32. The widths go from 24 to 72."""
    scales = {"range": [10, 31], "width_range": [24, 72], "count": 4, "multiple": 8}
    sizes = {"data.image_size": 24, "data.image_width": 56, "data.multi_scale": scales}
    given = first_batches(smooth[0] | sizes | {"train.batch_size": 9, "augment": []}, 4)
    expected = [(9 * 24 * 56 // (h * w), 3, h, w) for h, w in [(16, 24), (16, 40), (24, 56), (32, 72)]]
    assert sorted((batch["images"].shape for batch in given), reverse=True) == expected


@pytest.mark.parametrize(
    ("steps", "told"),
    [(["rand_augment", "flip"], "must come before"), (["mixup", "random_erase"], "must come last")],
)
def test_an_order_that_cannot_be_followed_is_refused(smooth, steps, told):
    assert told in refusal("check", smooth[0], {"augment": steps})
