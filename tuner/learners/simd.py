"""SIMD intrinsics for Numba, on vectors of `LANES` float32 values.

LLVM lowers its generic vector type to AVX-512, AVX2, NEON or scalar code.
Arrays are C-contiguous matrices whose rows are round_up_to_lanes to whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    pass


_vector = _VectorType("Vector")
register_model(_VectorType)(
    lambda manager, array_type: models.PrimitiveModel(manager, array_type, FLOATS)
)


def round_up_to_lanes(size: int) -> int:
    return -(-size // LANES) * LANES


def allocate_aligned(rows: int, columns: int) -> np.ndarray:
    """Return float32 zeros aligned to a cache line, so that no vector spans two."""
    memory = np.zeros(rows * columns + LANES, np.float32)
    start = -memory.ctypes.data // 4 % LANES
    return memory[start : start + rows * columns].reshape(rows, columns)


def pad_columns(matrix: np.ndarray) -> np.ndarray:
    padded_matrix = allocate_aligned(len(matrix), round_up_to_lanes(matrix.shape[1]))
    padded_matrix[:, : matrix.shape[1]] = matrix
    return padded_matrix


def emit_address(
    context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any
) -> Any:
    matrix = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, matrix, [row, column])


def emit_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, FLOATS.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, FLOATS.as_pointer()), align=4)


def emit_broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INTEGERS(None))


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_load(builder, emit_address(context, builder, matrix, *args))

    return _vector(matrix, types.intp, types.intp), emit_code


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_store(builder, emit_address(context, builder, matrix, *args[:3]), args[3])

    return types.void(matrix, types.intp, types.intp, _vector), emit_code


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return _vector(types.float32), lambda _, builder, __, args: emit_broadcast(builder, args[0])


def _define_builtin(function: Any, result: Any, arity: int, emit_code: Callable[..., Any]) -> None:
    """Register `function` with Numba as a builtin that takes `arity` vectors."""

    def infer_type(a: Any, b: Any = _vector, c: Any = _vector) -> Any:
        return result if a == b == c == _vector else None

    signatures = {
        1: lambda a: infer_type(a),
        2: lambda a, b: infer_type(a, b),
        3: lambda a, b, c: infer_type(a, b, c),
    }
    type_callable(function)(lambda _: signatures[arity])
    lower_builtin(function, *[_VectorType] * arity)(
        lambda _, builder, __, args: emit_code(builder, *args)
    )


def _make_binary_emitter(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


for _function, _name in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_builtin(_function, _vector, 2, _make_binary_emitter(_name))


def _compile_vector_function(result: Any, arity: int) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits instructions callable on vectors from compiled code."""

    def register_emitter(emit_code: Callable[..., Any]) -> Any:
        _define_builtin(emit_code, result, arity, emit_code)
        return emit_code

    return register_emitter


@_compile_vector_function(_vector, 2)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """NaN in `a` propagates."""
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


@_compile_vector_function(_vector, 3)
def where_positive(builder: Any, condition: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", condition, FLOATS(None)), a, b)


def _emit_reduction(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    for distance in (8, 4, 2, 1):
        permutation = INTEGERS([lane ^ distance for lane in range(LANES)])
        value = combine(builder, value, builder.shuffle_vector(value, value, permutation))
    return builder.extract_element(value, ir.IntType(32)(0))


@_compile_vector_function(types.float32, 1)
def reduce_sum(builder: Any, value: Any) -> Any:
    return _emit_reduction(builder, value, _make_binary_emitter("fadd"))


@_compile_vector_function(types.float32, 1)
def reduce_max(builder: Any, value: Any) -> Any:
    return _emit_reduction(builder, value, maximum)


@_compile_vector_function(types.intp, 2)
def find_equal_lane(builder: Any, a: Any, b: Any) -> Any:
    """Return the first lane in which `a` equals `b`, or `LANES`."""
    lanes = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(LANES))
    return builder.zext(builder.cttz(lanes, ir.IntType(1)(0)), cgutils.intp_t)


@_compile_vector_function(_vector, 1)
def exp(builder: Any, x: Any) -> Any:
    """For x <= 0, to float32 precision. Clamping at exp(-40) avoids slow subnormals."""

    def make_constant(value: float) -> Any:
        return FLOATS([float(np.float32(value))] * LANES)

    x = maximum(builder, x, make_constant(-40))
    power_of_two = builder.fptosi(
        emit_multiply_add(builder, x, make_constant(1 / np.log(2)), make_constant(-0.5)), INTEGERS
    )
    remainder = emit_multiply_add(
        builder, builder.sitofp(power_of_two, FLOATS), make_constant(-np.log(2)), x
    )
    series = make_constant(1 / 720)
    for factorial in (120, 24, 6, 2, 1, 1):
        series = emit_multiply_add(builder, series, remainder, make_constant(1 / factorial))
    exponent = builder.shl(
        builder.add(power_of_two, INTEGERS([127] * LANES)), INTEGERS([23] * LANES)
    )
    return builder.fmul(series, builder.bitcast(exponent, FLOATS))
