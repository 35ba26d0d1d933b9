"""Turns an exported graph into the flat list of calls that src/program/read_graph.cpp reads."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_unflatten

from lockstep.errors import InputError
from lockstep.own import stand_ins
from lockstep.own.conditions import write_conditions
from lockstep.own.places import Place, refusal
from lockstep.own.subject import Subject, Tensors
from lockstep.own.tracing import Trace

aten = torch.ops.aten
Json = dict[str, Any]

# The Python functions that a graph may call, and their names in src/program/arithmetic.cpp.
PYTHON_FUNCTIONS = {
    **{name: name for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "abs", "getitem")},
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge", "trunc", "floor", "ceil", "round")},
    **{"and_": "and", "or_": "or", "sym_not": "not", "sym_min": "min", "sym_max": "max", "sym_float": "float"},
    **{"sym_int": "trunc", "sqrt": "sqrt", "_sym_sqrt": "sqrt", "sym_sqrt": "sqrt", "log2": "log2"},
}

# Tracing drops a `contiguous()` that the example did not need, so a view may have become impossible.
RESHAPES = {aten.view.default: aten.reshape.default, aten.view_as.default: aten.reshape_as.default}

# These pin the type and the device that were traced, or only advise a compiler.
LEFT_OUT = ("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size", "_set_grad_enabled")


def name_of(kind: object) -> str:
    return str(kind).removeprefix("torch.")


def places_of(node: Node) -> list[Place]:
    return [Place(*place) for place in node.meta.get("custom", {}).get("places", [])]


def memory_of(node: Any) -> int | None:  # noqa: ANN401
    """A number that is the same for a traced tensor and for its views."""
    value = node.meta.get("val") if isinstance(node, Node) else None
    return value.untyped_storage()._cdata if isinstance(value, Tensor) and value.layout == torch.strided else None


def is_made_by_the_code(node: Any) -> bool:  # noqa: ANN401
    """Whether this is, or is a view of, the copy of a constant that `torch.tensor([1, 2])` makes in each pass."""
    while isinstance(node, Node) and node.args and node.target is not aten.lift_fresh_copy.default:
        node = node.args[0]
    return isinstance(node, Node) and node.target is aten.lift_fresh_copy.default


def place_in_memory(tensor: Tensor) -> object:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def encode(value: Any, places: list[Place]) -> Any:  # noqa: ANN401
    """Turns an argument into JSON. A reference to a slot is a dict already."""
    if isinstance(value, list | tuple):
        return [encode(item, places) for item in value]
    if isinstance(value, torch.device):
        return {"device": "run"}
    if value is torch.strided or isinstance(value, torch.dtype | torch.memory_format):
        return {type(value).__name__: name_of(value)}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, float) and not abs(value) < float("inf"):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str | dict):
        return value
    raise refusal(f"it passes {value!r} to PyTorch, which a stored program cannot hold; do without it", places)


def in_schema_order(op: Any, args: Sequence[Any], kwargs: Json) -> list[Any]:  # noqa: ANN401
    """The arguments up to the last one that is given. The program fills in the other defaults."""
    names = [argument.name for argument in op._schema.arguments]
    if "sparse" in names[: len(args)]:  # An embedding's gradient goes into the engine's one dense vector.
        args = [False if name == "sparse" else value for name, value in zip(names, args, strict=False)]

    rest = list(op._schema.arguments[len(args) :])
    while rest and rest[-1].name not in kwargs:
        rest.pop()
    return [*args, *(kwargs.get(argument.name, argument.default_value) for argument in rest)]


class GraphWriter:
    """A slot is {"slot": number}. The first hold the tensors that `state` names, and the next the inputs."""

    def __init__(self, subject: Subject, trace: Trace, tensors: Tensors) -> None:
        """Adds the constants that the graph needs to `tensors`, which has the state dict."""
        self.subject = subject
        self.trace = trace
        self.tensors = tensors
        self.nodes: list[Json] = []
        self.state: list[str] = []
        self.first_slot = len(trace.program.graph.find_nodes(op="placeholder"))
        self.named_memory: dict[int | None, str] = {}
        self.batch_inputs: list[Json] = []

        own = [*subject.module.named_parameters(), *subject.module.named_buffers()]
        self.own_names = {place_in_memory(tensor): name for name, tensor in own}

    def write(self, inputs: Tensors) -> Json:
        program = self.trace.program
        placeholders = program.graph.find_nodes(op="placeholder")
        specs = program.graph_signature.input_specs
        operands = [
            self.operand(spec, node, number)
            for number, (spec, node) in enumerate(zip(specs, placeholders, strict=True))
        ]
        if self.subject.role == "task":
            self.batch_inputs = operands[len(self.state) :]

        results = self.walk(program.graph_module, operands, {})
        if any(spec.kind != OutputKind.USER_OUTPUT for spec in program.graph_signature.output_specs):
            raise InputError("torch.export gave it an output that is not its own")
        outputs: Json = tree_unflatten(results, program.call_spec.out_spec)

        return {
            "state": self.state,
            "inputs": [self.describe_input(name, tensor) for name, tensor in inputs.items()],
            "conditions": write_conditions(self.trace),
            "nodes": self.nodes,
            "outputs": {name: value["slot"] for name, value in outputs.items()},
        }

    def describe_input(self, name: str, tensor: Tensor) -> Json:
        def is_free(axis: int) -> bool:
            return (name, axis) in self.trace.symbols and not self.trace.shapes.replace(
                self.trace.symbols[name, axis]
            ).is_number

        sizes = [None if is_free(axis) else size for axis, size in enumerate(tensor.shape)]
        return {"name": name, "dtype": name_of(tensor.dtype), "sizes": sizes}

    def operand(self, spec: Any, node: Node, number: int) -> Json:  # noqa: ANN401
        slot = {"slot": number}
        if spec.kind == InputKind.USER_INPUT:
            return slot

        tensor = {**self.trace.program.constants, **self.trace.program.state_dict}[spec.target]
        if not isinstance(tensor, Tensor):
            raise InputError(f"it holds a {type(tensor).__name__}, which a stored program cannot")
        if tensor.grad_fn is not None:
            raise refusal(
                "it keeps a tensor that it has computed from its weights, which export would freeze; "
                "compute that in each pass",
                [place for reader in node.users for place in places_of(reader)],
            )

        # The code may reach one of the module's tensors through a list or the like, and so as a constant.
        name = self.own_names.get(place_in_memory(tensor), "")
        self.named_memory[memory_of(node)] = name
        self.state.append(name if name in self.tensors else self.store_constant(tensor))
        return self.add("aten::view_as_complex", [slot], {}) if tensor.is_complex() else slot

    def store_constant(self, tensor: Tensor) -> str:
        """Returns its name, which follows from its values. A complex one is stored as pairs of real numbers."""
        tensor = tensor.detach().cpu().contiguous()
        numbers = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
        digest = hashlib.sha256(f"{numbers.dtype}{numbers.shape}".encode())
        digest.update(numbers.flatten().view(torch.uint8).numpy().tobytes())

        name = f"constant {digest.hexdigest()[:16]}"
        self.tensors[name] = numbers.clone()
        return name

    def add(self, op: str, args: list[Any], marks: Json) -> Json:
        self.nodes.append({"op": op, "args": args, **marks})
        return {"slot": self.first_slot + len(self.nodes) - 1}

    def walk(self, module: GraphModule, operands: Sequence[Any], marks: Json) -> list[Any]:
        """Adds the nodes of a graph. A block within it, such as `autocast`, becomes a mark on each of its nodes."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), operands, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = getattr(module, str(node.target))
            elif node.op == "call_function":
                args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
                values[node] = self.call(node, list(args), dict(kwargs), marks)

        results = map_arg(module.graph.output_node().args[0], values.__getitem__)
        return list(results) if isinstance(results, list | tuple) else [results]

    def call(self, node: Node, args: list[Any], kwargs: Json, marks: Json) -> Any:  # noqa: ANN401
        op: Any = node.target
        name = op.__name__.partition(".")[0]
        if name == "wrap_with_set_grad_enabled":
            return self.walk(args[1], args[2:], marks | {"no_grad": not args[0]})
        if name == "wrap_with_autocast":
            device, dtype, enabled, _cache, body, *operands = args
            return self.walk(
                body, operands, marks | {"autocast": {"device": device, "dtype": name_of(dtype) if enabled else None}}
            )
        if name == "getitem" and isinstance(args[0], list):
            return args[0][args[1]]
        if name in LEFT_OUT:
            return None

        places = places_of(node)
        marks = marks | ({"no_grad": True} if node.meta.get("custom", {}).get("no_grad") else {})
        marks = marks | ({"at": places[0].short()} if places else {})
        if name == "cond":
            return self.branch(args, marks)
        if name == "sym_size":
            counts_samples = args[0] in self.batch_inputs and args[1] == 0
            return self.add("samples", [], marks) if counts_samples else self.add("size", args, marks)

        if isinstance(op, torch._ops.OpOverload) and op.namespace == "aten":
            if self.changes_counter(node, places):
                return args[0]
            op_name = RESHAPES.get(op, op).name()  # type: ignore[no-untyped-call]
            return self.add(op_name, encode(in_schema_order(op, args, kwargs), places), marks)
        if isinstance(op, torch._ops.OpOverload) and op.namespace == stand_ins.NAMESPACE:
            return self.add(op.name().replace(op.namespace, "aten"), encode(args, places), marks)  # type: ignore[no-untyped-call]
        if name in PYTHON_FUNCTIONS and not isinstance(op, torch._ops.OpOverload):
            return self.add(PYTHON_FUNCTIONS[name], encode(args, places), marks)
        raise refusal(
            f"it calls {name}, which is not one of PyTorch's own tensor operators; write this part with those", places
        )

    def branch(self, args: list[Any], marks: Json) -> list[Json]:
        """For `torch.cond`: both branches, each of which runs only if it is taken."""
        predicate, if_true, if_false, operands = args
        taken = self.add("bool", [predicate], marks)
        not_taken = self.add("not", [taken], marks)

        first = self.walk(if_true, operands, marks | {"only_if": taken["slot"]})
        second = self.walk(if_false, operands, marks | {"only_if": not_taken["slot"]})
        return [self.add("choose", [*pair, taken], marks) for pair in zip(first, second, strict=True)]

    def changes_counter(self, node: Node, places: list[Place]) -> bool:
        """Whether the node counts a batch norm's passes, as the engine does. Refuses a change that would be lost."""
        schema = node.target._schema  # type: ignore[union-attr]
        given = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False)) | node.kwargs
        written = [given.get(each.name) for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        memories = [memory_of(each) for each in tree_leaves(written) if not is_made_by_the_code(each)]

        for name in (self.named_memory[memory] for memory in memories if memory and memory in self.named_memory):
            if name.endswith("num_batches_tracked"):
                return True
            self.require_changeable(name, places or self.subject.definition())
        return False

    def require_changeable(self, name: str, places: list[Place]) -> None:
        if not name:
            raise refusal(
                "it changes a tensor that is not a buffer of the model, so no checkpoint would hold it. Register it "
                "with `register_buffer`; or, if it is in another network such as a teacher, call `.eval()` on that",
                places,
            )
        if name in dict(self.subject.module.named_parameters()):
            raise refusal(
                f"it changes the parameter {name} in the forward pass, which ranks could not agree on. Compute with a "
                "changed copy, or keep the tensor in a buffer. To average the weights, set train.ema_decay",
                places,
            )
        if name not in self.tensors or not self.tensors[name].is_floating_point() or self.subject.role == "loss":
            raise refusal(f"training changes {name}, which must then be a float buffer in a model's state dict", places)


def first_names(module: torch.nn.Module) -> dict[str, str]:
    """For each name of a parameter or a buffer, the first name of that tensor. They differ for tied weights."""
    first: dict[int, str] = {}
    named = [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    return {name: first.setdefault(id(tensor), name) for name, tensor in named}
