"""Sixteen neighbouring cells, Fourier modes or particles as one number, for compiled code.

A cloud is often only a few dozen cells wide, and the compiler's own vectorising spends longer
starting and ending so short a loop than running it. With `Lanes` the scheme's formulas are written
as they are for one cell. Each lane is rounded as a float32 would be, on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ash3demu.arrays import Floats, compiled

WIDTH = 16
_REAL = ir.FloatType()
_VECTOR = ir.VectorType(_REAL, WIDTH)
_INDEX = ir.IntType(32)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Lanes(Protocol):
    """WIDTH real numbers. A plain number beside them stands for itself in every lane."""

    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __radd__(self, other: float) -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...
    def __lt__(self, other: "Lanes") -> bool: ...  # only for `min` and `max`, lane by lane


class ComplexLanes(Protocol):
    """WIDTH complex numbers."""

    def __add__(self, other: "ComplexLanes") -> "ComplexLanes": ...
    def __radd__(self, other: float) -> "ComplexLanes": ...
    def __sub__(self, other: "ComplexLanes") -> "ComplexLanes": ...
    def __rsub__(self, other: float) -> "ComplexLanes": ...
    def __mul__(self, other: "ComplexLanes") -> "ComplexLanes": ...
    def __rmul__(self, other: float) -> "ComplexLanes": ...


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES, _COMPLEX = _LanesType("Lanes"), _LanesType("ComplexLanes")
_PAIR = ir.LiteralStructType([_VECTOR, _VECTOR])  # real and imaginary parts
_ZEROS = ir.Constant(_VECTOR, None)
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR if kind == _LANES else _PAIR)
)


def _parts(builder: Any, a: Any) -> tuple[Any, Any]:
    if a.type == _VECTOR:
        return a, _ZEROS
    return builder.extract_value(a, 0), builder.extract_value(a, 1)


def _paired(builder: Any, real: Any, imaginary: Any) -> Any:
    with_real = builder.insert_value(ir.Constant(_PAIR, None), real, 0)
    return builder.insert_value(with_real, imaginary, 1)


def _emit_by_parts(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if b.type == _VECTOR:
            return getattr(builder, instruction)(a, b)
        parts = map(getattr(builder, instruction), _parts(builder, a), _parts(builder, b))
        return _paired(builder, *parts)

    return emit


def _emit_product(builder: Any, a: Any, b: Any) -> Any:
    times = builder.fmul
    if b.type == _VECTOR:
        return times(a, b)
    (a_real, a_imag), (b_real, b_imag) = _parts(builder, a), _parts(builder, b)
    if a.type == _VECTOR:
        return _paired(builder, times(a, b_real), times(a, b_imag))
    real = builder.fsub(times(a_real, b_real), times(a_imag, b_imag))
    return _paired(builder, real, builder.fadd(times(a_real, b_imag), times(a_imag, b_real)))


def _emit_choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Teach numba an operation on two operands, of which one may be a plain real number."""
    plain = types.Float
    known = [(_LANES, _LANES), (_LANES, plain), (plain, _LANES)]
    known += [(_COMPLEX, _COMPLEX), (plain, _COMPLEX)]

    def result(a: Any, b: Any) -> Any:
        if tuple(plain if isinstance(kind, plain) else kind for kind in (a, b)) not in known:
            return None
        return _COMPLEX if b == _COMPLEX else _LANES

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = _arguments(context, builder, signature, values)
        return emit(builder, *(_emit_all(builder, v) if v.type == _REAL else v for v in given))

    type_callable(operation)(lambda _: result)
    for kinds in known:
        lower_builtin(operation, *kinds)(generate)


for _operations, _emit in (
    ((operator.add, operator.iadd), _emit_by_parts("fadd")),
    ((operator.sub, operator.isub), _emit_by_parts("fsub")),
    ((operator.mul, operator.imul), _emit_product),
    ((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv),
    ((min,), _emit_choice("<")),
    ((max,), _emit_choice(">")),
):
    for _operation in _operations:
        _define(_operation, _emit)


def _arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """An array arrives as the address of its first value, and a real number as a float32."""
    given = []
    for kind, value in zip(signature.args, values, strict=True):
        if isinstance(kind, types.Array):
            value = context.make_array(kind)(context, builder, value).data
        elif isinstance(kind, types.Float):
            value = context.cast(builder, value, kind, types.float32)
        given.append(value)
    return given


def _emitted_by(emit: Callable[..., Any], result: Any) -> Callable[[_Function], _Function]:
    """Give a declaration its machine code. `emit` takes the builder, then the arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_arguments(context, builder, signature, values))

    def decorate(declared: _Function) -> _Function:
        typers = {
            1: lambda _, a: (result(a), generate),
            2: lambda _, a, b: (result(a, b), generate),
            3: lambda _, a, b, c: (result(a, b, c), generate),
            4: lambda _, a, b, c, d: (result(a, b, c, d), generate),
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
    first = builder.insert_element(_ZEROS, value, _INDEX(0))
    return _shuffled(builder, first, [0] * WIDTH)


def _emit_folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        while (half := a.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            a = combine(builder, _shuffled(builder, a, low), _shuffled(builder, a, high))
        return builder.fpext(builder.extract_element(a, _INDEX(0)), ir.DoubleType())

    return emit


def _emit_magnitude(builder: Any, a: Any) -> Any:
    whole = ir.VectorType(_INDEX, WIDTH)
    unsigned = builder.and_(builder.bitcast(a, whole), ir.Constant(whole, [2**31 - 1] * WIDTH))
    return builder.bitcast(unsigned, _VECTOR)


def _emit_by_sign(builder: Any, sign: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", sign, _ZEROS), a, b)


def _emit_larger(builder: Any, a: Any, limit: Any) -> Any:
    negated = builder.fsub(_ZEROS, limit)
    return builder.or_(builder.fcmp_ordered(">", a, limit), builder.fcmp_ordered("<", a, negated))


def _emit_bits(builder: Any, a: Any, limit: Any) -> Any:
    bits = builder.bitcast(_emit_larger(builder, a, limit), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _emit_flushed(builder: Any, a: Any, limit: Any) -> Any:
    return builder.select(_emit_larger(builder, a, limit), a, _ZEROS)


def _emit_reciprocal(builder: Any, a: Any) -> Any:
    real, imaginary = _parts(builder, a)
    squared = builder.fadd(builder.fmul(real, real), builder.fmul(imaginary, imaginary))
    scale = builder.fdiv(ir.Constant(_VECTOR, [1.0] * WIDTH), squared)
    return _emit_product(builder, scale, _paired(builder, real, builder.fneg(imaginary)))


def _emit_load_complex(builder: Any, first: Any, at: Any) -> Any:
    return builder.load(_address(builder, first, at, _PAIR), align=4)


def _emit_store_complex(builder: Any, first: Any, at: Any, a: Any) -> None:
    builder.store(a, _address(builder, first, at, _PAIR), align=4)


def _call_llvm(builder: Any, name: str, result: Any, *given: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)


def _emit_function(name: str) -> Callable[..., Any]:
    return lambda builder, a: _call_llvm(builder, f"llvm.{name}.v{WIDTH}f32", _VECTOR, a)


def _emit_power_of_two(builder: Any, a: Any) -> Any:
    whole = ir.VectorType(_INDEX, WIDTH)
    biased = builder.add(builder.fptosi(a, whole), ir.Constant(whole, [127] * WIDTH))
    return builder.bitcast(builder.shl(biased, ir.Constant(whole, [23] * WIDTH)), _VECTOR)


def _emit_rough_log2(builder: Any, a: Any) -> Any:
    bits = builder.sitofp(builder.bitcast(a, ir.VectorType(_INDEX, WIDTH)), _VECTOR)
    biased = builder.fmul(bits, ir.Constant(_VECTOR, [2.0**-23] * WIDTH))
    return builder.fsub(biased, ir.Constant(_VECTOR, [127.0] * WIDTH))


def _emit_load_halves(builder: Any, first: Any, at: Any, second_at: Any) -> Any:
    half = ir.VectorType(_REAL, WIDTH // 2)
    a, b = (builder.load(_address(builder, first, i, half), align=4) for i in (at, second_at))
    picks = ir.Constant(ir.VectorType(_INDEX, WIDTH), list(range(WIDTH)))
    return builder.shuffle_vector(a, b, picks)


def _emit_every_second(start: int) -> Callable[..., Any]:
    picks = ir.Constant(ir.VectorType(_INDEX, WIDTH), list(range(start, 2 * WIDTH, 2)))
    return lambda builder, a, b: builder.shuffle_vector(a, b, picks)


def _emit_store_where(builder: Any, first: Any, at: Any, a: Any, sign: Any) -> Any:
    kept, name = builder.fcmp_ordered(">", sign, _ZEROS), f"llvm.masked.compressstore.v{WIDTH}f32"
    _call_llvm(builder, name, ir.VoidType(), a, builder.gep(first, [at]), kept)
    bits = builder.bitcast(kept, ir.IntType(WIDTH))
    return builder.zext(builder.ctpop(bits), ir.IntType(64))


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


@_emitted_by(_emit_folded(ir.IRBuilder.fadd), types.float64)
def total(lanes: Lanes) -> float:
    """The sum of the lanes, always in the same order."""
    raise NotImplementedError


@_emitted_by(_emit_folded(_emit_choice(">")), types.float64)
def largest(lanes: Lanes) -> float:
    """The greatest of the lanes."""
    raise NotImplementedError


@_emitted_by(_emit_magnitude, _LANES)
def magnitude(lanes: Lanes) -> Lanes:
    """The absolute value in each lane."""
    raise NotImplementedError


@_emitted_by(_emit_by_sign, _LANES)
def by_sign(sign: Lanes, if_positive: Lanes, otherwise: Lanes) -> Lanes:
    """One value or the other, in each lane."""
    raise NotImplementedError


@_emitted_by(_emit_bits, types.int64)
def larger_than(lanes: Lanes, limit: Lanes) -> int:
    """A number whose bit i is set if lane i is further from zero than the limit."""
    raise NotImplementedError


@_emitted_by(_emit_flushed, _LANES)
def flushed(lanes: Lanes, limit: Lanes) -> Lanes:
    """The lanes, with zero for those that are no further from it than the limit."""
    raise NotImplementedError


@_emitted_by(_emit_function("sqrt"), _LANES)
def sqrt(lanes: Lanes) -> Lanes:
    """The square root in each lane."""
    raise NotImplementedError


@_emitted_by(_emit_function("floor"), _LANES)
def floor(lanes: Lanes) -> Lanes:
    """Each lane rounded down."""
    raise NotImplementedError


@_emitted_by(_emit_power_of_two, _LANES)
def power_of_two(lanes: Lanes) -> Lanes:
    """2 to the power in each lane, which is a whole number from -126 to 127."""
    raise NotImplementedError


@_emitted_by(_emit_rough_log2, _LANES)
def rough_log2(lanes: Lanes) -> Lanes:
    """Exact at powers of two and linear between them, so at most 0.09 too low."""
    raise NotImplementedError


@_emitted_by(_emit_load_halves, _LANES)
def load_halves(values: Floats, at: int, second_at: int) -> Lanes:
    """WIDTH / 2 values from each of two places in a float32 array."""
    raise NotImplementedError


@_emitted_by(_emit_every_second(0), _LANES)
def even_lanes(first: Lanes, second: Lanes) -> Lanes:
    """Lanes 0, 2, 4, ... of the first, and then those of the second."""
    raise NotImplementedError


@_emitted_by(_emit_every_second(1), _LANES)
def odd_lanes(first: Lanes, second: Lanes) -> Lanes:
    """Lanes 1, 3, 5, ... of the first, and then those of the second."""
    raise NotImplementedError


@_emitted_by(_emit_store_where, types.int64)
def store_where(values: Floats, at: int, lanes: Lanes, sign: Lanes) -> int:
    """Write the lanes whose `sign` is positive one after another, and return their number."""
    raise NotImplementedError


@_emitted_by(_emit_load_complex, _COMPLEX)
def load_complex(values: Floats, at: int) -> ComplexLanes:
    """From a float32 array that has WIDTH real parts at `at`, and then the imaginary ones."""
    raise NotImplementedError


@_emitted_by(_emit_store_complex, types.none)
def store_complex(values: Floats, at: int, lanes: ComplexLanes) -> None:
    """Write the lanes into a float32 array, as `load_complex` reads them."""


@_emitted_by(_emit_reciprocal, _COMPLEX)
def reciprocal(lanes: ComplexLanes) -> ComplexLanes:
    """1 / z in each lane."""
    raise NotImplementedError


def in_place(function: _Function) -> _Function:
    """As `compiled`, for a function that makes no array.

    numba then counts no references, which is slow for tuples of arrays, and compiles sooner.
    """
    return compiled(function, _nrt=False)


@compiled
def aligned_empty(size: int) -> Floats:
    """A float32 array that starts on a cache line. Loads that straddle two are twice as slow."""
    spare = np.empty(size + WIDTH, np.float32)
    start = -(np.int64(spare.ctypes.data) // spare.itemsize) % WIDTH
    return spare[start : start + size]


@compiled
def aligned_zeros(size: int) -> Floats:
    """The same, filled with zeros."""
    zeros = aligned_empty(size)
    for at in range(size):
        zeros[at] = 0
    return zeros
