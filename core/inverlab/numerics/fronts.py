"""Multifrontal Cholesky factorisation of many matrices of one pattern, one in each vector lane.

A front is a dense lower triangle, stored as bands of four rows. Entry (i, j) is vector number
8 I (I + 1) + 4 j + i % 4, where I = i // 4, so a band is one run of memory.
"""

from typing import Any, NamedTuple

from inverlab.arrays import Floats, Ints
from inverlab.numerics.compiling import helper, kernel
from inverlab.numerics.simd import BYTES, fma, load, splat, sqrt, store

LANES = BYTES // 8


class Plan(NamedTuple):
    """The fronts, parents before children. A `starts` array cuts those after it into fronts."""

    visits: Ints
    """A depth-first walk: f on entering front f, and ~f on leaving it."""
    parents: Ints
    pivots: Ints
    """How many of a front's nodes it eliminates. They come first."""
    node_starts: Ints
    nodes: Ints
    places: Ints
    """For each node that a front leaves, its row in the parent."""
    term_starts: Ints
    targets: Ints
    sources: Ints
    weights: Floats
    """Entry `target` of a front gains its three `weights` times the coefficients of `source`."""


def entry(i: Any, j: Any) -> Any:
    return 8 * (i // 4) * (i // 4 + 1) + 4 * j + i % 4


def vectors(rows: Any) -> Any:
    """The size of a front."""
    return entry(-(-rows // 4) * 4, 0)


_entry = helper(entry)


@helper
def _four(memory: Floats, at: int) -> Any:
    return (
        load(memory, at),
        load(memory, at + LANES),
        load(memory, at + 2 * LANES),
        load(memory, at + 3 * LANES),
    )


@helper
def _plus(sums: Any, column: Any, factor: Any) -> Any:
    return (
        fma(column[0], factor, sums[0]),
        fma(column[1], factor, sums[1]),
        fma(column[2], factor, sums[2]),
        fma(column[3], factor, sums[3]),
    )


@helper
def _subtract(memory: Floats, at: int, sums: Any) -> None:
    store(memory, at, load(memory, at) - sums[0])
    store(memory, at + LANES, load(memory, at + LANES) - sums[1])
    store(memory, at + 2 * LANES, load(memory, at + 2 * LANES) - sums[2])
    store(memory, at + 3 * LANES, load(memory, at + 3 * LANES) - sums[3])


@helper
def _update(memory: Floats, block: int, ours: int, theirs: int, count: int) -> None:
    """A 4 x 4 block, less the products of two bands over their first `count` columns."""
    zero, step = splat(0.0), 4 * LANES
    none = zero, zero, zero, zero
    # Sixteen sums need AVX-512's 32 registers. With fewer, the block is done in two halves.
    for half in range(0, 4, LANES // 2):
        a, b, c, d = none, none, none, none
        for p in range(count):
            column = _four(memory, ours + p * step)
            at = theirs + p * step + half * LANES
            a = _plus(a, column, load(memory, at))
            b = _plus(b, column, load(memory, at + LANES))
            if LANES == 8:
                c = _plus(c, column, load(memory, at + 2 * LANES))
                d = _plus(d, column, load(memory, at + 3 * LANES))
        _subtract(memory, block + half * step, a)
        _subtract(memory, block + (half + 1) * step, b)
        if LANES == 8:
            _subtract(memory, block + 2 * step, c)
            _subtract(memory, block + 3 * step, d)


@helper
def _eliminate(memory: Floats, start: int, rows: int, pivots: int) -> None:
    """Factor the first columns, leaving the Schur complement. A pivot is kept as its inverse."""
    zero, step = splat(0.0), 4 * LANES
    for i in range(0, rows, 4):
        ours = start + _entry(i, 0) * LANES
        for j in range(0, i + 1, 4):
            theirs = start + _entry(j, 0) * LANES
            _update(memory, ours + j * step, ours, theirs, min(j, pivots))
            for p in range(j, min(j + 4, pivots)):
                pivot = theirs + p * step + (p - j) * LANES
                inverse = load(memory, pivot)
                if i == j:
                    inverse = splat(1.0) / sqrt(inverse)
                column = _plus((zero, zero, zero, zero), _four(memory, ours + p * step), inverse)
                for row in range(4):
                    store(memory, ours + p * step + row * LANES, column[row])
                store(memory, pivot, inverse)
                for q in range(p + 1, j + 4):
                    factor = load(memory, theirs + p * step + (q - j) * LANES)
                    _subtract(
                        memory, ours + q * step, _plus((zero, zero, zero, zero), column, factor)
                    )


@kernel
def factor(plan: Plan, starts: Ints, coefficients: Floats, memory: Floats) -> None:
    """Assemble and factor. Front f lies at `starts[f]`; `coefficients` are (source, 3, lane)."""
    visits, parents, pivots, node_starts, _, places, term_starts, targets, sources, weights = plan
    for visit in visits:
        f = visit if visit >= 0 else ~visit
        start, first = starts[f] * LANES, node_starts[f]
        rows = node_starts[f + 1] - first
        if visit >= 0:
            for index in range(_entry((rows + 3) // 4 * 4, 0)):
                store(memory, start + index * LANES, splat(0.0))
            for term in range(term_starts[f], term_starts[f + 1]):
                at = start + targets[term] * LANES
                total = load(memory, at)
                for k in range(3):
                    coefficient = load(coefficients, (3 * sources[term] + k) * LANES)
                    total = fma(splat(weights[term, k]), coefficient, total)
                store(memory, at, total)
            continue
        _eliminate(memory, start, rows, pivots[f])
        if f:
            for i in range(pivots[f], rows):
                source = start + _entry(i, 0) * LANES
                target = (starts[parents[f]] + _entry(places[first + i], 0)) * LANES
                for j in range(pivots[f], i + 1):
                    at = target + 4 * LANES * places[first + j]
                    store(memory, at, load(memory, at) + load(memory, source + 4 * LANES * j))


@kernel
def substitute(plan: Plan, starts: Ints, memory: Floats, values: Floats) -> None:
    """Fill in `values` (node, case, lane) from those of the nodes that were never eliminated.

    The number of cases is a multiple of four.
    """
    zero, cases = splat(0.0), values.shape[1]
    for f in range(len(plan.pivots)):
        nodes = plan.nodes[plan.node_starts[f] : plan.node_starts[f + 1]]
        for p in range(plan.pivots[f] - 1, -1, -1):
            scale = zero - load(memory, (starts[f] + _entry(p, p)) * LANES)
            for case in range(0, cases, 4):
                sums = zero, zero, zero, zero
                for i in range(p + 1, len(nodes)):
                    known = _four(values, (nodes[i] * cases + case) * LANES)
                    sums = _plus(sums, known, load(memory, (starts[f] + _entry(i, p)) * LANES))
                for k in range(4):
                    store(values, (nodes[p] * cases + case + k) * LANES, sums[k] * scale)


@kernel
def lanes_last(rows: Floats, out: Floats) -> None:
    """Copy up to LANES rows into the columns of `out`, repeating the last to fill them."""
    for i in range(rows.shape[1]):
        for lane in range(LANES):
            out[i, lane] = rows[min(lane, len(rows) - 1), i]
