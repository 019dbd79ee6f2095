"""Solves and products for stacks of small complex matrices, on one thread.

At a hundred unknowns LAPACK spends much of its time packing and dispatching. Here all the work
is one operation, on a strip of columns narrow enough to stay in the first-level cache.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from inverlab.arrays import Complex

_WIDTH = 8  # Columns in a strip. One row's partial sums then fill half of the vector registers.

_kernel = njit(cache=True, nogil=True, error_model="numpy")


@intrinsic
def _eliminate(_: Any, strip: Any, row: Any, matrix: Any, at: Any, first: Any, count: Any) -> Any:
    """strip[row] -= Σ_p matrix[i, j + p] strip[first + p], for p < count and at = (i, j).

    Written in LLVM's portable vector types, because the compiler will not keep a row of sums in
    registers by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip, row, matrix, at, first, count = arguments
        lanes, double, index = 2 * _WIDTH, ir.DoubleType(), ir.IntType(32)
        vector = ir.VectorType(double, lanes)
        data = context.make_array(signature.args[0])(context, builder, strip).data
        data = builder.bitcast(data, vector.as_pointer())
        matrix = context.make_array(signature.args[2])(context, builder, matrix)
        at = cgutils.unpack_tuple(builder, at)
        scalars = cgutils.get_item_pointer(context, builder, signature.args[2], matrix, at)
        scalars = builder.bitcast(scalars, double.as_pointer())

        def shuffle(value: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(value, value, ir.VectorType(index, lanes)(order))

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            kind = ir.FunctionType(vector, [vector] * 3)
            name = f"llvm.fmuladd.v{lanes}f64"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c]
            )

        # The factors' real and imaginary parts are summed apart, so the loop needs no shuffle.
        sums = [cgutils.alloca_once_value(builder, vector([0.0] * lanes)) for _ in range(2)]
        with cgutils.for_range(builder, count) as loop:
            source = builder.load(builder.gep(data, [builder.add(first, loop.index)]), align=8)
            factor = builder.gep(scalars, [builder.add(loop.index, loop.index)])
            for part, total in enumerate(sums):
                scalar = builder.load(builder.gep(factor, [index(part)]))
                spread = shuffle(
                    builder.insert_element(vector(None), scalar, index(0)), [0] * lanes
                )
                builder.store(multiply_add(spread, source, builder.load(total)), total)
        place = builder.gep(data, [row])
        rest = builder.fsub(builder.load(place, align=8), builder.load(sums[0]))
        swapped = shuffle(builder.load(sums[1]), [lane ^ 1 for lane in range(lanes)])
        builder.store(multiply_add(swapped, vector([1.0, -1.0] * _WIDTH), rest), place, align=8)

    whole = types.intp
    return types.void(strip, whole, matrix, types.UniTuple(whole, 2), whole, whole), generate


@njit
def _new_strip(rows: int) -> Complex:
    """Rows start on cache lines, as a load that straddles two of them costs double."""
    memory = np.empty(2 * _WIDTH * rows + 8)
    skip = -np.intp(memory.ctypes.data) % 64 // 8
    return memory[skip : skip + 2 * _WIDTH * rows].view(np.complex128).reshape(rows, _WIDTH)


@njit
def _load(strip: Complex, matrix: Complex, start: int) -> None:
    width = min(_WIDTH, matrix.shape[1] - start)
    for i in range(len(matrix)):
        for c in range(_WIDTH):
            strip[i, c] = matrix[i, np.uintp(start + c)] if c < width else 0


@njit
def _store(strip: Complex, matrix: Complex, start: int) -> None:
    width = min(_WIDTH, matrix.shape[1] - start)
    for i in range(len(matrix)):
        for c in range(_WIDTH):
            if c < width:
                matrix[i, np.uintp(start + c)] = strip[i, c]


@njit
def _swap(matrix: Complex, i: int, j: int) -> None:
    for c in range(matrix.shape[1]):
        matrix[i, c], matrix[j, c] = matrix[j, c], matrix[i, c]


@njit
def _forward(strip: Complex, lu: Complex, inverses: Complex, done: int) -> None:
    """Applies the first `done` columns of L⁻¹ to the strip."""
    for i in range(len(lu)):
        _eliminate(strip, i, lu, (i, 0), 0, min(i, done))
        if i < done:
            inverse = inverses[i]
            for c in range(_WIDTH):
                strip[i, c] *= inverse


@njit(error_model="numpy")
def _factorise(a: Complex, b: Complex, strip: Complex, inverses: Complex) -> None:
    """Crout's PA = LU in place, with 1/L_ii in `inverses`. The rows of b are swapped too."""
    n = len(a)
    for start in range(0, n, _WIDTH):
        _load(strip, a, start)
        _forward(strip, a, inverses, start)
        for j in range(start, min(start + _WIDTH, n)):
            column, pivot, largest = np.uintp(j - start), j, 0.0
            for i in range(j, n):
                entry = strip[np.uintp(i), column]
                size = entry.real * entry.real + entry.imag * entry.imag
                if size > largest:
                    pivot, largest = i, size
            if pivot != j:
                _swap(a, j, pivot)
                _swap(b, j, pivot)
                _swap(strip, j, pivot)
            inverses[j] = strip[j, column].conjugate() * (1 / largest)
            # The spare row holds this row of U alone, without the part of L beside it.
            for c in range(_WIDTH):
                strip[n, c] = 0
                if c > j - start:
                    strip[n, c] = strip[j, c] = strip[j, c] * inverses[j]
            for i in range(j + 1, n):
                _eliminate(strip, i, strip, (i, j - start), n, 1)
        _store(strip, a, start)


@_kernel
def solve_in_place(a: Complex, b: Complex) -> None:
    """b ← a⁻¹b for C-ordered a (S, N, N) and b (S, N, T), with partial pivoting. Destroys a."""
    n = a.shape[1]
    strip, inverses = _new_strip(n + 1), np.empty(n, np.complex128)
    for s in range(len(a)):
        lu, x = a[s], b[s]
        _factorise(lu, x, strip, inverses)
        for start in range(0, x.shape[1], _WIDTH):
            _load(strip, x, start)
            _forward(strip, lu, inverses, n)
            for i in range(n - 2, -1, -1):
                _eliminate(strip, i, lu, (i, i + 1), i + 1, n - i - 1)
            _store(strip, x, start)


@_kernel
def contract(a: Complex, b: Complex, scale: float) -> Complex:
    """out[s, t, r] = scale Σ_j a[s, j, t] b[s, j, r], for C-ordered a and b."""
    stack, n, rows = a.shape
    out = np.empty((stack, rows, b.shape[2]), np.complex128)
    factors, strip = np.empty((rows, n), np.complex128), _new_strip(n + rows)
    for s in range(stack):
        for j in range(n):
            for t in range(rows):
                factors[t, j] = -scale * a[s, j, t]
        for start in range(0, b.shape[2], _WIDTH):
            _load(strip, b[s], start)
            for t in range(rows):
                for c in range(_WIDTH):
                    strip[n + t, c] = 0
                _eliminate(strip, n + t, factors, (t, 0), 0, n)
            _store(strip[n:], out[s], start)
    return out
