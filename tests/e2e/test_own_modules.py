"""Users' modules and timm's, against the same modules in PyTorch."""

import json
import os
import shutil
import signal
import zipfile

import lockstep
import numpy as np
import pytest
import timm
import torch
from areas import save_scenes, tiny_unet
from boxes import put, save_coco, scenes, tiny_detr
from cells import save_tiles, tiny_hover
from chemistry import save_table
from images import save_arrays, save_marked, tiny
from lockstep.own import from_timm
from own_model import Backbone, Classifier, GraphNetwork, PolyLoss, save_all
from program import (
    REPOSITORY,
    assert_same_run,
    records,
    refusal,
    relative_error,
    result,
    start,
    train,
    wait_for_checkpoint,
)
from replica import COUNT, assert_close, config_for, loaded, tensors
from safetensors.torch import load, load_file, save_file
from stream import batches
from torch import Tensor, nn
from torch_geometric import nn as geometric

# At rate 0 the weights stay as they are, and the first velocity is the gradient.
ONE_GRADIENT = {"optimizer": {"name": "sgd", "lr": 0, "weight_decay": 0}, "train.duration": "1 step"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    save_all(folder := tmp_path_factory.mktemp("modules"), width=4)
    return folder


def weights_in(path):
    with zipfile.ZipFile(path) as archive:
        return load(archive.read("tensors.safetensors"))


def assert_same_gradient(out, model, loss):
    loss.backward()
    assert records(out, "train")[0]["loss"] == pytest.approx(loss.item(), rel=1e-10)
    state = load_file(out / "checkpoints/step-1/state.safetensors")
    wanted = {name: parameter.grad for name, parameter in model.named_parameters()}
    assert relative_error({name: state[f"optimizer/momentum_buffer/{name}"] for name in wanted}, wanted) < 1e-9


def exported_here(folder, config):
    """Exports a config's timm model in this process, which saves importing timm in another.

    A stand-in for Python fails with the recipe that it was given, which lockstep then reports.
    """
    stand_in = put(folder / "python", '#!/bin/sh\necho "$4"; exit 1\n')
    stand_in.chmod(0o755)
    told = refusal("check", config, env=os.environ | {"LOCKSTEP_PYTHON": str(stand_in)})
    (folder / "exported.pt").write_bytes(from_timm.make(json.loads(told[told.index("{") :])))
    return {"model.file": folder / "exported.pt"}


@pytest.mark.parametrize("name", ["test_vit", "regnetx_002", "test_nfnet", "efficientvit_m0", "mobilevit_xxs"])
def test_a_timm_model_has_pytorchs_gradients_and_loads_back(tmp_path, name):
    config = config_for(tmp_path, 64) | ONE_GRADIENT | {"model.timm": name, "train.batch_size": 3}
    out = train(tmp_path / "run", config, exported_here(tmp_path, config))
    sized = {"img_size": 64} if name in ("test_vit", "efficientvit_m0") else {}
    model = loaded(timm.create_model(name, num_classes=3, **sized).double(), lockstep.Run(out).state_dict())
    images, labels = tensors(64)
    [rows] = batches(COUNT, 3, 1)
    assert_same_gradient(out, model, nn.functional.cross_entropy(model(images[rows]), labels[rows]))


def test_a_timm_model_takes_weights_of_another_size_and_outlives_the_cache(tmp_path):
    source = timm.create_model("test_vit", img_size=96)
    save_file(source.state_dict(), tmp_path / "vit.safetensors")
    config = config_for(tmp_path, 32) | {"model": {"timm": "test_vit", "pretrained": str(tmp_path / "vit.safetensors")}}
    out = train(tmp_path / "run", config, {"train.duration": "0 steps"})
    wanted = timm.layers.resample_abs_pos_embed(source.pos_embed, [2, 2])
    assert_close({"p": load_file(out / "best.safetensors")["pos_embed"]}, {"p": wanted}, 1e-6)
    shutil.move(lockstep.Run(out).config["model"]["file"], tmp_path / "aside")
    assert "exporting" not in start("train", {"train.duration": "1 step"}, "--out", out).communicate()[1]
    assert len(records(out, "train")) == 1
    assert "test_vit" in refusal("check", config | {"model": {"timm": "test_vitt"}})
    assert "not both" in refusal("check", config | {"model": {"timm": "test_vit", "name": "resnet18"}})


def test_twenty_steps_of_an_own_model_and_loss_equal_pytorchs(tmp_path, files):
    model = Classifier(3, 4, dropout=0)
    model.trunk[0][0].weight.requires_grad_(False)
    lockstep.save_model(model, torch.zeros(1, 3, 12, 12), tmp_path / "net.pt")
    (tmp_path / "config.yaml").write_text(f"model: {{name: net.pt}}\nloss: {files / 'loss.pt'}\nschedule: constant\n")
    steps = {"train.batch_size": 8, "train.duration": "20 steps"}
    out = train(tmp_path / "run", tmp_path / "config.yaml", config_for(tmp_path, 12), steps)
    optimizer = torch.optim.SGD(model.double().parameters(), lr=0.05, momentum=0.9, weight_decay=5e-4)
    images, labels = tensors(12)
    for rows in batches(COUNT, 8, 20):
        optimizer.zero_grad()
        PolyLoss()(model(images[rows].contiguous()), labels[rows]).mean().backward()
        optimizer.step()
    assert_close(lockstep.Run(out).state_dict(), model.state_dict())
    scored = lockstep.evaluate(out, split="train")["loss"]
    assert scored == pytest.approx(PolyLoss()(model.eval()(images.contiguous()), labels).mean().item(), rel=1e-9)


class Squares(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("factor", torch.tensor(0.5))

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.factor * (outputs - targets).square()


def save_squares(path):
    return lockstep.save_model(Squares(), (torch.randn(4, 2), torch.randn(4, 2)), path)


def test_an_own_loss_of_several_labels_sees_only_the_known_ones(tmp_path):
    marks = save_marked(tmp_path / "data", train=6)["train"]
    model = Classifier(3, 4, dropout=0)
    config = {"task": "classification", "data": {"path": str(tmp_path / "data"), "split": "none"}, "augment": []}
    for parameter in model.head.parameters():
        nn.init.zeros_(parameter)
    config |= {"model": lockstep.save_model(model, torch.zeros(2, 3, 12, 12), tmp_path / "net.pt")}
    out = train(
        tmp_path / "run", config, ONE_GRADIENT, {"loss": save_squares(tmp_path / "l.pt"), "train.batch_size": 6}
    )
    assert records(out, "train")[0]["loss"] == pytest.approx(0.5 * marks[marks >= 0].mean())


def test_an_own_graph_network_has_the_gradients_of_the_graphs_without_padding(tmp_path):
    """TU files: paths of 1 to 6 nodes, with two attributes a node and one an edge."""
    random, sizes = np.random.default_rng(0), torch.arange(1, 7)
    node_graph = torch.repeat_interleave(sizes)
    pairs = torch.tensor([(i, i + 1) for i in range(20) if node_graph[i] == node_graph[i + 1]])
    nodes, edges = (torch.tensor(random.integers(1, 64, shape) / 64) for shape in [(21, 2), (len(pairs), 1)])
    pairs, edges, targets = torch.cat([pairs, pairs.flip(1)]), edges.repeat(2, 1), torch.tensor(random.random((6, 1)))
    columns = {"A": pairs + 1, "graph_indicator": node_graph + 1, "node_attributes": nodes, "edge_attributes": edges}
    columns |= {"node_labels": node_graph * 0, "edge_labels": pairs[:, 0] * 0, "graph_attributes": targets}
    (tmp_path / "data").mkdir()
    for name, values in columns.items():
        np.savetxt(tmp_path / f"data/P_{name}.txt", values, "%.17g", ", ")
    model = GraphNetwork(1, 4, node_features=3, edge_features=2)
    config = {"task": "graph", "data": {"path": str(tmp_path / "data"), "split": "none"}, **ONE_GRADIENT}
    config |= {"data.target_mean": 0, "data.target_std": 1, "train.precision": "fp64", "train.batch_size": 6}
    config |= {"model": lockstep.save_model(model, lockstep.example_graphs(3, 2), tmp_path / "net.pt")}
    out = train(tmp_path / "run", config, {"loss": save_squares(tmp_path / "loss.pt")})

    class Unmasked(nn.BatchNorm1d):
        def forward(self, x, _):
            return super().forward(x)

    for layer in model.layers:
        layer.norm = Unmasked(4)
    nodes, edges = (nn.functional.pad(rows, (1, 0), value=1) for rows in (nodes, edges))
    outputs = model.double()(lockstep.GraphBatch(nodes, edges, pairs.T, node_graph, None, None, 6))
    assert_same_gradient(out, model, Squares()(outputs, targets).mean())
    assert_close(lockstep.Run(out).state_dict(), model.state_dict())


class Geometric(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layers = nn.ModuleList(layer(inputs, 16) for inputs in (174, 16))
        self.head = nn.Linear(16, 1)

    def forward(self, batch):
        x = batch.nodes
        for layer in self.layers:
            x = layer(x, batch.edge_index, *[batch.edges] * bool(getattr(layer, "edge_dim", 0))).relu()
        return self.head(geometric.global_add_pool(x, batch.node_graph, batch.graphs))


@pytest.mark.parametrize("name", ["GCNConv", "GATConv", "GATv2Conv", "TransformerConv"])
def test_a_layer_of_pytorch_geometric_learns_molecules(tmp_path, name):
    torch.manual_seed(0)
    options = {} if name == "GCNConv" else {"edge_dim": 13, "heads": 2, "concat": False, "dropout": 0.1}
    model = Geometric(lambda inputs, outputs: getattr(geometric, name)(inputs, outputs, **options))
    config = {"task": "graph", "data": {"path": str(save_table(tmp_path / "set.csv", "weight")), "split": "random"}}
    config |= {"model": lockstep.save_model(model, lockstep.example_graphs(), tmp_path / "net.pt")}
    config |= {"optimizer.lr": 0.01, "train": {"duration": "500 steps", "batch_size": 16, "threads": 1}}
    out = train(tmp_path / "run", config, {"eval.every": "never"})
    assert result("eval", out, "--split", "train")["metrics"]["r2"] > 0.8


def configs(folder, files):
    boxes = {name: list(scenes(count, size=(64, 64))) for name, count in {"train": 8, "val": 3}.items()}
    backbone = {"model.backbone": {"name": str(files / "backbone.pt"), "width": None}}
    images = {"task": "classification", "data.path": save_arrays(folder / "images", train=20, val=6)}
    graphs = {"task": "graph", "data.path": save_table(folder / "set.csv", "logp"), "model": files / "graphs.pt"}
    return {
        "classifier": images | {"model": files / "classifier.pt", "loss": files / "loss.pt", "train.precision": "bf16"},
        "detector": tiny_detr(save_coco(folder / "boxes", **boxes)) | backbone | {"loss": files / "loss.pt"},
        "segmenter": tiny_hover(save_tiles(folder / "tiles", train=5, val=2)) | backbone | {"loss": files / "loss.pt"},
        "unet": tiny_unet(save_scenes(folder / "scenes", train=5, val=2)) | backbone | {"loss": files / "loss.pt"},
        "graphs": graphs | {"loss": save_squares(folder / "squares.pt")},
    }


@pytest.mark.parametrize("name", ["classifier", "detector", "segmenter", "unet", "graphs"])
def test_a_kill_other_ranks_and_the_loss_of_the_files_leave_the_same_bits(tmp_path, files, name):
    config = configs(tmp_path, shutil.copytree(files, tmp_path / "files"))[name]
    config |= {"train": {"duration": "12 steps", "batch_size": 6, "micro_batch_size": 2, "threads": 1}}
    config |= {"eval": {"every": "6 steps", "metric": "loss"}, "checkpoint.every": "1 step"}
    unbroken = train(tmp_path / "unbroken", config)
    job = start("train", config, "--out", tmp_path / "broken", "--ranks", 2, start_new_session=True)
    wait_for_checkpoint(job, tmp_path / "broken", 1)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    shutil.rmtree(tmp_path / "files")
    assert_same_run(train(tmp_path / "broken", "--ranks", 3), unbroken)
    assert result("eval", unbroken / "best.safetensors")["metrics"]["loss"] > 0
    if "model.backbone" in config:
        trained = loaded(Backbone(4), lockstep.Run(unbroken).state_dict(backbone=True))
        assert not torch.equal(trained.stages[0][0].weight, weights_in(files / "backbone.pt")["stages.0.0.weight"])


class Flips(Backbone):
    def __init__(self, multiples):
        super().__init__(4)
        self.multiples = multiples

    def forward(self, images):
        for multiple in self.multiples:
            if images.size(2) % multiple != 0:
                images = images.flip(2)
            if images.size(3) % multiple != 0:
                images = images.flip(3)
        return super().forward(images)


def test_a_backbone_that_branches_on_the_size_of_an_image_takes_each_branch(tmp_path, files):
    model = Flips([2])
    file = lockstep.save_model(model, torch.zeros(1, 3, 64, 64), tmp_path / "two.pt")
    (tmp_path / "13").mkdir()
    out = train(
        tmp_path / "run", config_for(tmp_path / "13", 13), ONE_GRADIENT, {"model": file, "train.batch_size": COUNT}
    )
    weights, (images, labels) = lockstep.Run(out).state_dict(), tensors(13)
    logits = nn.functional.linear(
        model.double()(images)[-1].mean((2, 3)), weights["lockstep_head.weight"], weights["lockstep_head.bias"]
    )
    assert records(out, "train")[0]["loss"] == pytest.approx(
        nn.functional.cross_entropy(logits, labels).item(), rel=1e-9
    )

    many = lockstep.save_model(Flips([2, 4, 8]), torch.zeros(1, 3, 64, 64), tmp_path / "many.pt")
    tasks = configs(tmp_path, files)
    assert "only sides that are multiples of 32" in refusal("check", tasks["detector"], {"model.backbone.name": many})
    train(tmp_path / "nuclei", tasks["segmenter"], {"model.backbone.name": many, "train.duration": "1 step"})


def test_the_early_stages_and_the_norms_of_an_own_backbone_can_be_frozen(tmp_path, files):
    config = configs(tmp_path, files)["detector"] | {"train.duration": "2 steps", "model.frozen_stages": 1}
    first = weights_in(files / "backbone.pt")

    def moved(out):
        now = lockstep.Run(out).state_dict("last", backbone=True)
        return {name for name in first if "tracked" not in name and not torch.equal(first[name], now[name])}

    assert {name[:8] for name in moved(train(tmp_path / "a", config))} == {"stages.2", "stages.3", "stages.4"}
    frozen_norms = train(tmp_path / "b", config, {"model.frozen_norms": True})
    assert moved(frozen_norms) == {f"stages.{stage}.0.weight" for stage in (2, 3, 4)}


def test_a_module_that_is_saved_again_resumes_and_a_changed_one_is_refused(tmp_path):
    class Moved(Classifier):
        pass

    def with_model(kind=Classifier, **options):
        return {"model": lockstep.save_model(kind(3, 4, **options), torch.zeros(2, 3, 12, 12), tmp_path / "a.pt")}

    config = {"task": "classification", "data.path": save_arrays(tmp_path / "data", train=9, val=3)}
    out = train(tmp_path / "run", config, with_model(), {"train.duration": "1 step"})
    assert result("train", config, with_model(Moved), {"train.duration": "2 steps"}, "--out", out)["step"] == 2
    assert "not the module that this run began with" in refusal("train", config, with_model(dropout=0.5), "--out", out)


def test_a_file_that_does_not_fit_is_named_before_step_1(tmp_path, files):
    config = {"task": "classification", "data.path": save_arrays(tmp_path / "data", train=9, val=3)}
    torch.save({"weight": torch.zeros(1)}, tmp_path / "weights.pt")
    lockstep.save_model(Classifier(5, 4), torch.zeros(2, 3, 12, 12), tmp_path / "five.pt")
    lockstep.save_model(nn.Sequential(nn.Flatten(), nn.Linear(48, 3)), torch.zeros(2, 3, 4, 4), tmp_path / "fixed.pt")
    for file, cause in {
        tmp_path / "missing.pt": "is not there",
        tmp_path / "weights.pt": "use model.pretrained",
        tmp_path / "five.pt": "has 5 outputs, but the data has 3 classes",
        tmp_path / "fixed.pt": "fails on an input of [1, 3, 12, 12]",
        files / "loss.pt": "holds a loss, where a backbone or a classifier is needed",
    }.items():
        assert f"{file} " in (said := refusal("check", config, {"model": file})) and cause in said
    assert "fails on an input" in refusal("check", tiny(config["data.path"]), {"loss": save_squares(tmp_path / "s.pt")})
    graphs = {"task": "graph", "data.path": save_table(tmp_path / "set.csv", "logp", "weight")}
    graphs |= {"data.targets": ["logp", "weight"]}
    assert "this data needs 174, 13 and 2" in refusal("check", graphs, {"model": files / "graphs.pt"})


@pytest.mark.parametrize("version", [1, 2])
def test_stored_modules_train_as_they_did(tmp_path, version):
    """See tests/stored/README.md. The run's rate is 0, so its weights are those of the file."""
    stored = REPOSITORY / f"tests/stored/modules-{version}"
    config = config_for(tmp_path, 12) | {"model": stored / "backbone.pt", "loss": stored / "loss.pt"}
    out = train(tmp_path / "run", config, ONE_GRADIENT, {"train.batch_size": COUNT})
    weights, (images, labels) = lockstep.Run(out).state_dict(), tensors(12)
    backbone = loaded(Backbone(4).double(), {name: weights[name] for name in weights if "lockstep_head" not in name})
    features = backbone.train()(images)[-1].mean((2, 3))
    logits = nn.functional.linear(features, weights["lockstep_head.weight"], weights["lockstep_head.bias"])
    assert records(out, "train")[0]["loss"] == pytest.approx(PolyLoss()(logits, labels).mean().item(), rel=1e-9)
