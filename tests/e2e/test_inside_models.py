"""Class activation maps and embeddings, against the same models in PyTorch with its hooks."""

import json

import lockstep
import numpy as np
import pytest
import timm
import torch
from boxes import save_coco, scenes, tiny_detr
from chemistry import save_table
from chemistry import tiny as tiny_graphs
from hollow import needs_hollow_gpu, on_gpu
from images import save_arrays, save_folders, tiny
from measured import save_measured, tiny_regression
from own_model import Classifier, GraphNetwork
from program import UNTRAINED, refusal, run, table, train
from safetensors.torch import load_file, save_file
from test_own_modules import exported_here

PLAIN = {"data.mean": [0.5], "data.std": [0.25], "augment": []} | UNTRAINED


def in_pytorch(model, images, map_layer, as_map, last_layer):
    """Grad-CAM of each image's likeliest class at the output of `map_layer`, and the inputs of `last_layer`."""
    seen = {}
    map_layer.register_forward_hook(lambda _, inputs, output: seen.update(map=output))
    last_layer.register_forward_pre_hook(lambda _, inputs: seen.update(embedding=inputs[0]))
    logits, classes = model.eval()((torch.tensor(images).permute(0, 3, 1, 2).contiguous() / 255 - 0.5) / 0.25).max(1)

    (gradient,) = torch.autograd.grad(logits.sum(), seen["map"])
    maps = torch.einsum("nc,nchw->nhw", as_map(gradient).mean((2, 3)), as_map(seen["map"])).relu()
    maps = (maps / maps.amax((1, 2), keepdim=True)).nan_to_num()
    return classes.tolist(), maps.detach().numpy(), seen["embedding"].detach().flatten(1).numpy()


def maps_of(out):
    (gallery,) = [f for f in json.loads((out / "figures/results.json").read_text()) if "activation" in f["title"]]
    return gallery["pictures"]


def assert_same_insides(tmp_path, out, *reference):
    images = np.load(tmp_path / "data/val_images.npy")
    classes, maps, embeddings = in_pytorch(reference[0], images, *reference[1:])
    assert maps.std() > 0.1

    pictures = maps_of(out)
    assert [picture["sample"] for picture in pictures] == [f"val_images.npy[{row}]" for row in range(len(images))]
    assert [int(picture["output"]) for picture in pictures] == classes
    assert np.array([picture["map"] for picture in pictures]) == pytest.approx(maps, abs=2e-3)

    lockstep.predict(
        out, tmp_path / "data/val_images.npy", out=tmp_path / "out", embeddings=True, eval={"batch_size": 3}
    )
    found = np.load(tmp_path / "out/embeddings.npy")
    assert found.dtype == np.float32 and found == pytest.approx(embeddings, abs=1e-4 * np.abs(embeddings).max().item())


def channels_first(maps):
    return maps


def patch_tokens(tokens):
    return tokens[:, 1:].transpose(1, 2).unflatten(2, (4, 4))


# For each: its name in timm, the image size, the layer that gives the last feature map, and the last layer.
BUILT_IN = {
    "resnet18": ("resnet18", 96, "layer4", "fc"),
    "mobilenet_v3_small": ("mobilenetv3_small_100", 96, "blocks", "classifier"),
    "convnextv2_atto": ("convnextv2_atto", 96, "stages", "head.fc"),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_backbone(tmp_path, name):
    torch.manual_seed(0)
    timm_name, size, map_layer, last_layer = BUILT_IN[name]
    model = timm.create_model(timm_name, num_classes=3)
    for module in model.modules():
        module.momentum = 1.0
    model(torch.randn(4, 3, size, size))  # The norms get statistics that keep the activations alive.
    save_file(model.state_dict(), tmp_path / "model.safetensors")

    config = tiny(save_arrays(tmp_path / "data", size=size, train=3, val=4)) | PLAIN
    out = train(tmp_path / "run", config | {"model": {"name": name, "pretrained": str(tmp_path / "model.safetensors")}})
    layers = dict(model.named_modules())
    assert_same_insides(tmp_path, out, model, layers[map_layer], channels_first, layers[last_layer])


@pytest.mark.parametrize(
    ("name", "map_layer", "as_map", "last_layer"),
    [("test_vit", "blocks.5.norm1", patch_tokens, "head"), ("test_efficientnet", "bn2", channels_first, "classifier")],
)
def test_a_timm_model(tmp_path, name, map_layer, as_map, last_layer):
    config = tiny(save_arrays(tmp_path / "data", size=64, train=3, val=4)) | PLAIN | {"model": {"timm": name}}
    out = train(tmp_path / "run", config | exported_here(tmp_path, config))
    model = timm.create_model(name, num_classes=3, **({"img_size": 64} if "vit" in name else {}))
    model.load_state_dict(lockstep.Run(out).state_dict())
    layers = dict(model.named_modules())
    assert_same_insides(tmp_path, out, model, layers[map_layer], as_map, layers[last_layer])


def test_a_users_classifier(tmp_path):
    torch.manual_seed(0)
    model = Classifier(3, width=8)
    lockstep.save_model(model, torch.zeros(2, 3, 32, 32), tmp_path / "own.pt")
    config = tiny(save_arrays(tmp_path / "data", size=32, train=3, val=4)) | PLAIN | {"model": tmp_path / "own.pt"}
    assert_same_insides(tmp_path, train(tmp_path / "run", config), model, model.trunk, channels_first, model.head)


def test_embeddings_follow_the_tables_rows_on_any_ranks_and_join_in_an_ensemble(tmp_path):
    save_measured(tmp_path / "data", train=12, val=4)
    first, second = (
        train(tmp_path / f"run{n}", tiny_regression(tmp_path / "data"), UNTRAINED, {"seed": n}) for n in (0, 1)
    )
    arguments = [first, tmp_path / "data/images", "eval.batch_size=3", "--embeddings"]
    run("predict", *arguments, "--ranks", 2, "--out", tmp_path / "one")
    run("predict", *arguments, "--ensemble", second, "--out", tmp_path / "both")
    one, both = (np.load(tmp_path / name / "embeddings.npy") for name in ("one", "both"))
    assert both.shape == (16, 64) and (both[:, :32] == one).all()

    weights, data = (
        load_file(first / "best.safetensors"),
        json.loads((first / "run.json").read_text())["config"]["data"],
    )
    red = (one @ weights["fc.weight"][0].numpy() + weights["fc.bias"][0].item()) * data["target_std"][0]
    predicted = [float(row["red"]) for row in table(tmp_path / "one/predictions.csv")]
    assert red + data["target_mean"][0] == pytest.approx(predicted, abs=1e-6) and np.ptp(predicted) > 1e-3

    (tmp_path / "one/predictions.csv").unlink()
    assert "for another input" in refusal("predict", second, tmp_path / "data/val.csv", "--out", tmp_path / "one")
    run("predict", second, tmp_path / "data/images", "--out", tmp_path / "one")
    assert not (tmp_path / "one/embeddings.npy").exists()


@pytest.mark.parametrize(("model", "last_layer"), [("gine", "graph_pred_linear"), ("ptensors", "lin"), ("own", "head")])
def test_a_graphs_embedding_gives_its_prediction_and_an_unreadable_one_has_none(tmp_path, model, last_layer):
    config = tiny_graphs(save_table(tmp_path / "set.csv", "logp")) | UNTRAINED | {"data.split": "random"}
    config["model"] = {"name": model, "width": 8, "layers": 2}
    if model == "own":
        config["model"] = tmp_path / "own.pt"
        lockstep.save_model(GraphNetwork(1, 8), lockstep.example_graphs(), config["model"])
    out = train(tmp_path / "run", config)
    (tmp_path / "new.csv").write_text("smiles\nCCO\nnot a molecule\nc1ccccc1N\n")
    run("predict", out, tmp_path / "new.csv", "--embeddings", "--out", tmp_path / "out")

    weights, data = load_file(out / "best.safetensors"), json.loads((out / "run.json").read_text())["config"]["data"]
    embeddings = np.load(tmp_path / "out/embeddings.npy")
    outputs = embeddings @ weights[f"{last_layer}.weight"][0].numpy() + weights[f"{last_layer}.bias"].item()
    predicted = [float(row["logp"] or "nan") for row in table(tmp_path / "out/predictions.csv")]
    assert outputs * data["target_std"][0] + data["target_mean"][0] == pytest.approx(predicted, abs=1e-4, nan_ok=True)
    assert np.isnan(embeddings).all(1).tolist() == [False, True, False]


def test_a_detector_has_no_embeddings(tmp_path):
    data = save_coco(tmp_path / "data", train=list(scenes(4)), val=list(scenes(2, 1)))
    out = train(tmp_path / "run", tiny_detr(data), UNTRAINED)
    assert "--embeddings is for" in refusal("predict", out, data / "val2017", "--embeddings", "--out", tmp_path / "out")


@needs_hollow_gpu
def test_on_a_gpu_there_are_maps_embeddings_and_an_estimate_of_its_memory(tmp_path):
    config = tiny(save_folders(tmp_path / "data", 30)) | {"train.batch_size": 4, "train.duration": "4 steps"}
    assert "on the GPU" in on_gpu("check", config).stderr
    assert "the report" not in on_gpu("train", config, "--out", tmp_path / "run").stderr and maps_of(tmp_path / "run")
    on_gpu("predict", tmp_path / "run", tmp_path / "data/cat", "--embeddings", "--out", tmp_path / "out")
    assert np.load(tmp_path / "out/embeddings.npy").shape == (10, 16)
