"""Solves and products for stacks of small complex matrices, on one thread.

At a hundred unknowns LAPACK spends much of its time packing and dispatching. Here nearly all the
work is one operation, on a strip of columns narrow enough to stay in the first-level cache.
Unknowns are rows, x a = b, so a lone right side wastes no part of a strip.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from inverlab.arrays import Complex, Ints
from inverlab.numerics.compiling import helper, kernel
from inverlab.numerics.simd import aligned

_WIDTH = 8  # Columns in a strip. One row's partial sums then take eight 256-bit registers.
_LANES = 2 * _WIDTH
_ROW = ir.VectorType(ir.DoubleType(), _LANES)
_INDEX = types.UniTuple(types.intp, 2)


def solve_in_place(a: Complex, b: Complex) -> None:
    """b ← b a⁻¹ for C-ordered a (S, N, N) and b (S, T, N), with partial pivoting. Destroys a."""
    n = a.shape[1]
    inverses, pivots = np.empty((n, 1), np.complex128), np.empty(n, np.intp)
    _solve(a, b, _new_strip(n + b.shape[1] + 2), inverses, pivots)


def multiply(a: Complex, b: Complex, scale: float) -> Complex:
    """scale · a b, for C-ordered a (S, T, N) and b (S, N, R)."""
    out = np.empty((*a.shape[:2], b.shape[2]), np.complex128)
    _multiply(a, b, scale, _new_strip(a.shape[1] + a.shape[2]), out)
    return out


def _new_strip(rows: int) -> Complex:
    return aligned((rows, _WIDTH), np.complex128)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    array = context.make_array(kind)(context, builder, array)
    item = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(item, _ROW.as_pointer())


@intrinsic
def _copy(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
    """Copies a strip's width of one row, from source[at] to target[to]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        write, read = (
            _pointer(context, builder, kind, array, cgutils.unpack_tuple(builder, index))
            for kind, array, index in zip(
                signature.args[::2], arguments[::2], arguments[1::2], strict=True
            )
        )
        builder.store(builder.load(read, align=8), write, align=8)

    return types.void(target, _INDEX, source, _INDEX), generate


@intrinsic
def _eliminate(_: Any, strip: Any, row: Any, matrix: Any, at: Any, first: Any, count: Any) -> Any:
    """strip[row] -= Σ_p matrix[i, j + p] strip[first + p], for p < count and at = (i, j).

    It is written in LLVM's portable vector types, because the compiler will not by itself keep a
    row of sums in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip, row, matrix, at, first, count = arguments
        target, sources = (
            _pointer(context, builder, signature.args[0], strip, [i, i.type(0)])
            for i in (row, first)
        )
        at = cgutils.unpack_tuple(builder, at)
        factors = _pointer(context, builder, signature.args[2], matrix, at)
        factors = builder.bitcast(factors, _ROW.element.as_pointer())
        lane = ir.IntType(32)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_ROW, [_ROW] * 3), f"llvm.fmuladd.v{_LANES}f64"
        )

        def shuffle(vector: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(lane, _LANES)(order))

        # The factors' real and imaginary parts are summed apart, so the loop swaps no lanes.
        starts = builder.load(target, align=8), _ROW([-0.0] * _LANES)
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, count) as loop:
            source = builder.fneg(builder.load(builder.gep(sources, [loop.index]), align=8))
            factor = builder.gep(factors, [builder.add(loop.index, loop.index)])
            for part, total in enumerate(sums):
                scalar = builder.load(builder.gep(factor, [lane(part)]))
                spread = shuffle(builder.insert_element(_ROW(None), scalar, lane(0)), [0] * _LANES)
                added = builder.call(multiply_add, [spread, source, builder.load(total)])
                builder.store(added, total)
        swapped = shuffle(builder.load(sums[1]), [each ^ 1 for each in range(_LANES)])
        terms = [swapped, _ROW([-1.0, 1.0] * _WIDTH), builder.load(sums[0])]
        builder.store(builder.call(multiply_add, terms), target, align=8)

    return types.void(strip, types.intp, matrix, _INDEX, types.intp, types.intp), generate


@helper
def _copy_columns(target: Complex, to: int, source: Complex, at: int) -> None:
    """A strip's width of columns, or as many as are left, in the rows that both have."""
    width = min(target.shape[1] - to, source.shape[1] - at)
    for i in range(min(len(target), len(source))):
        if width == _WIDTH:
            _copy(target, (i, to), source, (i, at))
        else:
            for c in range(width):
                target[i, to + c] = source[i, at + c]


@kernel
def _solve(a: Complex, b: Complex, strip: Complex, inverses: Complex, pivots: Ints) -> None:
    n, sides = a.shape[1], b.shape[1]
    below, spare, blank, zero = strip[n:], n + sides, n + sides + 1, np.intp(0)
    for s in range(len(a)):
        lu, x = a[s], b[s]

        # Crout's PA = LU, a strip at a time. The rows of b go along beneath, and become b U⁻¹.
        for start in range(0, n, _WIDTH):
            _copy_columns(strip, zero, lu, start)
            _copy_columns(below, zero, x, start)
            for i in range(n):
                _eliminate(strip, i, lu, (i, zero), zero, min(i, start))
                if i < start:
                    _copy(strip, (spare, 0), strip, (i, 0))
                    _copy(strip, (i, 0), strip, (blank, 0))
                    _eliminate(strip, i, inverses, (i, 0), spare, 1)
            for t in range(sides):
                _eliminate(strip, n + t, x, (t, zero), zero, start)
            for j in range(start, min(start + _WIDTH, n)):
                column, pivot, largest = np.uintp(j - start), j, 0.0
                for i in range(j, n):
                    entry = strip[np.uintp(i), column]
                    size = entry.real * entry.real + entry.imag * entry.imag
                    if size > largest:
                        pivot, largest = i, size
                pivots[j] = pivot
                if pivot != j:
                    for c in range(n):
                        lu[j, c], lu[pivot, c] = lu[pivot, c], lu[j, c]
                    for c in range(_WIDTH):
                        strip[j, c], strip[pivot, c] = strip[pivot, c], strip[j, c]
                inverse = strip[j, column].conjugate() * (1 / largest)
                inverses[j, 0] = -inverse  # Negated, so that `_eliminate` can divide by the pivot.
                # The spare row holds this row of U alone, without the part of L beside it.
                for c in range(_WIDTH):
                    strip[spare, c] = 0
                    if j < start + c < n:
                        strip[spare, c] = strip[j, c] = strip[j, c] * inverse
                for i in range(j + 1, spare):
                    _eliminate(strip, i, strip, (i, j - start), spare, 1)
            _copy_columns(lu, start, strip, zero)
            _copy_columns(x, start, below, zero)

        # x = (b U⁻¹) L⁻¹ P, from the last strip to the first.
        for start in range((n - 1) // _WIDTH * _WIDTH, -1, -_WIDTH):
            stop = min(start + _WIDTH, n)
            _copy_columns(strip[start:], zero, lu[start:], start)
            _copy_columns(below, zero, x, start)
            for t in range(sides):
                _eliminate(strip, n + t, x, (t, stop), stop, n - stop)
            for j in range(stop - 1, start - 1, -1):
                for t in range(sides):
                    x[t, j] = -below[t, j - start] * inverses[j, 0]
                    _eliminate(strip, n + t, x, (t, j), j, 1)
        for j in range(n - 1, -1, -1):
            if pivots[j] != j:
                for t in range(sides):
                    x[t, j], x[t, pivots[j]] = x[t, pivots[j]], x[t, j]


@kernel
def _multiply(a: Complex, b: Complex, scale: float, strip: Complex, out: Complex) -> None:
    n = b.shape[1]
    for s in range(len(a)):
        left, right = a[s], b[s]
        for start in range(0, b.shape[2], _WIDTH):
            _copy_columns(strip, np.intp(0), right, start)
            for t in range(len(left)):
                for c in range(_WIDTH):
                    strip[n + t, c] = 0
                _eliminate(strip, n + t, left, (t, 0), 0, n)
                for c in range(min(_WIDTH, b.shape[2] - start)):
                    out[s, t, start + c] = -scale * strip[n + t, c]
