"""The sizes that an exported graph holds for. The program checks them before each call."""

import functools
import re
from typing import Any

import sympy

from lockstep.errors import InputError
from lockstep.own.places import Place, refusal
from lockstep.own.subject import Sizes, Subject, Tensors
from lockstep.own.tracing import Guard, Trace

# SymPy's and PyTorch's functions, and their names in src/program/arithmetic.cpp.
FUNCTIONS = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), "floordiv"),
    **dict.fromkeys(("Mod", "PythonMod"), "mod"),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), "pow"),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), "truediv"),
    **dict.fromkeys(("floor", "FloorToInt"), "floor"),
    **dict.fromkeys(("ceiling", "CeilToInt"), "ceil"),
    **{"TruncToInt": "trunc", "RoundToInt": "round", "ToFloat": "float", "OpaqueUnaryFn_sqrt": "sqrt"},
    **{"Equality": "eq", "Unequality": "ne", "StrictLessThan": "lt", "LessThan": "le"},
    **{"StrictGreaterThan": "gt", "GreaterThan": "ge"},
    **{name: name.lower() for name in ("Add", "Mul", "Min", "Max", "Abs", "And", "Or", "Not")},
}

# For most torch functions, the size of the result is one formula of the sizes of the arguments. These have several.
BRANCHES_ON_SIZES = re.compile("item__|slice|split|chunk|unbind|unfold|arange|diag|pool")

# The parts of PyTorch that ask only how a tensor lies in memory, or for the sign of a remainder.
ASKS_NOTHING_OF_SIZES = re.compile("contiguous|strides|channels_last|memory_format|div_rtn")


def matters(guard: Guard) -> bool:
    """Whether the graph could be wrong where this does not hold. PyTorch assumes far more, to pick kernels."""
    if not guard.function:
        return True
    if isinstance(guard.expression, sympy.Ne) and guard.expression.rhs == 1:
        return False
    if isinstance(guard.expression, sympy.Eq) and guard.expression.rhs == 1:
        return True
    return bool(BRANCHES_ON_SIZES.search(guard.function)) and not ASKS_NOTHING_OF_SIZES.search(guard.source)


def guards_that_matter(trace: Trace) -> list[Guard]:
    """Those, and for each size that export has tied to others or to a number, that tie. Each comes once."""
    guards = [guard for guard in trace.guards if matters(guard)]
    for symbol in trace.symbols.values():
        if (tied := trace.shapes.replace(symbol)) != symbol:
            causes = [
                each for each in trace.guards if isinstance(each.expression, sympy.Eq) and each.expression.has(symbol)
            ]
            guards.append(Guard(sympy.Eq(symbol, tied, evaluate=False), causes[-1].places if causes else [], "", ""))

    first: dict[object, Guard] = {}
    return [guard for guard in guards if first.setdefault(guard.expression, guard) is guard]


def in_words(expression: Any, trace: Trace) -> str:  # noqa: ANN401
    names = {symbol: sympy.Symbol(f"{name}.size({axis})") for (name, axis), symbol in trace.symbols.items()}

    def words(part: Any) -> str:  # noqa: ANN401
        return re.sub(
            r"\bs\d+\b", lambda found: next(str(names[each]) for each in names if each.name == found[0]), str(part)
        )

    if isinstance(expression, sympy.Rel):
        return f"{words(expression.lhs)} {expression.rel_op} {words(expression.rhs)}"
    return words(expression)


def encode(expression: Any, trace: Trace, places: list[Place]) -> object:  # noqa: ANN401
    if expression.is_Symbol:
        return next({"size": list(axis)} for axis, symbol in trace.symbols.items() if symbol == expression)
    if expression.is_Number:
        return int(expression) if expression.is_Integer else float(expression)
    if isinstance(expression, sympy.logic.boolalg.BooleanAtom):
        return bool(expression)

    name = FUNCTIONS.get(type(expression).__name__)
    if name is None:
        raise refusal(f"it depends on sizes through {type(expression).__name__}, which lockstep cannot check", places)

    first, *others = (encode(argument, trace, places) for argument in expression.args)
    return functools.reduce(lambda left, right: [name, left, right], others, first) if others else [name, first]


def holds(guard: Guard, trace: Trace, inputs: Tensors, sizes: Sizes) -> bool:
    values = {
        symbol: sympy.Integer(sizes.get((name, axis), inputs[name].size(axis)))
        for (name, axis), symbol in trace.symbols.items()
    }
    return bool(guard.expression.xreplace(values).doit())


def size_refusal(what: str, guard: Guard, trace: Trace) -> InputError:
    return refusal(
        f"it must work for any value of {what}, but was exported for {in_words(guard.expression, trace)}. "
        "Do not loop or branch on a size, or pass it to `int`, `float` or NumPy; arithmetic on `x.size(0)` is fine",
        guard.places,
    )


def require_any_size(subject: Subject, trace: Trace, inputs: Tensors) -> None:
    """Refuses code that was exported for some of the sizes that training may bring, and not for others."""
    guards = guards_that_matter(trace)
    for what, sizes in subject.sizes_to_hold(inputs):
        for guard in guards:
            if not holds(guard, trace, inputs, sizes):
                raise size_refusal(what, guard, trace)


def write_conditions(trace: Trace) -> list[dict[str, object]]:
    return [
        {
            "holds": encode(guard.expression, trace, guard.places),
            "text": in_words(guard.expression, trace),
            "at": guard.places[0].short() if guard.places else "",
        }
        for guard in guards_that_matter(trace)
    ]
