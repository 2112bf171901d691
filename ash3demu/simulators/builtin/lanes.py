"""Sixteen neighbouring cells as one number, for compiled code.

A cloud is often only a few dozen cells wide, and the compiler's own vectorising spends longer
starting and ending so short a loop than running it. With `Lanes` the scheme's formulas are written
as they are for one cell. Each lane is rounded as a float32 would be, on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ash3demu.arrays import Floats

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Lanes(Protocol):
    def __add__(self, other: "Lanes") -> "Lanes": ...
    def __sub__(self, other: "Lanes") -> "Lanes": ...
    def __mul__(self, other: "Lanes") -> "Lanes": ...


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(operation, _LANES, _LANES)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


for _operations, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
):
    for _operation in _operations:
        _define(_operation, _instruction)


def _emitted_by(emit: Callable[..., Any], result: Any) -> Callable[[_Function], _Function]:
    """Give a declaration its machine code. `emit` takes the builder, then the arguments.

    An array arrives as the address of its first value, and any other real number as a float32.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Float):
                value = context.cast(builder, value, kind, types.float32)
            given.append(value)
        return emit(builder, *given)

    def decorate(declared: _Function) -> _Function:
        typers = {
            1: lambda _, a: (result(a), generate),
            2: lambda _, a, b: (result(a, b), generate),
            3: lambda _, a, b, c: (result(a, b, c), generate),
        }
        return cast(_Function, intrinsic(typers[declared.__code__.co_argcount]))

    return decorate


def _address(builder: Any, first: Any, at: Any, vector: Any = _VECTOR) -> Any:
    return builder.bitcast(builder.gep(first, [at]), vector.as_pointer())


def _shuffled(builder: Any, a: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, a, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


def _emit_load(builder: Any, first: Any, at: Any) -> Any:
    return builder.load(_address(builder, first, at), align=4)


def _emit_store(builder: Any, first: Any, at: Any, a: Any) -> None:
    builder.store(a, _address(builder, first, at), align=4)


def _emit_accumulate(builder: Any, first: Any, at: Any, a: Any) -> None:
    wide = ir.VectorType(ir.DoubleType(), WIDTH)
    address = _address(builder, first, at, wide)
    more = builder.fadd(builder.load(address, align=8), builder.fpext(a, wide))
    builder.store(more, address, align=8)


def _emit_all(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, _INDEX(0))
    return _shuffled(builder, first, [0] * WIDTH)


def _emit_total(builder: Any, a: Any) -> Any:
    while (half := a.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        a = builder.fadd(_shuffled(builder, a, low), _shuffled(builder, a, high))
    return builder.fpext(builder.extract_element(a, _INDEX(0)), ir.DoubleType())


def _emit_larger(builder: Any, a: Any, limit: Any) -> Any:
    negated = builder.fsub(ir.Constant(_VECTOR, None), limit)
    return builder.or_(builder.fcmp_ordered(">", a, limit), builder.fcmp_ordered("<", a, negated))


def _emit_bits(builder: Any, a: Any, limit: Any) -> Any:
    bits = builder.bitcast(_emit_larger(builder, a, limit), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _emit_flushed(builder: Any, a: Any, limit: Any) -> Any:
    return builder.select(_emit_larger(builder, a, limit), a, ir.Constant(_VECTOR, None))


def _emit_choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@_emitted_by(_emit_load, _LANES)
def load(values: Floats, at: int) -> Lanes:
    """values[at : at + WIDTH], from a float32 array. Bounds are not checked."""
    raise NotImplementedError


@_emitted_by(_emit_store, types.none)
def store(values: Floats, at: int, lanes: Lanes) -> None:
    """values[at : at + WIDTH] = lanes, in a float32 array."""


@_emitted_by(_emit_accumulate, types.none)
def accumulate(values: Floats, at: int, lanes: Lanes) -> None:
    """values[at : at + WIDTH] += lanes, in a float64 array."""


@_emitted_by(_emit_all, _LANES)
def all_of(value: float) -> Lanes:
    """The same real number in every lane."""
    raise NotImplementedError


@_emitted_by(_emit_choice("<"), _LANES)
def lesser(a: Lanes, b: Lanes) -> Lanes:
    """The minimum in each lane."""
    raise NotImplementedError


@_emitted_by(_emit_choice(">"), _LANES)
def greater(a: Lanes, b: Lanes) -> Lanes:
    """The maximum in each lane."""
    raise NotImplementedError


@_emitted_by(_emit_total, types.float64)
def total(lanes: Lanes) -> float:
    """The sum of the lanes, always in the same order."""
    raise NotImplementedError


@_emitted_by(_emit_bits, types.int64)
def larger_than(lanes: Lanes, limit: Lanes) -> int:
    """A number whose bit i is set if lane i is further from zero than the limit."""
    raise NotImplementedError


@_emitted_by(_emit_flushed, _LANES)
def flushed(lanes: Lanes, limit: Lanes) -> Lanes:
    """The lanes, with zero for those that are no further from it than the limit."""
    raise NotImplementedError
