"""The four roles that `save_model` knows: a classifier, a backbone, a graph network and a loss."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lockstep.errors import InputError
from lockstep.own import eager
from lockstep.own.graphs import GraphBatch, padded
from lockstep.own.subject import BATCH_SIZES, ONE_SAMPLE, Case, Sizes, Subject, Tensors

Size = tuple[int, int]


def numbered(output: object) -> Tensors:
    """A tensor or a list of them, under names that sort in their order."""
    items: list[Any] = list(output) if isinstance(output, list | tuple) else [output]
    if not items or not all(isinstance(item, Tensor) for item in items):
        raise InputError(f"it returns a {type(output).__name__}, where a tensor or a list of feature maps is needed")
    return {f"{number:02}": item for number, item in enumerate(items)}


def norms_of(module: nn.Module) -> list[str]:
    return [
        name
        for name, part in module.named_modules(remove_duplicate=False)
        if isinstance(part, nn.modules.batchnorm._BatchNorm)
    ]


def last_layer_of(subject: Subject, inputs: Tensors, outputs: int | None = None) -> str:
    """The last linear layer or convolution to run. With `outputs`, the last that has so many rows of weights."""
    ran = [""]  # The empty name stands if there is no such layer.
    hooks = [
        part.register_forward_hook(lambda *_, name=name: ran.append(name))
        for name, part in subject.module.named_modules()
        if isinstance(part, nn.Linear | nn.modules.conv._ConvNd) and outputs in (None, len(part.weight))
    ]
    eager.outputs_of(subject, inputs)
    for hook in hooks:
        hook.remove()
    return ran[-1]


class ImageModule(Subject):
    """What classifiers and backbones share. Only the example's size is used, since zeros would hide faults."""

    def __init__(self, module: nn.Module, channels: int, size: Size, other_sizes: Sequence[Size] | None = None) -> None:
        """With `other_sizes`, the module need take no more sizes than those."""
        super().__init__(module)
        self.channels = channels
        self.size = size
        self.other_sizes = other_sizes

    def forward(self, inputs: Tensors) -> Tensors:
        return numbered(self.module(inputs["images"]))

    def free_axes(self, name: str, tensor: Tensor) -> tuple[int, ...]:
        return (0,) if self.other_sizes == [] else (0, 2, 3)

    def common_facts(self) -> dict[str, Any]:
        return {"size": self.size, "image_channels": self.channels, "norms": norms_of(self.module)}

    def roomy_size(self) -> Size:
        """A size at which no feature map is a single pixel, and the two sides cannot pass for each other."""
        height, width = (32 * math.ceil(max(side, 96) / 32) for side in self.size)
        return height, max(width, height + 32)

    def takes(self, size: Size) -> bool:
        try:
            eager.outputs_of(self, {"images": torch.randn(2, self.channels, *size)})
        except Exception:  # Whatever the user's code raises for another size.
            return False
        return True

    def cases_of(self, first: Size, others: Sequence[Size]) -> list[Case]:
        def case(name: str, samples: int, size: Size, required: bool = True) -> Case:
            return Case(name, {"images": torch.randn(samples, self.channels, *size)}, required)

        return [
            case("the example" if first == self.size else f"images of {first[0]} x {first[1]}", 3, first),
            case(ONE_SAMPLE, 1, first, required=False),
            *(case(f"images of {size[0]} x {size[1]}", 2, size) for size in dict.fromkeys(others) if size != first),
        ]


class Classifier(ImageModule):
    role = "classifier"

    def cases(self) -> list[Case]:
        first = self.roomy_size() if self.other_sizes != [] and self.takes(self.roomy_size()) else self.size
        return self.cases_of(first, [self.size, *(self.other_sizes or [])])

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        [logits] = eager.outputs_of(self, inputs).values()
        classes = logits.size(1)
        if classes > 1 and (logits >= 0).all() and eager.are_close(logits.sum(1), torch.ones(len(logits))):
            raise InputError("it returns probabilities, where logits are needed; leave out the softmax")

        head = last_layer_of(self, inputs, classes)
        return self.common_facts() | {"maps": [], "outputs": classes, "head": head}


class Backbone(ImageModule):
    role = "backbone"

    def cases(self) -> list[Case]:
        height, width = self.roomy_size()
        if not self.takes((height, width)):
            raise InputError(f"a backbone must take images of any size, but it fails on {height} x {width}")
        return self.cases_of((height, width), [self.size, (height + 64, width + 32)])

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        """The channels and stride of each map, and for each parameter the stride of the first map that needs it."""
        maps = list(eager.outputs_of(self, inputs).values())
        strides = [2 ** round(math.log2(inputs["images"].size(2) / each.size(2))) for each in maps]
        if strides != sorted(strides):
            raise InputError(f"its maps have the strides {strides}; return the largest map first")

        trained = {name: parameter for name, parameter in self.module.named_parameters() if parameter.requires_grad}
        first_strides: dict[str, int] = {}
        for each, stride in zip(maps, strides, strict=True):
            if not each.requires_grad:
                continue
            gradients = torch.autograd.grad(each.sum(), list(trained.values()), retain_graph=True, allow_unused=True)
            reached = {name: stride for name, gradient in zip(trained, gradients, strict=True) if gradient is not None}
            first_strides = reached | first_strides

        described = [{"channels": each.size(1), "stride": stride} for each, stride in zip(maps, strides, strict=True)]
        return self.common_facts() | {"maps": described, "first_strides": first_strides}


def image_subject(module: nn.Module, images: Tensor, other_sizes: Sequence[Size] | None = None) -> Subject:
    """Tells a classifier from a backbone by what it returns."""
    if images.dim() != 4 or images.size(1) == 1:
        raise InputError(
            f"the example is {list(images.shape)}, but images come as [N, C, H, W], and grey ones as [N, 3, H, W]"
        )

    channels, size = images.size(1), (images.size(2), images.size(3))
    outputs = eager.outputs_of(Backbone(module, channels, size), {"images": torch.randn(2, channels, *size)}).values()
    dimensions = [output.dim() for output in outputs]
    if dimensions != [2] and set(dimensions) != {4}:
        shapes = [list(output.shape) for output in outputs]
        raise InputError(f"it returns {shapes}, where [N, classes] or feature maps [N, C, H, W] are needed")
    return Classifier(module, channels, size, other_sizes) if dimensions == [2] else Backbone(module, channels, size)


class GraphNetwork(Subject):
    role = "graph network"

    def __init__(self, module: nn.Module, example: GraphBatch) -> None:
        super().__init__(module)
        self.example = example

    @staticmethod
    def inputs_of(batch: GraphBatch) -> Tensors:
        """The number of graphs is given as the length of a tensor, so that it can vary."""
        fields = batch._asdict() | {"graphs": torch.zeros(batch.graphs, dtype=torch.bool)}
        return {name: tensor.contiguous() for name, tensor in fields.items()}

    def forward(self, inputs: Tensors) -> Tensors:
        fields: dict[str, Any] = inputs | {"graphs": inputs["graphs"].size(0)}
        outputs = numbered(self.module(GraphBatch(**fields)))
        if [output.dim() for output in outputs.values()] != [2]:
            raise InputError(f"it returns {list(outputs['00'].shape)}, where [batch.graphs, outputs] is needed")
        return outputs

    def free_axes(self, name: str, tensor: Tensor) -> tuple[int, ...]:
        return (1,) if name == "edge_index" else (0,)

    def cases(self) -> list[Case]:
        more = padded(self.example._replace(graphs=self.example.graphs + 2), count=7)
        return [Case("the example", self.inputs_of(self.example)), Case("a larger batch", self.inputs_of(more))]

    def sizes_to_hold(self, inputs: Tensors) -> Iterator[tuple[str, Sizes]]:
        for size in BATCH_SIZES:
            yield "the number of graphs", {("graphs", 0): size}
            yield "the number of nodes", dict.fromkeys([("nodes", 0), ("node_graph", 0), ("node_mask", 0)], size)
            yield "the number of edges", dict.fromkeys([("edges", 0), ("edge_index", 1), ("edge_mask", 0)], size)

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        [output] = eager.outputs_of(self, inputs).values()
        if len(output) != self.example.graphs:
            raise InputError(f"it returns {list(output.shape)}, where [batch.graphs, outputs] is needed")
        self.check_padding(inputs, output)

        widths = [inputs["nodes"].size(1), inputs["edges"].size(1)]
        return {"widths": widths, "outputs": output.size(1), "head": last_layer_of(self, inputs, output.size(1))}

    def check_padding(self, inputs: Tensors, output: Tensor) -> None:
        """The padding of a batch must not affect the outputs of its real graphs."""
        real = self.example.graphs - 1

        # Dropout's draws depend on the shape, so in training the test is that no gradient reaches a padded node.
        nodes = inputs["nodes"].clone().requires_grad_()
        with eager.buffers_kept(self):
            [in_training] = eager.call(self, inputs | {"nodes": nodes}, training=True).values()
            gradient = eager.gradients_of({"real": in_training[:real]}, {"nodes": nodes}).get("nodes", 0 * nodes)

        # In evaluation, more padding must change nothing.
        [with_more] = eager.outputs_of(self, self.inputs_of(padded(self.example, count=7))).values()
        if gradient[~self.example.node_mask].any() or not eager.are_close(with_more[:real], output[:real]):
            raise InputError(
                "padding reaches the outputs of real graphs. In place of BatchNorm1d, use LayerNorm, "
                "or after the layer `lockstep.NodeNorm(width)(x, batch.node_mask)`"
            )


class Loss(Subject):
    """One file serves any task that its code can: any number of classes or targets, and pixels in place of samples."""

    role = "loss"

    def __init__(self, module: nn.Module, outputs: Tensor, targets: Tensor) -> None:
        super().__init__(module)
        self.example = (outputs, targets)

    def forward(self, inputs: Tensors) -> Tensors:
        losses = numbered(self.module(inputs["outputs"], inputs["targets"]))
        if [loss.dim() for loss in losses.values()] != [inputs["targets"].dim()]:
            raise InputError('a loss must return one value for each target, as with reduction="none"')
        return losses

    def free_axes(self, name: str, tensor: Tensor) -> tuple[int, ...]:
        return tuple(range(tensor.dim()))

    def cases(self) -> list[Case]:
        def case(name: str, outputs: Tensor, targets: Tensor, required: bool = False) -> Case:
            return Case(name, {"outputs": outputs, "targets": targets}, required)

        def resized(tensor: Tensor, axis: int, size: int) -> Tensor:
            return tensor.index_select(axis, torch.arange(size) % tensor.size(axis))

        outputs, targets = (resized(tensor, 0, max(len(tensor), 2)) for tensor in self.example)
        cases = [case("the example", outputs, targets, required=True), case(ONE_SAMPLE, outputs[:1], targets[:1])]
        if outputs.dim() < 2:
            return cases

        if outputs.shape == targets.shape:
            for rows, columns in ((len(outputs), outputs.size(1) + 2), (len(outputs), 1), (1, 1)):
                pair = (resized(resized(tensor, 0, rows), 1, columns) for tensor in (outputs, targets))
                cases.append(case(f"{rows} rows of {columns} targets", next(pair), next(pair)))
            return cases

        cases.append(case("more classes", resized(outputs, 1, outputs.size(1) + 2), targets))
        if outputs.dim() == 2 and targets.dim() == 1:
            pixels = (
                outputs[..., None, None] + torch.randn(*outputs.shape, 5, 7),
                targets[:, None, None].repeat(1, 5, 7),
            )
            cases += [case("pixels", *pixels), case("the pixels of one image", pixels[0][:1], pixels[1][:1])]
        elif outputs.dim() == 4 and targets.dim() == 3:
            flat = outputs[..., 0, 0], targets[:, 0, 0]
            cases += [case("samples", *flat), case("one sample", flat[0][:1], flat[1][:1])]
        return cases

    def describe(self, inputs: Tensors) -> dict[str, Any]:
        if any(parameter.requires_grad for parameter in self.module.parameters()):
            raise InputError("a loss has nothing that trains; keep its constants in buffers")
        if eager.outputs_of(self, inputs)["00"].shape != inputs["targets"].shape:
            raise InputError('a loss must return one value for each target, as with reduction="none"')
        return {}
