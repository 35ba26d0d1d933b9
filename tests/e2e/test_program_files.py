"""A program file is checked like any other input, and our kernels stand in for its calls with the same result."""

import json
import zipfile

import lockstep
import pytest
import torch
import torchvision
from images import save_arrays
from plain_loop import assert_follows_pytorch, squared_error, table_data
from program import REPOSITORY, refusal, result, train
from torch import nn


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    model = nn.Sequential(nn.Linear(4, 1), nn.Flatten(0))
    return lockstep.save_task(model, squared_error, tmp_path_factory.mktemp("task") / "task.yaml", train=table_data())


def description_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("program.json"))


def edited(config, path, edit):
    description = description_of(config.with_suffix(".pt"))
    edit(description)
    with zipfile.ZipFile(config.with_suffix(".pt")) as original, zipfile.ZipFile(path, "w") as archive:
        archive.writestr("program.json", json.dumps(description))
        archive.writestr("tensors.safetensors", original.read("tensors.safetensors"))
    return {"model.name": path}


def test_a_program_can_call_nothing_that_reaches_outside_its_tensors(tmp_path, config):
    target = str(tmp_path / "written")
    for op, args in {
        "aten::from_file": [target, True, 4],
        "aten::save": [{"slot": 0}, target],
        "aten::_print": ["text"],
        "aten::set_.source_Storage": [{"slot": 0}, None],
        "aten::_unsafe_index.Tensor": [{"slot": 0}, []],
        "prim::PythonOp": [],
        "c10d::barrier": [],
        "profiler::_record_function_enter": ["name"],
        "eval": ["1"],
    }.items():
        node = {"op": op, "args": args}
        changed = edited(
            config, tmp_path / "a.pt", lambda facts, node=node: facts["graphs"]["train"][0]["nodes"].append(node)
        )
        assert f"a.pt cannot be used: it calls {op}" in refusal("check", config, changed)
    assert [path.name for path in tmp_path.iterdir()] == ["a.pt"]


def test_no_operator_that_is_allowed_takes_a_path(config):
    """The rule goes by the names of the arguments that are text, so none of those may stand for a path."""
    source = (REPOSITORY / "src/program/operators.cpp").read_text()
    allowed = source.partition("kChoices{")[2].partition("}")[0]
    texts = {
        (schema.name, argument.name)
        for schema in torch._C._jit_get_all_schemas()
        for argument in schema.arguments
        if schema.name.startswith("aten::") and "str" in str(argument.type) and f'"{argument.name}"' in allowed
    }
    assert ("aten::einsum", "equation") in texts
    assert [
        name for name, _ in texts if any(word in name for word in ("file", "save", "load", "print", "system"))
    ] == []


def test_a_damaged_or_newer_file_is_named(tmp_path, config):
    def first_node(facts):
        return next(node for node in facts["graphs"]["eval"][0]["nodes"] if node["op"] == "aten::linear")

    for cause, edit in {
        "written by a newer lockstep": lambda facts: facts.update(format=3),
        "uses the value 999 before that is computed": lambda facts: first_node(facts).update(args=[{"slot": 999}]),
        "gives aten::linear no weight": lambda facts: first_node(facts).update(args=[{"slot": 0}]),
        "lacks its tensor absent": lambda facts: facts["state"].append("absent"),
        "lacks the entry 'terms'": lambda facts: facts.pop("terms"),
        "its description is damaged": lambda facts: facts.update(graphs=[]),
        "has a prediction called '../x'": lambda facts: facts.update(predictions=["../x"]),
    }.items():
        assert cause in refusal("check", config, edited(config, tmp_path / "a.pt", edit))

    whole = config.with_suffix(".pt").read_bytes()
    last_weight = whole.rindex(b"PK\1\2", 0, whole.rindex(b"PK\1\2")) - 1
    for damaged in (
        whole[: len(whole) // 2],
        whole[:last_weight] + bytes([whole[last_weight] ^ 1]) + whole[last_weight + 1 :],
    ):
        (tmp_path / "a.pt").write_bytes(damaged)
        assert "is not a whole file" in refusal("check", config, {"model.name": tmp_path / "a.pt"})


def test_a_file_names_no_folder_of_its_author(config):
    text = json.dumps(description_of(config.with_suffix(".pt")))
    assert "plain_loop.py:" in text and "tests/e2e" not in text


def kernels_in_a_step(out, *config):
    train(out, *config, {"train.duration": "5 steps", "train.batch_size": 4}, "--profile")
    return {event["name"] for event in json.loads((out / "profile.json").read_text())["traceEvents"]}


def test_torchvisions_resnet_runs_on_our_kernels(tmp_path):
    model = lockstep.save_model(
        torchvision.models.resnet18(num_classes=3), torch.zeros(1, 3, 64, 64), tmp_path / "net.pt"
    )
    config = {"task": "classification", "data.path": save_arrays(tmp_path / "data", 64, train=4, val=2), "model": model}
    names = kernels_in_a_step(tmp_path / "run", config)
    assert {"lockstep::convolution", "lockstep::batch_norm", "lockstep::max_pool", "lockstep::linear"} <= names
    assert not {"aten::conv2d", "aten::batch_norm", "aten::relu_", "aten::max_pool2d"} & names


class Patterns(nn.Module):
    """Each pattern, and the neighbours of each that a kernel must not be given."""

    def __init__(self):
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(3, 3, 3, padding=1, bias=False) for _ in range(4))
        self.norms = nn.ModuleList(nn.BatchNorm2d(3) for _ in range(6))
        self.oblong, self.bare = nn.Conv2d(3, 3, (1, 3), padding=(0, 1)), nn.BatchNorm2d(3, affine=False)
        self.up, self.group = nn.ConvTranspose2d(3, 4, 3, 2, 1, 1), nn.GroupNorm(2, 4)
        self.layer, self.head = nn.LayerNorm(4), nn.Linear(4, 1)

    def forward(self, x):
        (a, b, c, d), norms = self.convolutions, self.norms
        x = x[:, :, None, None].expand(-1, -1, 3, 5).transpose(1, 2) * torch.linspace(-1, 2, 60).view(3, 4, 5)
        x = torch.relu(norms[0](a(x)) + x)

        shared = b(x)  # A norm may not overwrite this, nor the result of a ReLU.
        x = nn.functional.silu(norms[1](shared)) * shared + norms[2](self.oblong(x).relu())
        x = norms[3](c(x)) + x.mean((2, 3), keepdim=True)  # This sum broadcasts.

        x = norms[3](a(x)) + norms[3](b(3 + x))  # The statistics must move in this order.

        skip = x.tanh() * 1
        alias = skip[:, :1]
        skip += norms[4](d(x))  # This must change `alias` too.
        x = self.bare(norms[5](skip.relu()) * alias)

        tokens = self.layer(self.group(self.up(nn.functional.max_pool2d(x, 3, 2, 1))).relu().flatten(2).mT)
        heads = nn.functional.gelu(tokens, approximate="tanh").unflatten(2, (2, 2)).transpose(1, 2)
        for options in ({"is_causal": True}, {"scale": 0.3}, {"attn_mask": torch.ones(24, 24).triu() > 0}):
            heads = heads + nn.functional.scaled_dot_product_attention(heads, heads.flip(2), heads, **options)
        return self.head(nn.functional.gelu(heads.transpose(1, 2).flatten(2))).mean((1, 2))


class ChangesThroughAView(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(2, 3, 1)

    def forward(self, x):
        y = self.convolution(x.view(-1, 2, 2, 1))
        y.view(len(y), -1)[:, 1] += 1  # Of a channels-last tensor, this would be a copy.
        return y.square().mean((1, 2, 3))


@pytest.mark.parametrize(("kind", "takes_kernels"), [(Patterns, True), (ChangesThroughAView, False)])
def test_our_kernels_give_pytorchs_gradients(tmp_path, kind, takes_kernels):
    torch.manual_seed(0)
    kernels = {"train__cpu_kernels": True, "train__channels_last": True}
    run = assert_follows_pytorch(
        tmp_path, kind(), squared_error, table_data(), batch_size=8, steps=3, tolerance=1e-3, **kernels
    )
    assert description_of(run.config["model"]["name"])["channels_last"] == takes_kernels


def test_mixed_precision_casts_what_is_written_into_another_tensor(tmp_path):
    def loss(model, batch):
        sums = torch.zeros(len(batch["x"]), 1).index_add_(0, torch.arange(len(batch["x"])), model(batch["x"]))
        return (sums[:, 0] - batch["y"]).square()

    config = lockstep.save_task(
        nn.Linear(4, 1), loss, tmp_path / "task.yaml", train=table_data(), train__duration="3 steps"
    )
    exact, mixed = (
        result("train", config, {"train.precision": name}, "--out", tmp_path / name)["best"]["value"]
        for name in ("fp32", "bf16")
    )
    assert mixed != exact and mixed == pytest.approx(exact, rel=0.05)
