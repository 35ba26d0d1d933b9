"""The parts of the large pre-training recipes: each against PyTorch, and all together under kills and ranks."""

import os
import signal

import affnet
import numpy as np
import pytest
import timm
import torch
from images import make_images, save_arrays
from program import (
    assert_same_run,
    first_batches,
    nearly,
    records,
    refusal,
    relative_error,
    result,
    run,
    start,
    summary,
    table,
    train,
    wait_for_checkpoint,
)
from replica import COUNT, assert_close, config_for, loaded, narrow_resnet10, tensors
from safetensors.torch import load_file, save_file
from sklearn.utils.class_weight import compute_class_weight
from stream import batches
from timm.utils.agc import adaptive_clip_grad
from torch.nn.functional import cross_entropy, one_hot

GRADIENTS = {"optimizer": {"lr": 0, "weight_decay": 0}, "train.duration": "1 step"}


def gradients_in(folder):
    state = load_file(folder / "checkpoints/step-1/state.safetensors")
    return {name.split("/")[-1]: tensor for name, tensor in state.items() if "momentum_buffer" in name}


def test_bit_has_timms_loss_and_gradients(tmp_path):
    torch.manual_seed(0)
    theirs = timm.create_model("resnetv2_50x1_bit", num_classes=3).double()
    for parameter in theirs.parameters():
        if parameter.dim() == 1:
            parameter.data.uniform_(0.2, 1)
    save_file(theirs.state_dict(), tmp_path / "timm.safetensors")
    model = {"name": "bit_r50x1", "pretrained": str(tmp_path / "timm.safetensors")}
    out = train(tmp_path / "run", config_for(tmp_path, 36), GRADIENTS, {"model": model, "train.batch_size": 2})
    (images, labels), [rows] = tensors(36), batches(COUNT, 2, 1)
    loss = cross_entropy(theirs(images[rows]), labels[rows])
    loss.backward()
    assert records(out, "train")[0]["loss"] == pytest.approx(loss.item(), rel=1e-10)
    ours, weights = gradients_in(out), load_file(out / "last.safetensors")
    partners = {
        next(n for n, w in weights.items() if w.shape == p.shape and w.equal(p)): p for p in theirs.parameters()
    }
    assert_close(ours, {name: parameter.grad for name, parameter in partners.items()})
    for file in tmp_path.rglob("*.safetensors"):
        file.unlink()


# The expansion and the widths of each model.
AFFNETS = {
    "affnet_et": (2, (32, 48, 64, 104, 144)),
    "affnet_t": (4, (32, 48, 96, 160, 192)),
    "affnet": (4, (32, 64, 128, 256, 320)),
}


def test_affnet_has_the_loss_and_gradients_of_its_pytorch_twin(tmp_path):
    out = train(tmp_path / "run", config_for(tmp_path, 72), GRADIENTS, {"model": "affnet_et", "train.batch_size": 3})
    model = loaded(affnet.network(3, *AFFNETS["affnet_et"]).double(), load_file(out / "last.safetensors"))
    (images, labels), [rows] = tensors(72), batches(COUNT, 3, 1)
    loss = cross_entropy(model(images[rows]), labels[rows])
    loss.backward()
    assert records(out, "train")[0]["loss"] == pytest.approx(loss.item(), rel=1e-10)
    assert relative_error(gradients_in(out), {name: p.grad for name, p in model.named_parameters()}) < 1e-9


@pytest.mark.parametrize("name", AFFNETS)
def test_each_affnet_has_the_weights_and_the_predictions_of_its_pytorch_twin(tmp_path, name):
    twin = affnet.network(3, *AFFNETS[name]).double()
    images = tensors(72)[0]
    for module in twin.modules():
        module.momentum = 1.0
    twin(images[4:8])  # This gives the norms statistics under which the images differ.
    save_file(twin.state_dict(), tmp_path / "twin.safetensors")

    model = {"name": name, "pretrained": str(tmp_path / "twin.safetensors")}
    config = config_for(tmp_path, 72) | {"model": model, "train.duration": "0 steps", "data.crop_fraction": 1}
    out = train(tmp_path / "run", config)
    assert summary(out)["parameters"] == sum(parameter.numel() for parameter in twin.parameters())
    np.save(tmp_path / "few.npy", make_images(COUNT, 72)[0][:2])
    run("predict", out, tmp_path / "few.npy", "--out", tmp_path)
    predicted = [[float(row[f"p_{k}"]) for k in range(3)] for row in table(tmp_path / "predictions.csv")]
    assert np.allclose(predicted, twin.eval()(images[:2]).softmax(1).detach(), rtol=1e-6, atol=0)


def test_adaptive_clipping_spared_vectors_scaled_rate_weights_and_mixing(tmp_path, narrow):
    config, first = narrow
    optimizer = {"lr": 0.4, "lr_batch_size": 32, "weight_decay": 0.1, "decay_norms_and_biases": False}
    config = config | {
        "optimizer": optimizer | {"adaptive_clip": 0.3},
        "schedule": "constant",
        "augment": [{"mixup": {"alpha": 2}}, "cutmix"],
        "loss": {"label_smoothing": 0.1, "class_weights": [1, 2, 0.5]},
    }
    out = train(tmp_path, config)

    model = loaded(narrow_resnet10(), first)
    groups = [{"params": [p for p in model.parameters() if (p.dim() > 1) == decays]} for decays in (True, False)]
    rule = torch.optim.SGD([groups[0] | {"weight_decay": 0.1}, groups[1]], lr=0.1, momentum=0.9)
    clipped = []
    for batch in first_batches(config, 20):
        rule.zero_grad()
        own = one_hot(batch["labels"], 3).double()
        targets = torch.lerp(own.roll(1, 0), own, batch["own_share"])
        weights = torch.tensor([1, 2, 0.5]).double()
        cross_entropy(model(batch["images"].double()), targets, weights, label_smoothing=0.1).backward()
        before = model.conv1.weight.grad.clone()
        adaptive_clip_grad([p for p in model.parameters() if p is not model.fc.weight], 0.3)
        clipped += (before != model.conv1.weight.grad).flatten(1).any(1).tolist()
        rule.step()
    assert set(clipped) == {False, True}
    assert_close(load_file(out / "last.safetensors"), model.state_dict())


@pytest.mark.parametrize(("ranks", "more"), [(2, {}), (3, {"model.recompute": True, "train.micro_batch_size": 4})])
def test_shared_norms_equal_one_rank_with_the_joined_batch(tmp_path, narrow, ranks, more):
    config = narrow[0] | {"train.duration": "5 steps"} | more
    joined = train(tmp_path / "joined", config)
    shared = train(tmp_path / "shared", config, {"train.sync_norm": True}, "--ranks", ranks)
    assert_close(load_file(shared / "last.safetensors"), load_file(joined / "last.safetensors"))
    assert [r["loss"] for r in records(shared)] == pytest.approx([r["loss"] for r in records(joined)], rel=1e-10)
    apart = train(tmp_path / "apart", config | {"train.micro_batch_size": 2}, "--ranks", ranks)
    assert relative_error(load_file(apart / "last.safetensors"), load_file(joined / "last.safetensors")) > 1e-3


def test_shared_norms_need_a_sample_for_each_rank(narrow):
    told = refusal("check", narrow[0] | {"train.sync_norm": True, "train.batch_size": 3}, "--ranks", 4)
    assert "fewer samples than the 4 ranks" in told


@pytest.mark.parametrize(("name", "precision"), [("efficientnet_b0", "fp32"), ("affnet_et", "bf16")])
def test_recomputing_changes_no_bit(tmp_path, name, precision):
    """EfficientNet drops branches at random, and both have running statistics."""
    config = config_for(tmp_path, 40) | {"model": name, "train.precision": precision, "train.batch_size": 4}
    runs = [
        train(tmp_path / str(on), config, {"model.recompute": on, "train.duration": "2 steps"}) for on in (False, True)
    ]
    assert_same_run(*runs)


@pytest.mark.parametrize(
    ("options", "still"),
    [
        ({"frozen_norms": True}, lambda name: "bn" in name or "downsample.1" in name),
        ({"frozen_stages": 4}, lambda name: not name.startswith("fc")),
        ({"frozen_for": "2 steps"}, lambda name: not name.startswith("fc") and "running" not in name),
    ],
)
def test_what_is_frozen_stays_as_it_was(tmp_path, narrow, options, still):
    config, first = narrow
    save_file(first, tmp_path / "start.safetensors")
    model = config["model"] | options | {"pretrained": str(tmp_path / "start.safetensors")}
    last = load_file(
        train(tmp_path / "run", config | {"model": model, "train.duration": "2 steps"}) / "last.safetensors"
    )
    names = [name for name in last if "num_batches" not in name]
    assert [name for name in names if last[name].equal(first[name])] == [name for name in names if still(name)]


def test_balanced_weights_are_scikit_learns(tmp_path):
    config, labels = config_for(tmp_path, 12), np.minimum(np.arange(COUNT) // 3, 2)
    np.save(tmp_path / "data/train_labels.npy", labels)
    config |= GRADIENTS | {"model": {"name": "resnet10", "width": 2}}
    expected = compute_class_weight("balanced", classes=np.arange(3), y=labels).tolist()
    losses = [
        records(train(tmp_path / str(number), config, {"loss": loss}))[0]["loss"]
        for number, loss in enumerate([{"balanced": True}, {"class_weights": expected}, {}])
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-12) != losses[2]


def test_other_first_weights_are_those_of_torch_nn_init(tmp_path):
    model = {"name": "affnet_et", "conv_init": "kaiming_normal", "linear_init": "trunc_normal", "linear_init_std": 0.05}
    config = config_for(tmp_path, 40) | {"model": model, "train.duration": "0 steps"}
    weights = load_file(train(tmp_path / "run", config) / "best.safetensors")
    conv = weights["conv_1x1_exp.block.conv.weight"]
    expected = torch.nn.init.kaiming_normal_(torch.empty_like(conv), mode="fan_out")
    assert conv.std().item() == pytest.approx(expected.std().item(), rel=0.02)
    assert weights["classifier.fc.weight"].std().item() == pytest.approx(0.05, rel=0.1)
    assert weights["layer_5.1.global_rep.0.filter.w1"].std().item() == pytest.approx(0.02, rel=0.1)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory, full):
    config = full | {
        "data.path": save_arrays(tmp_path_factory.mktemp("data"), train=60, val=21),
        "data.multi_scale": {"range": [8, 16], "count": 3, "multiple": 4},
        "augment": ["random_resized_crop", "flip", "rand_augment", "random_erase", "mixup", "cutmix"],
        "train.micro_batch_size": 4,
        "train.duration": "6 epochs",
        "schedule": {"warmup": "5 steps", "pace": "epoch"},
        "eval": {"every": "3 steps", "metric": "loss"},
        "checkpoint": {"keep_best": 3, "every": "1 step"},
    }
    return config, train(tmp_path_factory.mktemp("recipe"), config)


def test_the_whole_recipe_killed_on_changing_ranks(tmp_path, recipe):
    config, unbroken = recipe
    for step, ranks in [(2, 2), (8, 3), (14, 1)]:
        job = start("train", config, "--out", tmp_path, "--ranks", ranks, start_new_session=True)
        wait_for_checkpoint(job, tmp_path, step)
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
    assert_same_run(train(tmp_path, config, "--ranks", 2), unbroken)
    assert summary(unbroken)["samples"] == round(summary(unbroken)["epoch"] * 60) >= 360


@pytest.mark.parametrize(("kind", "name", "suffix"), [("raw", "average", ""), ("ema", "ema-average", "-ema")])
def test_the_k_best_are_kept_and_their_mean_is_scored(recipe, kind, name, suffix):
    folder = recipe[1]
    scores = sorted((r["loss"], r["step"]) for r in records(folder, "val") if r["weights"] == kind)
    told = summary(folder)["averages"][name]
    assert len(scores) > 3 and told["steps"] == [step for _, step in scores[:3]]
    assert len(list(folder.glob("k-best/*"))) == 6
    kept = [load_file(folder / f"k-best/step-{step}{suffix}.safetensors") for step in told["steps"]]
    for key, mean in load_file(folder / f"{name}.safetensors").items():
        if mean.is_floating_point():
            assert mean.equal((sum(weights[key].double() for weights in kept) / 3).float()), key
    assert result("eval", folder, "--weights", name)["metrics"] == nearly(told["val"], rel=1e-5)
