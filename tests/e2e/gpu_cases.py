"""The configs that are tried on the hollow GPU, and by tests/gpu on a real one."""

from boxes import save_coco, scenes, tiny_detr
from cells import draw, save_tiles, tiny_hover
from chemistry import save_table
from chemistry import tiny as tiny_graphs
from images import save_arrays, save_folders, save_marked, tiny
from PIL import Image
from safetensors.torch import load_file

SHORT = {"train.batch_size": 4, "train.duration": "6 steps", "schedule.duration": "6 steps", "eval.every": "3 steps"}

# At rate 0 the weights stay as they are, and the velocity sums the gradients of a warm-up, a check and a replay.
GRADIENTS = {"optimizer": {"name": "sgd", "lr": 0, "weight_decay": 0}, "train.batch_size": 4, "eval.every": "never"}
GRADIENTS |= {"train.duration": "3 steps", "log.every": "1 step"}


def save_tasks(folder):
    """For each: a config, the keys that turn its dropout off, and an input to predict on."""
    photos = save_folders(folder / "photos", 3)
    save_marked(folder / "marked", train=12, val=9)
    boxes = save_coco(folder / "boxes", train=list(scenes(8, size=(40, 48))), val=list(scenes(3, 1, (48, 40))))
    Image.fromarray(draw(64, 64)[0]).save(folder / "slide.png")
    table = save_table(folder / "table.csv", "logp")
    images = tiny(save_arrays(folder / "arrays", train=24, val=6)) | {"model.dropout": 0.2}
    images |= {"augment": ["padded_crop", "flip", "rand_augment", "mixup"], "train.ema_decay": 0.5}
    still, few = {"model.dropout": 0}, {"data.limit": 24, "data.split": "random"}
    return {
        "classification": (images, still, photos),
        "labels": (tiny(folder / "marked") | {"eval.metric": "loss"}, {}, photos),
        "detection": (tiny_detr(boxes) | {"augment": ["flip"]}, still, boxes / "val2017"),
        "nuclei": (tiny_hover(save_tiles(folder / "tiles", train=4, val=2)), {}, folder / "slide.png"),
        "gine": (tiny_graphs(table) | {"model.virtual_node": True} | few, still, table),
        "ptensors": (tiny_graphs(table, "ptensors") | few, still, table),
    }


TASKS = ["classification", "labels", "detection", "nuclei", "gine", "ptensors"]


def velocity(folder):
    state = load_file(folder / "checkpoints/step-3/state.safetensors")
    return {name: tensor for name, tensor in state.items() if "momentum" in name}


NETWORKS = {
    "affnet": ("classification", {"model": {"name": "affnet_et"}, "data.image_size": 64}),
    "frozen detr": ("detection", {"model.frozen_norms": True, "model.pre_norm": True, "model.positions": "learned"}),
    "convnext": ("nuclei", {"model.backbone": "convnextv2_atto", "model.drop_path": 0}),
}


BACKBONES = ["resnet50", "bit_r50x1", "convnext_tiny", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0"]
VARIANTS = {name: ("classification", {"model": {"name": name}, "data.image_size": 64}) for name in BACKBONES} | {
    "recompute": ("classification", {"model.recompute": True, "optimizer": {"sam": "asam", "adaptive_clip": 0.01}}),
    "large spectra": ("classification", {"model": {"name": "affnet_et"}, "data.image_size": 800}),
    "canvases": ("detection", {"augment": ["random_crop", "random_resize"], "loss": "focal"}),
    "convnext in bf16": ("nuclei", {"model.backbone": "convnextv2_atto", "train.precision": "bf16"}),
    "thaw": ("nuclei", {"model.frozen_for": "2 steps", "loss": "ema"}),
    "max pooling": ("gine", {"model.pooling": "max"}),
    "second order": ("ptensors", {"model.second_order": True, "model.cycle_to_cycle": True, "model.schur": True}),
}
