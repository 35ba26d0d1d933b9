"""`model.pretrained` from each kind of source, and every backbone against timm and torchvision."""

import argparse
import hashlib
import json
import os
import zipfile

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
import yaml
from boxes import put, save_coco, scenes, tiny_detr
from chemistry import save_table
from images import save_arrays, save_folders, tiny
from mock_services import serving
from program import refusal, relative_error, result, run, table, train
from safetensors.torch import load_file, save_file

WRAP = {"train.duration": "0 steps"}
TIMM = {
    "resnet18": "resnet18",
    "convnext_tiny": "convnext_tiny",
    "convnextv2_atto": "convnextv2_atto",
    "mobilenet_v2": "mobilenetv2_100",
    "mobilenet_v3_small": "mobilenetv3_small_100",
    "mobilenet_v3_large": "mobilenetv3_large_100",
    "efficientnet_b0": "efficientnet_b0",
    "efficientnet_b1": "efficientnet_b1",
}


@pytest.mark.parametrize("name", TIMM)
def test_timms_weights_give_timms_outputs_here_and_in_torchvision(tmp_path, name):
    torch.manual_seed(0)
    data, theirs = save_arrays(tmp_path / "data", size=32, train=3, val=3), timm.create_model(TIMM[name], num_classes=3)
    images = (torch.tensor(np.load(data / "val_images.npy")).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    with torch.no_grad():
        for parameter in theirs.parameters():
            if parameter.dim() == 1:
                parameter.uniform_(0.1, 0.5)
        if "convnextv2" in name:
            theirs.get_classifier().weight.mul_(20)  # Or all images would get nearly the same answer.
        for module in theirs.modules():
            module.momentum = 1.0
        theirs(torch.randn(16, 3, 32, 32) + images[0])
        expected = theirs.eval()(images).softmax(1).numpy()
    save_file(theirs.state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}))
    config = {"task": "classification", "data.path": data, "model": {"name": name, "pretrained": str(tmp_path)}}
    run("eval", train(tmp_path / "run", config, WRAP), "--out", tmp_path / "out")
    found = [[float(row[f"p_{k}"]) for k in range(3)] for row in table(tmp_path / "out/predictions.csv")]
    assert np.array(found) == pytest.approx(expected, abs=1e-4)
    assert np.ptp(expected, axis=0).max() > 1e-3
    make = timm.create_model if "convnextv2" in name else torchvision.models.get_model
    again = make(name, num_classes=3).eval()
    again.load_state_dict(load_file(tmp_path / "run/best.safetensors"))
    assert again(images).softmax(1).detach().numpy() == pytest.approx(expected, abs=1e-4)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A config, a run of it that has moved every tensor, and that run's weights."""
    folder = tmp_path_factory.mktemp("source")
    config = tiny(save_folders(folder / "data", 12)) | {"data.split": "none", "train.batch_size": 4}
    train(folder / "run", config, {"train.duration": "2 steps", "seed": 5})
    return config, folder / "run", weights_of(folder / "run")


def weights_of(run):
    return {name: tensor for name, tensor in load_file(run / "best.safetensors").items() if tensor.is_floating_point()}


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("options", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 4}])
def test_a_checkpoint_of_torch_save_loads_and_runs_nothing(tmp_path, source, options):
    config, _, weights = source
    state = torch.nn.Module().state_dict()
    state.update(
        {
            f"module.{name}": torch.nn.Parameter(t.double().transpose(0, -1).contiguous().transpose(0, -1))
            for name, t in weights.items()
        }
    )
    extras = {
        "args": argparse.Namespace(lr=0.1, big=2**70),
        "best": np.float64(0.5),
        "seen": {1, 2},
        "loss": torch.ones(()),
    }
    torch.save({"state_dict": state, "evil": Payload(tmp_path / "ran")} | extras, tmp_path / "w.pth", **options)
    assert (
        relative_error(
            weights_of(train(tmp_path / "run", config, WRAP, {"model.pretrained": tmp_path / "w.pth"})), weights
        )
        == 0
    )
    assert not (tmp_path / "ran").exists()


def test_weights_that_cannot_be_used_are_never_a_start_from_scratch(tmp_path, source):
    config, _, weights = source
    torch.save(torch.nn.Linear(2, 2), tmp_path / "module.pt")
    torch.save(weights, tmp_path / "whole.pt")
    torch.save(weights | {"fc.bias": torch.full((3,), torch.nan)}, tmp_path / "nan.pt")
    torch.save({"a": torch.ones(2)}, tmp_path / "other.pt")
    (tmp_path / "page.pt").write_text("<html>")
    with zipfile.ZipFile(tmp_path / "whole.pt") as whole, zipfile.ZipFile(tmp_path / "short.pt", "w") as short:
        for name in whole.namelist():
            short.writestr(name, whole.read(name)[: -4 if name.endswith("data/0") else None])
    for name, words in {
        "absent.pt": "absent.pt does not exist",
        "module.pt": "torch.save(model.state_dict()",
        "nan.pt": "fc.bias is not finite",
        "other.pt": "holds another network",
        "page.pt": "neither a safetensors file nor",
        "short.pt": "may be cut short",
    }.items():
        assert words in refusal("train", config, {"model.pretrained": tmp_path / name}, "--out", tmp_path / "run")
    assert "where [3] is needed" in refusal("check", config, {"model.pretrained": source[1], "model.width": 3})
    assert "has no default weights" in refusal("check", config, {"model.pretrained": True})
    assert not (tmp_path / "run").exists()


def test_a_run_gives_its_normalisation_and_the_classes_that_are_shared(tmp_path, source):
    config, origin, weights = source
    other = config | {
        "data.path": save_folders(tmp_path / "data", 12, ["ant", None, "Dog"], seed=1),
        "model.pretrained": origin,
    }
    told = run("train", other, WRAP, "--out", tmp_path / "run").stderr
    report = json.loads((tmp_path / "run/pretrained.json").read_text())
    assert (report["reset"], report["left_over"], report["classes_by_name"]) == (["fc.bias", "fc.weight"], [], ["Dog"])
    assert f"{len(weights) - 2} tensors loaded" in told
    assert torch.equal(weights_of(tmp_path / "run")["fc.weight"][0], weights["fc.weight"][1])
    means = [
        yaml.safe_load((folder / "config.yaml").read_text())["data"]["mean"] for folder in (origin, tmp_path / "run")
    ]
    assert means[0] == means[1]


def test_the_source_is_needed_only_at_the_first_launch(tmp_path, source):
    save_file(source[2], tmp_path / "w.safetensors")
    config = source[0] | {"model.pretrained": tmp_path / "w.safetensors"}
    train(tmp_path / "run", config, {"train.duration": "1 step"})
    (tmp_path / "w.safetensors").unlink()
    assert result("train", config, {"train.duration": "2 steps"}, "--out", tmp_path / "run")["step"] == 2
    assert result("eval", tmp_path / "run", "--split", "train")["samples"] == 12


def test_a_classifier_becomes_a_frozen_backbone(tmp_path, source):
    config = tiny_detr(save_coco(tmp_path / "data", train=list(scenes(6)))) | {"data.split": "none"}
    config |= {"model.pretrained": source[1], "model.backbone.width": 2, "train.duration": "2 steps"}
    trained = weights_of(train(tmp_path / "run", config))
    body = {name: tensor for name, tensor in source[2].items() if not name.startswith("fc")}
    moved = {name for name, tensor in body.items() if not torch.equal(trained[f"backbone.0.body.{name}"], tensor)}
    assert moved == {
        name for name, tensor in body.items() if tensor.dim() == 4 and name[:6] in ("layer2", "layer3", "layer4")
    }


def test_a_detector_of_another_make_is_refused(tmp_path):
    config = tiny_detr(save_coco(tmp_path / "data", train=list(scenes(6)))) | {"data.split": "none"}
    config |= {"model.pretrained": train(tmp_path / "run", config, WRAP)}
    assert "had 2 for heads, and this model has 4" in refusal("check", config, {"model.heads": 4})
    assert "had false for dilation, and this model has true" in refusal("check", config, "model.backbone.dilation=true")
    config |= {"model.partial_weights": True}
    assert "which is frozen and so would stay random" in refusal("check", config, {"model.backbone.name": "resnet14"})


def test_a_graph_network_starts_from_another(tmp_path):
    config = {"task": "graph", "model": {"name": "gine", "width": 8, "layers": 2}, "data.split": "none"}
    first = train(
        tmp_path / "first", config, {"data.path": save_table(tmp_path / "a.csv", "weight"), "train.duration": "2 steps"}
    )
    second = train(
        tmp_path / "second",
        config,
        WRAP,
        {"data.path": save_table(tmp_path / "b.csv", "amine"), "model.pretrained": first},
    )
    assert relative_error(weights_of(second), weights_of(first)) == 0


@pytest.fixture
def hub(tmp_path, source):
    """A hub on loopback with the one model lab/net. Like the real one, it sends downloads on to another address."""
    files = {"model.safetensors": safetensors.torch.save(source[2]), "config.json": b"{}"}
    tokens = []

    def store(method, path, headers, body):
        tokens.append(headers["Authorization"])
        return 200, {}, files[path[1:]]

    def redirect(method, path, headers, body):
        tokens.append(headers["Authorization"])
        if not path.startswith("/lab/net/resolve/main/"):
            return 401, {}, b""
        name = path.rsplit("/", 1)[1]
        facts = {"X-Linked-Etag": f'"{hashlib.sha256(files[name]).hexdigest()}"', "X-Linked-Size": len(files[name])}
        return 302, facts | {"X-Repo-Commit": 40 * "a", "Location": f"{storage}/{name}"}, b""

    with serving(redirect) as address, serving(store) as storage:
        variables = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "hub")}
        yield os.environ | variables | {"HF_TOKEN": "secret", "HF_HUB_OFFLINE": "0"}, tokens


def test_a_hub_model_is_fetched_once_into_the_standard_cache(tmp_path, source, hub):
    (environment, tokens), config = hub, source[0] | {"model.pretrained": "lab/net"}
    offline = environment | {"HF_HUB_OFFLINE": "Yes"}
    assert "HF_HUB_OFFLINE is set" in refusal("check", config, env=offline)
    run("train", config, WRAP, "--out", tmp_path / "run", "--ranks", 2, env=environment)
    assert relative_error(weights_of(tmp_path / "run"), source[2]) == 0
    assert tokens == ["Bearer secret", None] * 2  # Each file is asked for once, and only the hub gets the token.
    assert result("check", config, env=offline)["pretrained"]["reset"] == []
    put(tmp_path / "packages/huggingface_hub.py", "raise SystemExit('a cached model needs no Python')")
    run("check", config, env=environment | {"PYTHONPATH": str(tmp_path / "packages")})
    cached = huggingface_hub.try_to_load_from_cache("lab/net", "model.safetensors", cache_dir=tmp_path / "hub")
    assert relative_error(load_file(cached), source[2]) == 0
    assert "offers no such model" in refusal("check", config | {"model.pretrained": "lab/nett"}, env=environment)
