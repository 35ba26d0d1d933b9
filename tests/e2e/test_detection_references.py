"""Detection against SciPy, pycocotools, PyTorch and Hugging Face's DETR."""

import json
import urllib.error
import urllib.request

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import stream
import torch
import transformers
from boxes import CLASSES, coco_of, put, save_coco, scenes, tiny_detr
from detr_peer import Detector, Detr, Layer, Size
from program import SHARED, needs_shared, records, relative_error, result, run, run_tool, table, train
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import load_file
from scipy.optimize import linear_sum_assignment

PUBLISHED = "facebook/detr-resnet-50"
AREAS = ["_small", "_medium", "_large"]
TWELVE = [f"box_ap{end}" for end in ["", 50, 75, *AREAS]] + [f"box_ar{end}" for end in [1, 10, 100, *AREAS]]
SMALL = Size(width=16, heads=2, layers=2, ffn_width=16, queries=5, dropout=0)
AS_THE_PEER = {
    "model.backbone": {"name": "resnet18", "width": 64},
    "model.encoder_layers": 2,
    "model.dropout": 0,
    "model.frozen_norms": True,
    "model.frozen_stages": 1,
    "train.precision": "fp64",
    "data.split": "none",
    "schedule": "constant",
    "log.every": "1 step",
}


@pytest.mark.parametrize(("targets", "queries"), [(1, 1), (12, 25), (30, 100), (100, 100), (40, 7)])
@pytest.mark.parametrize("levels", [2, 10, None])
def test_the_matcher_costs_what_scipys_does(targets, queries, levels):
    torch.manual_seed(targets)
    shape = (3, 16, targets, queries)
    costs = torch.randint(levels, shape).float() if levels else 5 * torch.randn(shape)
    counts = torch.cat([torch.tensor([0, targets]), torch.randint(targets + 1, (14,))])
    given = safetensors.torch.save({"costs": costs, "counts": counts})
    match = run_tool("assign_file", given=given)["match"]
    for layer, image in np.ndindex(3, 16):
        cost, ours = costs[layer, image, : counts[image]].double().numpy(), match[layer, image].numpy()
        taken = np.flatnonzero(ours >= 0)
        assert len(set(ours[taken])) == len(taken) == min(cost.shape)
        assert cost[ours[taken], taken].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum(), abs=1e-9)


def pycocotools_figures(truth, detections):
    given = COCO(truth)
    scoring = COCOeval(given, given.loadRes(str(detections)), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return pytest.approx(scoring.stats.tolist(), abs=1e-12)


@pytest.mark.quick
@pytest.mark.parametrize("seed", range(4))
def test_score_equals_pycocotools(tmp_path, seed):
    """Coarse coordinates and scores make ties, and areas and overlaps that lie exactly on a limit."""
    random = np.random.default_rng(seed)
    images, truth, found = random.permutation(40)[:12].astype(str if seed == 3 else int).tolist(), [], []
    for image in images[1:]:
        for _ in range(random.integers(0, 12)):
            box = (16 * random.integers([0, 0, 1, 1], [5, 5, 9 - seed, 9 - seed])).tolist()
            entry = {"image_id": image, "category_id": int(random.choice([0, 2, 9]))}
            area = box[2] * box[3] * random.choice([1, 0.6])
            truth.append(
                entry | {"id": len(truth) + 1, "bbox": box, "area": area, "iscrowd": int(random.random() < 0.1)}
            )
            for _ in range(random.choice([0, 1, 3, 120], p=[0.2, 0.4, 0.37, 0.03])):
                near = (box + 4 * random.integers(-2, 3, 4)).tolist()
                found.append(entry | {"bbox": near, "score": round(random.random(), 1)})
    found += [{"image_id": images[0], "category_id": k, "bbox": [0, 0, 9, 9], "score": 0.9} for k in (2, 5)]
    categories = [{"id": k, "name": f"c{k}"} for k in (0, 2, 5, 9)]
    whole = {"info": {}, "images": [{"id": k} for k in images], "annotations": truth, "categories": categories}
    files = put(tmp_path / "truth.json", json.dumps(whole)), put(tmp_path / "found.json", json.dumps(found))
    metrics = result("score", "detection", *files)["metrics"]
    assert [metrics[name] for name in TWELVE] == pycocotools_figures(*files)
    assert result("score", "detection", files[0], put(tmp_path / "none.json", "[]"))["metrics"]["box_ap"] == 0


@needs_shared
def test_score_gives_the_reference_figures():
    folder = SHARED / "oracles/detection"
    expected = json.loads((folder / "coco_expected.json").read_text())["stats"]
    metrics = result("score", "detection", folder / "coco_truth.json", folder / "coco_detections.json")["metrics"]
    assert [metrics[name] for name in TWELVE] == pytest.approx(list(expected.values()), abs=1e-12)


def batch_of(some):
    """The peer's arguments, for scenes of 64 x 48 pixels."""
    images = torch.tensor(np.stack([pixels for _, pixels, _ in some])).permute(0, 3, 1, 2).double()
    boxes = [box for *_, objects in some for box in objects]
    places = [[(x + w / 2) / 64, (y + h / 2) / 48, w / 64, h / 48] for _, x, y, w, h in boxes]
    labels = torch.tensor([label for label, *_ in boxes])
    return images, labels, torch.tensor(places, dtype=torch.float64), [len(objects) for *_, objects in some]


def test_a_loss_curve_matches_pytorch_in_float64(tmp_path):
    """Over micro-batches, with clipping, a backbone rate and images that have no object."""
    some = list(scenes(8, size=(48, 64)))
    config = tiny_detr(save_coco(tmp_path / "data", train=some)) | AS_THE_PEER
    config |= {"augment": [], "data.mean": 0, "data.std": 1 / 255, "optimizer.backbone_lr_factor": 0.1}
    config |= {"train.batch_size": 4, "train.micro_batch_size": 3, "optimizer.lr": 1e-3}
    model = Detector(SMALL, len(CLASSES)).double()
    model.class_weights[-1] = 0.1
    model.net.load_state_dict(
        load_file(train(tmp_path / "run", config | {"train.duration": "0 steps"}) / "last.safetensors")
    )
    train(tmp_path / "run", config | {"train.duration": "6 steps"})

    rest = [parameter for name, parameter in model.net.named_parameters() if not name.startswith("backbone")]
    groups = [{"params": rest}, {"params": model.net.backbone.parameters(), "lr": 1e-4}]
    optimizer, losses = torch.optim.AdamW(groups, 1e-3, weight_decay=1e-4), []
    for batch in stream.batches(8, 4, 6):
        optimizer.zero_grad()
        losses.append(model(*batch_of([some[i] for i in batch])))
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    assert [record["loss"] for record in records(tmp_path / "run")] == pytest.approx(
        [x.item() for x in losses], rel=1e-6
    )
    assert relative_error(load_file(tmp_path / "run/last.safetensors"), model.net.state_dict()) < 1e-6


class PreNormLayer(Layer):
    def forward(self, x, positions, memory=None):
        normed = self.norm1(x)
        x = x + self.self_attn(normed + positions, normed + positions, normed)[0]
        if memory:
            x = x + self.multihead_attn(self.norm2(x) + positions, *memory)[0]
        return x + self.linear2(self.linear1((self.norm3 if memory else self.norm2)(x)).relu())


class PreNormDetr(Detr):
    """With learned positions: each cell has its column's row of one table, and then its row's of another."""

    def __init__(self, size, classes):
        super().__init__(size, classes)
        self.transformer.encoder["norm"] = torch.nn.LayerNorm(size.width)
        for name in ("encoder", "decoder"):
            layers = [PreNormLayer(size, decoder=name == "decoder") for _ in range(size.layers)]
            self.transformer[name]["layers"] = torch.nn.ModuleList(layers)
        tables = {name: torch.nn.Embedding(50, size.width // 2) for name in ("row_embed", "col_embed")}
        self.backbone.append(torch.nn.ModuleDict(tables))

    def forward(self, images):
        features, tables = self.input_proj(self.body[0](images)), self.backbone[1]
        rows, columns = torch.cartesian_prod(*map(torch.arange, features.shape[2:])).T
        positions = torch.cat([tables.col_embed(columns), tables.row_embed(rows)], 1)

        memory = features.flatten(2).transpose(1, 2)
        for layer in self.transformer.encoder.layers:
            memory = layer(memory, positions)
        memory = self.transformer.encoder.norm(memory)

        queries = self.query_embed.weight.expand(len(images), -1, -1)
        states = [torch.zeros_like(queries)]
        for layer in self.transformer.decoder.layers:
            states.append(layer(states[-1], queries, (memory + positions, memory)))
        x = self.transformer.decoder.norm(torch.stack(states[1:]))
        first, second, last = self.place_layers
        return self.class_embed(x), last(second(first(x).relu()).relu()).sigmoid()


def test_a_pre_norm_detr_with_learned_positions_has_pytorchs_gradients(tmp_path):
    """At rate 0 the weights stay as drawn, and the first velocity is the gradient."""
    some = list(scenes(3, size=(48, 64)))
    config = tiny_detr(save_coco(tmp_path / "data", train=some)) | AS_THE_PEER
    config |= {"model.pre_norm": True, "model.positions": "learned", "augment": [], "data.mean": 0, "data.std": 1 / 255}
    config |= {"optimizer": {"name": "sgd", "lr": 0, "weight_decay": 0}, "train.clip_norm": 1e12}
    out = train(tmp_path / "run", config, {"train.duration": "1 step", "train.batch_size": 3})

    model = Detector(SMALL, len(CLASSES))
    model.net = PreNormDetr(SMALL, len(CLASSES))
    model.double().net.load_state_dict(load_file(out / "last.safetensors"))
    loss = model(*batch_of(some))
    loss.backward()

    assert records(out)[0]["loss"] == pytest.approx(loss.item(), rel=1e-6)
    state = load_file(out / "checkpoints/step-1/state.safetensors")
    wanted = {name: parameter.grad for name, parameter in model.net.named_parameters() if parameter.requires_grad}
    assert relative_error({name: state[f"optimizer/momentum_buffer/{name}"] for name in wanted}, wanted) < 1e-6


@pytest.mark.parametrize("periodic", [True, False])
def test_the_focal_and_squared_losses_of_sinusoids_follow_their_formulas(tmp_path, periodic):
    log = np.random.default_rng(0).normal(3, 2, (40, 36))
    log[5:9, 3:7] = np.nan
    np.save(tmp_path / "w.npy", np.where(np.isnan(log), -9999, log))
    put(tmp_path / "wells.csv", "well,top,step,diameter\nw,10,0.01,0.2\n")
    put(tmp_path / "w.csv", "depth,dip,azimuth,class\n10.1,30,355,b\n10.3,-45,185,a\n")
    loss = {"name": "focal", "distance": "l2", "sinusoid": {"depth": 2, "azimuth": 3, "periodic": periodic}}
    config = tiny_detr(tmp_path) | AS_THE_PEER | {"loss": loss, "augment": [], "optimizer.lr": 0}
    run = train(
        tmp_path / "run", config, {"data.logs.patch_rows": 40, "train.duration": "1 step", "train.batch_size": 1}
    )

    model, weights = Detr(SMALL, 2, 3).double(), load_file(run / "last.safetensors")
    model.load_state_dict(weights)
    scaled = torch.tensor((log - np.nanmean(log)) / np.nanstd(log)).half().nan_to_num().double()
    wanted, labels = torch.tensor([[0.25, 30 / 90, 355 / 360], [0.75, 0.5, 5 / 360]]).double(), torch.tensor([1, 0])
    expected = {"loss_class": 0, "loss_distance": 0}
    for (logits,), (places,) in zip(*(output.detach() for output in model(scaled.expand(1, 3, -1, -1))), strict=True):
        apart, shares = places[:, None] - wanted, torch.tensor([2.0, 1, 3]).double()
        if periodic:
            apart[..., 2] = (apart[..., 2] + 0.5) % 1 - 0.5
        queries, targets = linear_sum_assignment(5 * apart.abs() @ shares - logits.softmax(1)[:, labels])
        classes = torch.full((5,), 2).index_put((torch.tensor(queries),), labels[targets])
        p, weight = logits.softmax(1)[range(5), classes], torch.where(classes == 2, 0.1, 1)
        expected["loss_class"] += (weight * (1 - p) ** 2 * -p.log()).sum().item() / weight.sum().item()
        expected["loss_distance"] += 5 * (apart[queries, targets] ** 2 @ shares).sum().item() / 2
    assert {name: records(run)[0][name] for name in expected} == pytest.approx(expected, rel=1e-5)


def assert_same_as_transformers(tmp_path, theirs, settings, some):
    """Wraps the weights under their own classes, and compares every query of each image, in float64."""
    names = [name if name != "N/A" else str(k) for k, name in sorted(theirs.config.id2label.items())]
    whole = coco_of(some) | {"categories": [{"id": k, "name": name} for k, name in enumerate(names)]}
    whole["annotations"] = [entry | {"category_id": 1} for entry in whole["annotations"]]
    for name, pixels, _ in some:
        put(tmp_path / f"data/{name}.png", pixels)
    data = {"data.path": put(tmp_path / "data/set.json", json.dumps(whole)), "data.split": "none"}
    told = run(
        "train",
        {"task": "detection", "model.name": "detr", "train.duration": "0 steps"},
        {"optimizer": {"name": "sgd", "momentum": 0}},  # It has no state to write.
        data,
        settings,
        "--out",
        tmp_path / "run",
    )
    assert "reset" not in told.stderr
    assert "left over" not in told.stderr
    run(
        "predict",
        tmp_path / "run/best.safetensors",
        tmp_path / "data",
        "train.precision=fp64",
        "--out",
        tmp_path / "out",
    )
    found = json.loads((tmp_path / "out/detections.json").read_text())
    for name, pixels, _ in some:
        image = (torch.tensor(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        with torch.no_grad():
            outputs = theirs.eval().double()(image.permute(2, 0, 1)[None].double())
        scores, labels = outputs.logits[0].softmax(1)[:, :-1].max(1)
        boxes = outputs.pred_boxes[0] * torch.tensor(pixels.shape[1::-1] * 2)
        boxes[:, :2] -= boxes[:, 2:] / 2
        ours = [entry for entry in found if entry["file_name"] == f"{name}.png"]
        assert [entry["category_id"] for entry in ours] == labels.tolist()
        assert np.array([entry["score"] for entry in ours]) == pytest.approx(scores.numpy(), abs=1e-4)
        assert np.array([entry["bbox"] for entry in ours]) == pytest.approx(boxes.numpy(), abs=0.01)


def test_a_detr_that_transformers_saved_gives_its_outputs(tmp_path):
    torch.manual_seed(0)
    resnet = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 32, 64], depths=[1] * 4, layer_type="basic", out_features=["stage4"]
    )
    sizes = {
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in (("layers", 2), ("ffn_dim", 16), ("attention_heads", 2))
    }
    theirs = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=resnet, d_model=16, num_queries=5, num_labels=3, init_std=0.3, **sizes)
    )
    theirs.save_pretrained(tmp_path / "theirs")
    model = tiny_detr(None)["model"] | {"pretrained": str(tmp_path / "theirs"), "encoder_layers": 2}
    settings = {"model": model, "model.backbone.width": 8}
    assert_same_as_transformers(tmp_path, theirs, settings, [*scenes(2, size=(70, 90)), *scenes(1, 1, (101, 70))])


def skip_unless_the_hub_answers(model):
    """Only the lack of any answer skips. A refusal, a missing file or a full disk then fails the test."""
    if huggingface_hub.is_offline_mode():
        pytest.skip("HF_HUB_OFFLINE is set")
    try:
        urllib.request.urlopen(huggingface_hub.hf_hub_url(model, "config.json"), timeout=30).close()
    except urllib.error.HTTPError:
        pass
    except urllib.error.URLError as error:
        pytest.skip(f"the hub cannot be reached: {error.reason}")


def test_the_published_detr_gives_the_outputs_of_transformers(tmp_path):
    skip_unless_the_hub_answers(PUBLISHED)
    theirs = transformers.DetrForObjectDetection.from_pretrained(PUBLISHED)
    some = [*scenes(1, size=(200, 270)), *scenes(1, 1, (231, 200))]
    assert_same_as_transformers(tmp_path, theirs, {"model.pretrained": PUBLISHED}, some)


@pytest.mark.parametrize("seed", range(3))
def test_picks_are_paired_as_scipy_pairs_them(tmp_path, seed):
    random = np.random.default_rng(seed)
    sides = [
        [
            (w, random.uniform(0, 3), random.uniform(0, 12), random.uniform(-40, 40) % 360, k)
            for w in "uv"
            for k in "ab"
            for _ in range(count)
        ]
        for count in (30, 40)
    ]
    files = [
        put(
            tmp_path / f"{i}.csv",
            "well,depth,dip,azimuth,class\n" + "".join(",".join(map(str, row)) + "\n" for row in side),
        )
        for i, side in enumerate(sides)
    ]
    metrics = result("score", "detection", *files)["metrics"]
    truth, found = (table(file) for file in files)
    apart = np.array(
        [
            [
                abs(float(t["depth"]) - float(f["depth"])) + 9 * ((t["well"], t["class"]) != (f["well"], f["class"]))
                for f in found
            ]
            for t in truth
        ]
    )
    for centimetres in (3, 5, 9):
        errors = apart[linear_sum_assignment(np.where(apart <= centimetres / 100, apart, 1000))]
        errors = errors[errors <= centimetres / 100]
        expected = {"precision": len(errors) / 160, "recall": len(errors) / 120, "f1": len(errors) / 140}
        assert {name: metrics[f"{name}_{centimetres}cm"] for name in expected} == pytest.approx(expected)
        assert centimetres != 5 or metrics["depth_error"] == pytest.approx(errors.mean())
