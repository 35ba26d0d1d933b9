"""What RMSprop, LAMB and Muon must keep beyond their formulas, which test_against_pytorch.py checks."""

import fnmatch

import pytest
import torch
from boxes import save_coco, scenes, tiny_detr
from cells import save_tiles, tiny_hover
from chemistry import save_table
from chemistry import tiny as tiny_graphs
from hollow import lines, needs_hollow_gpu, on_gpu
from images import save_arrays, tiny
from muon import as_matrix, unrounded
from program import assert_same_run, records, refusal, relative_error, run, train
from safetensors.torch import load_file

OPTIMIZERS = {
    "rmsprop": {"name": "rmsprop", "lr": 0.001, "momentum": 0.9, "centered": True},
    "lamb": {"name": "lamb"},
    "muon": {"name": "muon"},
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    config = tiny(save_arrays(tmp_path_factory.mktemp("data"), train=12, val=4))
    return config | {"train.batch_size": 4, "train.micro_batch_size": 2, "train.threads": 1, "log.every": "1 step"}


def state_of(out, step):
    return load_file(out / f"checkpoints/step-{step}/state.safetensors")


def with_prefix(state, prefix):
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_run_that_is_resumed_on_two_ranks_gives_the_same_bits(tmp_path, images, name):
    config = images | {"optimizer": OPTIMIZERS[name], "schedule": "constant", "train.ema_decay": 0.9}
    config |= {"model.frozen_for": "2 steps", "eval.every": "4 steps", "train.duration": "8 steps"}
    train(tmp_path / "broken", config | {"train.duration": "4 steps"})

    assert "resumed at step 4" in run("train", config, "--out", tmp_path / "broken", "--ranks", 2).stderr
    assert_same_run(tmp_path / "broken", train(tmp_path / "unbroken", config))


@needs_hollow_gpu
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_update_is_captured_and_gives_the_uncaptured_bits(tmp_path, images, name):
    config = images | {"optimizer": OPTIMIZERS[name], "train.duration": "4 steps", "train.clip_norm": 1}
    captured = on_gpu("train", config, "--out", tmp_path / "captured")
    assert lines(captured.log, "replay") and "uncaptured" not in captured.stderr

    on_gpu("train", config, {"train.capture": False}, "--out", tmp_path / "plain")
    assert_same_run(tmp_path / "captured", tmp_path / "plain")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_steps_that_overflow_change_neither_the_weights_nor_the_state(tmp_path, images, name):
    config = images | {"optimizer": OPTIMIZERS[name], "train.precision": "fp16", "train.loss_scale": 2**30}
    first = load_file(train(tmp_path / "first", config, {"train.duration": "0 steps"}) / "best.safetensors")
    out = train(tmp_path / "run", config, {"train.duration": "2 steps"})

    assert [record["loss_scale"] for record in records(out, "train")] == [2**30, 2**29]
    assert relative_error(load_file(out / "last.safetensors"), first) == 0
    state = with_prefix(state_of(out, 2), "optimizer/")
    assert state and not any(tensor.any() for tensor in state.values())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_defaults_learn(tmp_path, name):
    config = tiny(save_arrays(tmp_path / "data", train=48, val=24)) | {"model.width": 8, "augment": []}
    config |= {"optimizer": name, "train.batch_size": 16, "train.duration": "300 steps", "train.threads": 1}
    out = train(tmp_path / "run", config, {"eval.every": "300 steps"})

    assert records(out, "val")[-1]["accuracy"] > 0.9


def test_muon_in_bfloat16_is_as_near_to_the_exact_step_as_pytorchs(tmp_path, images, monkeypatch):
    """Two ways of rounding to bfloat16 cannot agree closely, so both are measured against the step in float64."""
    rule = {"lr": 1, "weight_decay": 0, "momentum": 0, "adjust_lr_fn": "match_rms_adamw"}
    config = images | {"optimizer": {"name": "muon", **rule}, "schedule": "constant", "train.precision": "bf16"}
    first = load_file(train(tmp_path / "first", config, {"train.duration": "0 steps"}) / "best.safetensors")
    out = train(tmp_path / "run", config, {"train.duration": "1 step"})

    # Without momentum, the mean gradient is the gradient.
    means = with_prefix(state_of(out, 1), "optimizer/exp_avg/")
    gradients = {name: as_matrix(mean).double() for name, mean in means.items() if mean.dim() == 4}
    last = load_file(out / "last.safetensors")
    ours = {name: as_matrix(last[name] - first[name]) for name in gradients}

    def pytorchs_steps():
        weights = {name: torch.zeros_like(gradient) for name, gradient in gradients.items()}
        for name, weight in weights.items():
            weight.grad = gradients[name]
        torch.optim.Muon(weights.values(), **rule).step()
        return weights

    rounded = pytorchs_steps()
    unrounded(monkeypatch)
    exact = pytorchs_steps()
    assert 0.5 < relative_error(ours, exact) / relative_error(rounded, exact) < 1.5


def detr_with_learned_positions(folder):
    data = save_coco(folder, train=list(scenes(4, size=(40, 48))), val=list(scenes(2, 1)))
    return tiny_detr(data) | {"model.positions": "learned"}


def graphs(folder, model):
    return tiny_graphs(save_table(folder / "set.csv", "logp"), model) | {"data.limit": 24, "data.split": "random"}


# For each model, a function that writes a little data and returns a config; and the matrices that AdamW is to take.
NOT_HIDDEN = {
    "detr": (
        detr_with_learned_positions,
        ["query_embed.weight", "backbone.1.*_embed.weight", "class_embed.weight", "bbox_embed.layers.2.weight"],
    ),
    "gine": (
        lambda folder: graphs(folder, "gine") | {"model.virtual_node": True},
        ["*_embedding_list.*", "*virtualnode_embedding.weight", "graph_pred_linear.weight"],
    ),
    "ptensors": (lambda folder: graphs(folder, "ptensors"), ["*_embedding_list.*", "lin.weight"]),
    "hover_next": (lambda folder: tiny_hover(save_tiles(folder, train=4, val=2)), ["heads.?.0.weight"]),
}


@pytest.mark.parametrize("model", NOT_HIDDEN)
def test_muon_leaves_embeddings_and_output_layers_to_adamw(tmp_path, model):
    make_config, patterns = NOT_HIDDEN[model]
    settings = {"optimizer": "muon", "train.batch_size": 4, "train.duration": "1 step"}
    out = train(tmp_path / "run", make_config(tmp_path) | settings)

    squares = with_prefix(state_of(out, 1), "optimizer/exp_avg_sq/")  # Only AdamW fills these.
    matrices = [name for name, square in squares.items() if square.dim() > 1]
    expected = {name for pattern in patterns for name in fnmatch.filter(matrices, pattern)}
    assert all(fnmatch.filter(matrices, pattern) for pattern in patterns)
    assert {name for name in matrices if squares[name].any()} == expected < set(matrices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adamw": {"match": "conv1.wieght"}}, "did you mean 'conv1.weight'?"),
        ({"ns_coefficients": [1.5, -0.5]}, "optimizer.ns_coefficients: give three numbers"),
    ],
)
def test_muon_refuses_wrong_options(tmp_path, images, options, message):
    assert message in refusal("train", images, {"optimizer": {"name": "muon", **options}}, "--out", tmp_path)
