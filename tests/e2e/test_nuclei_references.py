"""The nuclei task's losses, augmentation and metrics, against their definitions in PyTorch, NumPy and SciPy."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from cells import save_tiles, tiles, tiny_hover
from nuclei import batch_of
from program import UNTRAINED, first_batches, records, result, train
from safetensors.torch import load_file, save_file
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import directed_hausdorff
from sklearn import metrics
from stream import batches
from torch.nn import functional

SIDE = 64
IN_ORDER = {"data.split": "none", "data.sampling": "shuffle", "augment": []}


@pytest.mark.quick
def test_the_ema_loss_squared_vectors_and_smoothing_follow_pytorch(tmp_path):
    """The heads have no weights, so each pixel's output is their biases. At rate 0 the velocity sums the gradients."""
    config = tiny_hover(save_tiles(tmp_path / "data", train=4)) | IN_ORDER | {"train.precision": "fp64"}
    weights = load_file(train(tmp_path / "first", config, UNTRAINED) / "best.safetensors")
    torch.manual_seed(0)
    for head in range(2):
        weights[f"heads.{head}.0.weight"].zero_()
        weights[f"heads.{head}.0.bias"].normal_()
    save_file(weights, tmp_path / "start.safetensors")

    config |= {"model.pretrained": tmp_path / "start.safetensors", "log.every": "1 step"}
    config |= {"loss": {"name": "ema", "vectors": "l2", "label_smoothing": 0.1, "instance_weight": 0.3}}
    config |= {"optimizer": {"name": "sgd", "lr": 0, "momentum": 0.5, "weight_decay": 0}, "train.clip_norm": 1e9}
    out = train(tmp_path / "run", config, {"train.duration": "3 steps", "train.batch_size": 2})

    biases = [weights[f"heads.{head}.0.bias"].requires_grad_() for head in range(2)]
    optimizer = torch.optim.SGD(biases, lr=0, momentum=0.5)
    images, labels = tiles(4)
    prior, losses = torch.full((3,), 1 / 3).double(), []
    for rows in batches(4, 2, 3):
        _, vectors, three_class, classes = batch_of(images[rows], labels[rows])
        of_instances, of_classes = (bias[:, None, None].expand(2, -1, SIDE, SIDE) for bias in biases)
        prior = 0.99 * prior + 0.01 * classes.flatten().bincount(minlength=3) / classes.numel()
        border_twice = torch.tensor([1.0, 1, 2]).double()
        instance = functional.mse_loss(of_instances[:, :2], vectors)
        instance += functional.cross_entropy(of_instances[:, 2:], three_class, border_twice, label_smoothing=0.1)
        by_class = functional.cross_entropy(of_classes, classes, (1 - prior) ** 3, label_smoothing=0.05)
        loss = 0.3 * instance + 0.7 * by_class
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    assert [record["loss"] for record in records(out, "train")] == pytest.approx(losses, rel=1e-6)
    state = load_file(out / "checkpoints/step-3/state.safetensors")
    for head, bias in enumerate(biases):
        velocity = state[f"optimizer/momentum_buffer/heads.{head}.0.bias"]
        torch.testing.assert_close(velocity, optimizer.state[bias]["momentum_buffer"], rtol=1e-5, atol=1e-7)


def augmented(folder, image, step, **options):
    """One tile as it is, and a batch of its augmented copies. Its nuclei are squares of 8 pixels that cover it."""
    y, x = np.indices((SIDE, SIDE))
    ids = y // 8 * 8 + x // 8 + 1
    np.save(folder / "images.npy", image[None].astype(np.uint8))
    np.save(folder / "labels.npy", np.dstack([ids, 1 + ids % 2])[None])
    config = tiny_hover(folder) | IN_ORDER | {"train.batch_size": 8}
    [plain] = first_batches(config)
    [changed] = first_batches(config | {"augment": [{step: {"chance": 1, **options}}]})
    return plain, changed


def test_hed_scales_and_shifts_each_stain(tmp_path):
    """The stains are Ruifrok and Johnston's haematoxylin, eosin and DAB, in optical density relative to 1e-6."""
    stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
    plain, changed = augmented(tmp_path, np.random.default_rng(0).integers(10, 60, (SIDE, SIDE, 3)), "hed")

    def amounts(image):
        return np.log(image.flatten(1).T.double().numpy()) / np.log(1e-6) @ np.linalg.inv(stains)

    before, fits = amounts(plain["images"][0]), []
    for image, stain in itertools.product(changed["images"], range(3)):
        after = amounts(image)[:, stain]
        fits.append(np.polyfit(before[:, stain], after, 1))
        assert np.polyval(fits[-1], before[:, stain]) == pytest.approx(after, abs=1e-5)
    scale, shift = np.abs(np.array(fits) - [1, 0]).max(0)
    assert 0.04 < scale < 0.05 and 0.02 < shift < 0.03


# For each step: the matrix that it should have drawn, with the free numbers taken from a fitted one; and the most by
# which an entry may differ from the identity's.
AFFINE_STEPS = {
    "mirror": (lambda m: [[np.sign(m[0, 0]), 0, 0], [0, np.sign(m[1, 1]), 0]], 2),
    "translate": (lambda m: [[1, 0, m[0, 2]], [0, 1, m[1, 2]]], 0.05),
    "scale": (lambda m: [[m[0, 0], 0, 0], [0, m[1, 1], 0]], 0.2),
    "zoom": (lambda m: [[m[0, 0], 0, 0], [0, m[0, 0], 0]], 0.2),
    "shear": (lambda m: [[1, m[0, 1], 0], [m[1, 0], 1, 0]], 0.1),
    "rotate": (lambda m: np.array([[m[0, 0], -m[1, 0], 0], [m[1, 0], m[0, 0], 0]]) / np.hypot(*m[:, 0]), 2),
}


def tile_of_places():
    """Red is 4 times a pixel's column and green 4 times its row, so a warped copy shows where each pixel came from."""
    y, x = np.indices((SIDE, SIDE))
    return np.dstack([4 * x, 4 * y, np.random.default_rng(0).integers(0, 256, (SIDE, SIDE))])


def sources_of(images):
    """[N, H, W, 2]: the x and y in -1..1 that copies of `tile_of_places` were sampled at."""
    return (images[:, :2].permute(0, 2, 3, 1).double() * 255 / 4 + 0.5) * 2 / SIDE - 1


@pytest.mark.parametrize("step", AFFINE_STEPS)
def test_a_spatial_step_is_pytorchs_warp_by_a_matrix_of_its_form(tmp_path, step):
    form, reach = AFFINE_STEPS[step]
    plain, changed = augmented(tmp_path, tile_of_places(), step)

    def middle(sources):
        return sources[16:48, 16:48].flatten(0, 1).numpy()

    places = np.c_[middle(sources_of(plain["images"])[0]), np.ones(32 * 32)]
    fitted = [np.linalg.lstsq(places, middle(sources))[0].T for sources in sources_of(changed["images"])]
    matrices = torch.tensor(np.array([form(matrix) for matrix in fitted]), dtype=torch.float)
    assert reach / 2 < (matrices - torch.eye(2, 3)).abs().max() <= reach

    grid = functional.affine_grid(matrices, list(plain["images"].shape), align_corners=False)
    images = functional.grid_sample(plain["images"], grid, align_corners=False)
    ids = functional.grid_sample(plain["ids"][:, None].float(), grid, "nearest", align_corners=False)[:, 0]
    assert (changed["images"] - images).abs().max() < 1e-3
    assert (changed["ids"] != ids).float().mean() < 1e-3


def test_the_elastic_step_moves_pixels_as_far_and_as_smoothly_as_blurred_noise(tmp_path):
    plain, changed = augmented(tmp_path, tile_of_places(), "elastic", alpha=[30, 10], sigma=2)
    moves = (sources_of(changed["images"]) - sources_of(plain["images"])).numpy()
    noise = np.random.default_rng(0).uniform(-1, 1, (64, SIDE, SIDE, 2))
    expected = ndimage.gaussian_filter(noise, (0, 2, 2, 0)) * [30 / SIDE, 10 / SIDE]

    def spread_and_slope(moves):
        inner = moves[:, 8:-8, 8:-8]
        return np.r_[inner.std((0, 1, 2)), np.diff(inner, axis=1).std((0, 1, 2))]

    assert spread_and_slope(moves) == pytest.approx(spread_and_slope(expected), rel=0.1)


def test_tiles_are_drawn_by_their_share_of_each_classs_pixels(tmp_path):
    labels = np.zeros((3, 32, 32, 2), np.uint8)
    labels[0, :8, :8], labels[1, :8, :24], labels[1, 16:20, :4] = (1, 1), (1, 1), (2, 2)
    np.save(tmp_path / "labels.npy", labels)
    np.save(tmp_path / "images.npy", np.arange(3, dtype=np.uint8)[:, None, None, None] * np.ones((32, 32, 3), np.uint8))
    config = tiny_hover(tmp_path) | {"data.split": "none", "augment": [], "train.batch_size": 50}
    drawn = torch.cat([batch["images"][:, 0, 0, 0] for batch in first_batches(config, 20)]).mul(255).round().long()

    pixels = np.array([np.bincount(tile[..., 1].ravel(), minlength=3) for tile in labels])
    weights = (pixels / pixels.sum(0)).sum(1)
    assert drawn.bincount().numpy() / 1000 == pytest.approx(weights / weights.sum(), abs=0.04)


def misjudged(labels, random):
    """Each nucleus is moved by a few pixels. Some are lost, and some get the other class."""
    found = np.zeros_like(labels)
    for number, (mask, label) in enumerate(nuclei_of(labels), 1):
        if random.random() < 0.85:
            moved = ndimage.shift(mask, random.integers(-3, 4, 2), order=0) & (found[..., 0] == 0)
            found[moved] = number, label if random.random() < 0.7 else 3 - label
    return found


def nuclei_of(labels, label=None):
    """The mask and the class of each nucleus of a tile, or of those of one class."""
    masks = [labels[..., 0] == number for number in np.unique(labels[..., 0]) if number]
    return [(mask, labels[mask][0, 1]) for mask in masks if label in (None, labels[mask][0, 1])]


def panoptic_counts(truth, found, label):
    """The sum of the IoUs over a half; TP + FP/2 + FN/2, which is half of all the nuclei; and the true nuclei."""
    truth, found = nuclei_of(truth, label), nuclei_of(found, label)
    overlaps = [(a & b).sum() / (a | b).sum() for a, _ in truth for b, _ in found]
    return sum(overlap for overlap in overlaps if overlap > 0.5), (len(truth) + len(found)) / 2, len(truth)


def panoptic_metrics(truth, found, tissues):
    counts = np.array([[panoptic_counts(*pair, k) for k in (None, 1, 2)] for pair in zip(truth, found, strict=True)])
    overlap, nuclei, true_nuclei = counts.transpose(2, 0, 1)
    quality = overlap / np.maximum(nuclei, 0.5)
    with_truth = np.ma.masked_where(true_nuclei == 0, quality)

    def over_tissues(of_tiles):
        return np.mean([of_tiles[tissues == tissue].mean() for tissue in set(tissues)])

    return {
        "pq": quality[:, 0].mean(),
        "mpq_plus": (overlap.sum(0) / nuclei.sum(0))[1:].mean(),
        "bpq": over_tissues(with_truth[:, 0]),
        "mpq": over_tissues(with_truth[:, 1:].mean(1)),
        "class_mpq": with_truth[:, 1:].mean(0).mean(),
    }


def pairs_by_centre(truth, found, radius):
    truth, found = nuclei_of(truth), nuclei_of(found)
    centres = [np.reshape([ndimage.center_of_mass(mask) for mask, _ in side], (-1, 2)) for side in (truth, found)]
    distances = np.linalg.norm(centres[0][:, None] - centres[1], axis=2)
    rows, columns = linear_sum_assignment(np.where(distances < radius, distances, 1000))
    return [(truth[t], found[f]) for t, f in zip(rows, columns, strict=True) if distances[t, f] < radius]


def hausdorff(a, b):
    a, b = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) for mask in (a, b))
    return max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])


def detection_metrics(truth, found, radius):
    pairs = [pair for tile in zip(truth, found, strict=True) for pair in pairs_by_centre(*tile, radius)]
    paired = Counter((a, b) for (_, a), (_, b) in pairs)
    true_counts, found_counts = (Counter(k for tile in side for _, k in nuclei_of(tile)) for side in (truth, found))

    by_class = []
    for label, other in [(1, 2), (2, 1)]:
        hits = paired[label, label]
        cells = [hits, true_counts[label] - hits, found_counts[label] - hits, paired[other, other]]
        scorers = (metrics.f1_score, metrics.balanced_accuracy_score, metrics.matthews_corrcoef)
        by_class.append([score([1, 1, 0, 0], [1, 0, 1, 0], sample_weight=cells) for score in scorers])

    return dict(zip(("f1", "balanced_accuracy", "mcc"), np.mean(by_class, 0), strict=True)) | {
        "binary_f1": 2 * len(pairs) / (true_counts.total() + found_counts.total()),
        "dice": np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for (a, _), (b, _) in pairs]),
        "hausdorff": np.mean([hausdorff(a, b) for (a, _), (b, _) in pairs]),
    }


def central_counts(side):
    return [[len(nuclei_of(tile[4:-4, 4:-4], label)) for label in (1, 2)] for tile in side]


@pytest.mark.quick
@pytest.mark.parametrize("radius", [6, 2.5])
def test_score_follows_the_definitions_of_conic_and_pannuke(tmp_path, radius):
    random, truth = np.random.default_rng(0), tiles(9)[1]
    found = np.stack([misjudged(tile, random) for tile in truth])
    truth[0] = truth[1] = found[1] = found[2] = 0  # A tile has only false nuclei, one has none, and one only missed.
    truth[3][truth[3][..., 1] == 2] = 0
    tissues = np.array(["lung"] * 4 + ["colon"] * 2 + ["skin"] * 3)
    for name, array in {"truth": truth, "found": found, "types": tissues}.items():
        np.save(tmp_path / f"{name}.npy", array)

    expected = panoptic_metrics(truth, found, tissues) | detection_metrics(truth, found, radius)
    expected["count_r2"] = metrics.r2_score(central_counts(truth), central_counts(found))
    scored = result("score", "nuclei", tmp_path / "truth.npy", tmp_path / "found.npy", {"eval.f1_radius": radius})
    assert {name: scored["metrics"][name] for name in expected} == pytest.approx(expected, abs=1e-9)
