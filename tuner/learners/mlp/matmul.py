"""Matrix products and transposes for matrices that fit in the processor's cache.

At these sizes BLAS spends as long packing its operands as multiplying them.
"""

from typing import Any

import numpy as np
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from tuner.compiled import compile_internal_function
from tuner.learners.simd import (
    FLOATS,
    INTEGERS,
    LANES,
    emit_address,
    emit_broadcast,
    emit_load,
    emit_multiply_add,
    emit_store,
)

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# A result block must fit in the vector registers, of which AVX-512 has 32.
TILE_ROWS, _TILE_VECTORS = (8, 2) if "+avx512f" in _FEATURES else (4, 1)


def _make_tile_intrinsic(vector_count: int) -> Any:
    """Return an intrinsic that computes `TILE_ROWS` rows by `vector_count` vectors of a product."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, a_start, a_row, a_step, b, c, row, b_column, c_column, depth, beta = args
        array_type, index = signature.args[0], cgutils.intp_t
        cells = [(i, j) for i in range(TILE_ROWS) for j in range(vector_count)]
        sums = {cell: cgutils.alloca_once_value(builder, FLOATS(None)) for cell in cells}
        a_first = emit_address(context, builder, array_type, a, index(0), a_start)
        with cgutils.for_range(builder, depth) as loop:
            b_first = emit_address(context, builder, array_type, b, loop.index, b_column)
            right = [
                emit_load(builder, builder.gep(b_first, [index(j * LANES)]))
                for j in range(vector_count)
            ]
            a_column = builder.gep(a_first, [builder.mul(loop.index, a_step)])
            for i, j in cells:
                left = builder.load(builder.gep(a_column, [builder.mul(index(i), a_row)]))
                partial_sum = builder.load(sums[i, j])
                builder.store(
                    emit_multiply_add(
                        builder, emit_broadcast(builder, left), right[j], partial_sum
                    ),
                    sums[i, j],
                )
        first = [
            emit_address(context, builder, array_type, c, builder.add(row, index(i)), c_column)
            for i in range(TILE_ROWS)
        ]
        pointers = {(i, j): builder.gep(first[i], [index(j * LANES)]) for i, j in cells}
        with builder.if_then(builder.fcmp_ordered("!=", beta, beta.type(0))):
            for cell, pointer in pointers.items():
                old, new = emit_load(builder, pointer), builder.load(sums[cell])
                builder.store(
                    emit_multiply_add(builder, old, emit_broadcast(builder, beta), new), sums[cell]
                )
        for cell, pointer in pointers.items():
            emit_store(builder, pointer, builder.load(sums[cell]))

    @intrinsic
    def multiply_tile(_: Any, left: Any, right: Any, out: Any, geometry: Any, beta: Any) -> Any:
        def unpack_and_emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            start, row_step, step, *rest = cgutils.unpack_tuple(builder, args[3])
            flat = [args[0], start, row_step, step, args[1], args[2], *rest, args[4]]
            emit_code(context, builder, signature, flat)

        return types.void(
            left, right, out, types.UniTuple(types.intp, 7), types.float32
        ), unpack_and_emit

    return multiply_tile


_multiply_wide_tile, _multiply_narrow_tile = (
    _make_tile_intrinsic(_TILE_VECTORS),
    _make_tile_intrinsic(1),
)


@compile_internal_function
def multiply_matrices(
    a: np.ndarray,
    strides: tuple[int, int, int],
    b: np.ndarray,
    c: np.ndarray,
    size: tuple[int, int, int],
    beta: float,
) -> None:
    """c = beta * c + A @ b, in the last columns of b and c.

    A[i, k] is a.flat[start + i * row_step + k * step], with `strides` = (start, row_step, step).
    `size` is (rows, columns, depth); rows are rounded up to TILE_ROWS, columns are whole vectors.
    """
    start, row_step, step = strides
    rows, columns, depth = size
    while columns > 0:
        is_wide = columns >= _TILE_VECTORS * LANES
        for row in range(0, rows, TILE_ROWS):
            first = start + row * row_step
            geometry = (
                first,
                row_step,
                step,
                row,
                b.shape[1] - columns,
                c.shape[1] - columns,
                depth,
            )
            if is_wide:
                _multiply_wide_tile(a, b, c, geometry, beta)
            else:
                _multiply_narrow_tile(a, b, c, geometry, beta)
        columns -= _TILE_VECTORS * LANES if is_wide else LANES


@intrinsic
def transpose_block(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Write the LANES-square block at source[row + 1, column] to target[column, row]."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def get_pointer(matrix: Any, row: Any, row_offset: int, column: Any) -> Any:
            row = builder.add(row, cgutils.intp_t(row_offset))
            return emit_address(context, builder, source, matrix, row, column)

        half = LANES // 2
        vectors = [
            emit_load(builder, get_pointer(args[0], args[1], i + 1, args[2])) for i in range(LANES)
        ]
        shuffles = [[s + i // 2 + i % 2 * LANES for i in range(LANES)] for s in (0, half)]
        for _ in range(4):  # Four perfect shuffles transpose a 16 x 16 block.
            vectors = [
                builder.shuffle_vector(vectors[i], vectors[i + half], INTEGERS(order))
                for i in range(half)
                for order in shuffles
            ]
        for i, vector in enumerate(vectors):
            emit_store(builder, get_pointer(args[3], args[2], i, args[1]), vector)

    return types.void(source, types.intp, types.intp, target), emit_code
